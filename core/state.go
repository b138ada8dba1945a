package core

import (
	"fmt"
)

// State is the result of replaying one session's log. The zero value is a session with no events.
type State struct {
	// Seq is the number of the latest event, valid or not.
	Seq int64
	// DriveSeq is the seq of the latest event that replaced the goal's driver.
	// Only the connection that wrote that event can be armed; its identity is never stored.
	DriveSeq int64
	// Fault is set from the first invalid event until a repair. The goal keeps its last valid state meanwhile.
	Fault *Fault
	// DeletedSeq is the seq of the session's DeleteEvent, or 0.
	DeletedSeq int64
	// Stamp is the latest record's Stamp, and LogBytes is the total Size of all records.
	Stamp, LogBytes int64

	goal        Goal
	ledger      ledger
	usedIDs     map[string]struct{}
	quarantined []seqRange
	// journal is set while there is a savepoint.
	journal *journal
}

// Fault identifies the first event of a session that strict replay rejects.
type Fault struct {
	Seq    int64  `json:"seq"`
	Reason string `json:"reason"`
}

// Goal returns the current goal, or nil. Later calls of Step mutate it in place.
func (s *State) Goal() *Goal {
	if s.goal.ID == "" {
		return nil
	}
	return &s.goal
}

// SessionHead identifies the latest event applied to s.
func (s *State) SessionHead() SessionHead { return SessionHead{s.Seq, s.Stamp} }

// TrackRecord updates Stamp and LogBytes from the record of the latest event.
func (s *State) TrackRecord(record *Record) {
	s.Stamp = record.Stamp
	s.LogBytes += record.Size()
}

// Err returns a LogCorrupt error if s.Fault is set, and otherwise nil.
func (s *State) Err() error {
	if s.Fault == nil {
		return nil
	}
	return &Error{Code: LogCorrupt, Seq: s.Fault.Seq, Message: fmt.Sprintf(
		"the session's log is damaged at seq %d: %s (see goal-sidecar repair)", s.Fault.Seq, s.Fault.Reason)}
}

// IndexPhase returns the value of Record.Phase for this state.
func (s *State) IndexPhase() Phase {
	if s.Goal() == nil {
		return NoGoal
	}
	return s.goal.Phase
}

// Size estimates the memory that s retains, in bytes.
func (s *State) Size() int {
	const fixed, perRound, perMapEntry = 900, 56, 96
	size := fixed + s.goal.TextSize() + s.goal.Models.CountBytes() + perRound*cap(s.ledger.rounds) + perMapEntry*(len(s.usedIDs)+len(s.ledger.retries))
	size += s.goal.Checkpoints.estimateSize() + s.goal.estimateVerificationSize()
	if s.goal.Conversation != nil {
		size += s.goal.Conversation.countTextBytes()
	}
	for _, note := range s.goal.Notes {
		size += len(note.Text)
	}
	return size
}

func (s *State) isGoalIDUsed(id string) bool {
	_, used := s.usedIDs[id]
	return used
}

func (s *State) markGoalIDUsed(id string) {
	if s.usedIDs == nil {
		s.usedIDs = map[string]struct{}{}
	}
	used := s.usedIDs
	used[id] = struct{}{}
	if s.journal != nil {
		s.journal.addUndo(func() { delete(used, id) })
	}
}

// Step applies the next event to s. If the event is invalid, it returns an error and leaves s unchanged.
func (s *State) Step(event *Event) error {
	definition, err := lookupEventType(event)
	switch {
	case err != nil:
		return err
	case event.Type != ChangeEvent && event.Meta.ChangeSettings != ChangeSettings{}:
		return fmt.Errorf("meta of a %s event has fields that are valid only on goal/change", event.Type)
	case !canClearFault(event.Type) && s.Fault != nil:
		return s.Err()
	}
	if err := definition.step(s, event); err != nil {
		return err
	}
	s.Seq++
	return nil
}

func canClearFault(eventType string) bool {
	return eventType == RepairEvent || eventType == DeleteEvent
}

// Replay decodes record into event, applies it to s, and reports whether it was valid.
// While s.Fault is set, only the matching repair or a deletion is valid.
func (s *State) Replay(record *Record, event *Event) bool {
	defer s.TrackRecord(record)
	if s.Fault == nil && record.Seq != s.Seq+1 {
		s.Fault = &Fault{s.Seq + 1, fmt.Sprintf("the event is missing; seq %d follows seq %d", record.Seq, s.Seq)}
	}
	if s.Fault == nil || canClearFault(record.Type) {
		s.Seq = record.Seq - 1
		err := event.Decode(record)
		if err == nil {
			err = s.Step(event)
		}
		if err == nil {
			return true
		}
		if s.Fault == nil {
			s.Fault = &Fault{record.Seq, err.Error()}
		}
	}
	s.Seq = max(s.Seq, record.Seq)
	return false
}
