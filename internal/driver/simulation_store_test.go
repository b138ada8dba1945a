package driver_test

import (
	"context"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// faultyStore wraps real SQLite with fault injection for one sidecar. simulation.mu guards its fields.
type faultyStore struct {
	core.Store
	sim    *simulation
	random randomGenerator

	unavailableUntil, busyUntil time.Time
	// Before flakyUntil, a commit may be reported as failed, whether or not it took effect.
	flakyUntil time.Time
	// killInCommit, if set, is called just before or just after the next commit that appends events.
	killInCommit func()
	killedAt     time.Time
	// lastFailureTime is when the store last failed while its sidecar was alive.
	lastFailureTime time.Time
}

var errStoreUnavailable = core.Errorf(core.StoreFailed, "the store is unavailable")

func (s *faultyStore) isKilled() bool { return !s.killedAt.IsZero() }

func (s *faultyStore) Begin(write bool) (core.Tx, error) {
	err := s.getInjectedError(write)
	if core.CodeOf(err) == core.StoreBusy {
		time.Sleep(time.Second) // The engine would otherwise retry thousands of times.
	}
	if err != nil {
		return nil, err
	}
	tx, err := s.Store.Begin(write)
	if err != nil || !write {
		return tx, err
	}
	return &faultyTx{tx, s, tx.Head().Position}, nil
}

func (s *faultyStore) getInjectedError(write bool) error {
	sim, now := s.sim, time.Now()
	sim.mu.Lock()
	defer sim.mu.Unlock()
	// A busy loop stops the simulated clock, so no deadline would detect it.
	const maxTransactionsPerInstant = 20_000
	if !now.Equal(sim.instant) {
		sim.instant, sim.transactionCount = now, 0
	}
	sim.transactionCount++
	if sim.transactionCount == maxTransactionsPerInstant {
		sim.reportFailuref("busy loop: %d transactions with no simulated time elapsed", maxTransactionsPerInstant)
	}
	switch {
	case s.isKilled() || sim.transactionCount >= maxTransactionsPerInstant:
		return errStoreUnavailable
	case now.Before(s.unavailableUntil):
		s.lastFailureTime = now
		return errStoreUnavailable
	case write && now.Before(s.busyUntil):
		s.lastFailureTime = now
		return core.NewBusyError("the store")
	}
	return nil
}

// Watch polls less often than the SQLite store does, because polling would dominate the simulation's real time.
func (*faultyStore) Watch(ctx context.Context, wake func()) {
	for wake(); sleepContext(ctx, 2*time.Second); {
		wake()
	}
}

// faultyTx is a write transaction of a faultyStore.
type faultyTx struct {
	core.Tx
	store *faultyStore
	// startPosition is the position of the log's last event when the transaction began.
	startPosition int64
}

func (tx *faultyTx) Commit() error {
	s, sim, head := tx.store, tx.store.sim, tx.Head().Position
	sim.mu.Lock()
	defer sim.mu.Unlock()
	isKillPending := s.killInCommit != nil && head > tx.startPosition
	fails := isKillPending || time.Now().Before(s.flakyUntil) && s.random.oneIn(4)
	if !s.isKilled() && (!fails || s.random.oneIn(2)) {
		if err := tx.Tx.Commit(); err != nil {
			return err
		}
		for position := tx.startPosition + 1; position <= head; position++ {
			sim.writers[position] = s
		}
		if !fails {
			return nil
		}
		sim.coverage["fault: commit reported as failed"]++
	}
	if isKillPending {
		s.killInCommit()
		sim.coverage["fault: sidecar killed in a commit"]++
	} else if !s.isKilled() {
		s.lastFailureTime = time.Now()
	}
	return errStoreUnavailable
}
