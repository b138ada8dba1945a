package core

import "slices"

// Savepoint allows a State to be rolled back, at a cost independent of the length of its log.
// A shallow copy is insufficient, because Step mutates the State's slices and maps in place.
type Savepoint struct {
	state   *State
	saved   State
	journal journal
}

// journal is the undo log of in-place mutations. Nothing is recorded while State.journal is nil.
type journal struct{ undos []func() }

func (j *journal) addUndo(undo func()) { j.undos = append(j.undos, undo) }

// CreateSavepoint returns a savepoint, which must be restored or released before the next one is created.
func (s *State) CreateSavepoint() *Savepoint {
	point := &Savepoint{state: s, saved: *s}
	s.journal = &point.journal
	return point
}

// Restore rolls the state back to the savepoint.
func (savepoint *Savepoint) Restore() {
	for _, undo := range slices.Backward(savepoint.journal.undos) {
		undo()
	}
	*savepoint.state = savepoint.saved
}

// Release discards the savepoint and keeps the current state.
func (savepoint *Savepoint) Release() { savepoint.state.journal = nil }

// journalRound records how to undo an imminent change to the totals of report's round.
func (s *State) journalRound(report *Report) {
	if s.journal == nil {
		return
	}
	rounds, retries, key := s.ledger.rounds, s.ledger.retries, report.getAttemptKey()
	totals := s.ledger.getTotals(report.Round)
	retried, wasRetried := retries[key]
	s.journal.addUndo(func() {
		if int(key.round) <= len(rounds) {
			rounds[key.round-1] = totals
		}
		if wasRetried {
			retries[key] = retried
		} else {
			delete(retries, key)
		}
	})
}
