package core

import "fmt"

// Deletion is the tombstone for all of a session's earlier events, which the store has erased. It keeps seq monotonic.
type Deletion struct {
	DeletedAt Int `json:"deletedAt"`
}

// stepDeletion resets the state, including any Fault.
func (s *State) stepDeletion(event *Event) error {
	if !isInRange(event.Deletion.DeletedAt) {
		return fmt.Errorf("deletedAt %d is out of range", event.Deletion.DeletedAt)
	}
	*s = State{Seq: s.Seq, DriveSeq: s.Seq + 1, DeletedSeq: s.Seq + 1, journal: s.journal}
	return nil
}
