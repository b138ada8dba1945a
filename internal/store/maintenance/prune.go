package maintenance

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// FinishedSession is a session whose goal is complete or cleared.
type FinishedSession struct {
	Session string
	// Seq is the seq of its latest event.
	Seq int64
}

// ListFinishedBefore returns the finished sessions with no event at or after cutoff. Corrupt sessions are excluded.
func ListFinishedBefore(db core.Store, cutoff time.Time) ([]FinishedSession, error) {
	tx, err := store.Begin(db, false)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	var found []FinishedSession
	query := core.CandidateQuery{Phases: []core.Phase{core.Complete, core.NoGoal, core.UnknownPhase}, Limit: 1000}
	for {
		candidates, err := tx.ListCandidates(query)
		if err != nil {
			return nil, err
		}
		for _, candidate := range candidates {
			seq, err := findPrunableSeq(tx, candidate.Session, cutoff)
			if err != nil {
				return nil, err
			}
			if seq > 0 {
				found = append(found, FinishedSession{candidate.Session, seq})
			}
			query.After = candidate
		}
		if len(candidates) < query.Limit {
			return found, nil
		}
	}
}

// findPrunableSeq returns the latest seq of session if it can be pruned, and otherwise 0.
func findPrunableSeq(tx core.Tx, session string, cutoff time.Time) (int64, error) {
	var state core.State
	var event core.Event
	beforeCutoff := true
	err := tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, func(record *core.Record) bool {
		state.Replay(record, &event)
		beforeCutoff = record.Time < cutoff.UnixMilli()
		return beforeCutoff
	})
	finished := state.IndexPhase() == core.Complete || state.IndexPhase() == core.NoGoal
	if err != nil || !beforeCutoff || !finished || state.Fault != nil || state.DeletedSeq == state.Seq || core.CheckSession("", session) != nil {
		return 0, err
	}
	return state.Seq, nil
}
