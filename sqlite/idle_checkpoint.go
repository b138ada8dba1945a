package sqlite

import (
	"sync"
	"time"
)

// idleCheckpointDelay is the time between a store's last event and its checkpoint.
const idleCheckpointDelay = time.Second

// idleCheckpointer checkpoints an idle store, so that the database file alone contains every event.
// Its timer runs only while a checkpoint is pending, so an idle store uses no CPU.
type idleCheckpointer struct {
	// mu serializes use of the connection by the store's caller and the timer.
	mu sync.Mutex
	// held is true while the caller holds mu. Only the caller accesses it.
	held bool
	// timer is nil unless a checkpoint is pending.
	timer     *time.Timer
	lastEvent time.Time
}

// acquireConn rolls back any open transaction, and excludes the timer from the connection until releaseConn.
func (s *Store) acquireConn() {
	s.guard.EndOpenTx()
	s.checkpointer.mu.Lock()
	s.checkpointer.held = true
}

// releaseConn is idempotent, because a failed Commit is followed by Rollback and both call it.
func (s *Store) releaseConn() {
	if s.checkpointer.held {
		s.checkpointer.held = false
		s.checkpointer.mu.Unlock()
	}
}

// scheduleCheckpoint records that the -wal file has new data that a plain copy of the database file would lack.
func (s *Store) scheduleCheckpoint() {
	s.checkpointer.lastEvent = time.Now()
	if s.checkpointer.timer == nil {
		s.checkpointer.timer = time.AfterFunc(idleCheckpointDelay, s.checkpointIfIdle)
	}
}

func (s *Store) checkpointIfIdle() {
	s.checkpointer.mu.Lock()
	defer s.checkpointer.mu.Unlock()
	if s.checkpointer.timer == nil {
		return // The store was closed.
	}
	if wait := idleCheckpointDelay - time.Since(s.checkpointer.lastEvent); wait > 0 {
		s.checkpointer.timer.Reset(wait)
	} else if isBusy(s.checkpointIfUnchanged()) {
		s.checkpointer.timer.Reset(idleCheckpointDelay)
	} else {
		s.checkpointer.timer = nil // After any other failure the events remain durable in the -wal file.
	}
}

// checkpointIfUnchanged skips the checkpoint if the files have changed, so that the next call reports the change. A PASSIVE
// checkpoint never blocks and does not truncate the -wal file, which matters because writes are slower while that file grows.
func (s *Store) checkpointIfUnchanged() error {
	if s.conn == nil {
		return nil
	}
	if anomaly, err := s.detectFileAnomaly(); err != nil || anomaly != "" {
		return err
	}
	if err := s.conn.runCheckpoint("PASSIVE"); err != nil {
		return err
	}
	var err error
	s.baseline, err = s.readBaseline()
	return err
}

// runPendingCheckpoint runs a scheduled checkpoint immediately. SQLite checkpoints on close only for the last connection.
func (s *Store) runPendingCheckpoint() {
	if s.checkpointer.timer != nil {
		s.checkpointer.timer.Stop()
		s.checkpointer.timer = nil
		_ = s.checkpointIfUnchanged() // The events remain durable in the -wal file.
	}
}
