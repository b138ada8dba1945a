package core

import (
	"errors"
	"fmt"

	json "github.com/goccy/go-json/v2"
)

// The event types. Adding one requires a new FormatVersion.
const (
	ChangeEvent       = "goal/change"
	RoundEvent        = "goal/round"
	ReportEvent       = "goal/report"
	WaitEvent         = "goal/wait"
	RepairEvent       = "goal/repair"
	ChargeEvent       = "goal/charge"
	NoteEvent         = "goal/note"
	EndEvent          = "goal/end"
	DeleteEvent       = "goal/delete"
	ConversationEvent = "goal/conversation"
	CheckpointEvent   = "goal/checkpoint"
	EstimateEvent     = "goal/estimate"
	CheckEvent        = "goal/check"
	ReviewEvent       = "goal/review"
)

// eventType holds the accessor for one type's payload in an Event, and the function that applies it to a State.
type eventType struct {
	payload func(*Event) any
	// step must leave the State unchanged if it returns an error.
	step func(*State, *Event) error
}

var eventTypes = map[string]*eventType{
	ChangeEvent:       {func(e *Event) any { return e.Change.toStoredPayload() }, (*State).stepChange},
	RoundEvent:        {func(e *Event) any { return &e.Round }, (*State).stepRound},
	ReportEvent:       {func(e *Event) any { return &e.Report }, (*State).stepReport},
	WaitEvent:         {func(e *Event) any { return &e.ResetWait }, (*State).stepResetWait},
	RepairEvent:       {func(e *Event) any { return &e.Repair }, (*State).stepRepair},
	ChargeEvent:       {func(e *Event) any { return &e.Charge }, (*State).stepCharge},
	NoteEvent:         {func(e *Event) any { return &e.Note }, (*State).stepNote},
	EndEvent:          {func(e *Event) any { return &e.End }, (*State).stepEnd},
	DeleteEvent:       {func(e *Event) any { return &e.Deletion }, (*State).stepDeletion},
	ConversationEvent: {func(e *Event) any { return &e.Conversation }, (*State).stepConversation},
	CheckpointEvent:   {func(e *Event) any { return &e.Checkpoint }, (*State).stepCheckpoint},
	EstimateEvent:     {func(e *Event) any { return &e.Estimate }, (*State).stepEstimate},
	CheckEvent:        {func(e *Event) any { return &e.Check }, (*State).stepCheck},
	ReviewEvent:       {func(e *Event) any { return &e.Review }, (*State).stepReview},
}

func lookupEventType(event *Event) (*eventType, error) {
	definition := eventTypes[event.Type]
	if definition == nil {
		return nil, fmt.Errorf("unknown event type %s", Excerpt(event.Type))
	}
	return definition, nil
}

// Event is one decoded log entry. Type selects the payload field that is set.
type Event struct {
	Type         string
	Change       Change
	Round        Round
	Report       Report
	ResetWait    ResetWait
	Repair       Repair
	Charge       Charge
	Note         Note
	End          End
	Deletion     Deletion
	Conversation Conversation
	Checkpoint   Checkpoint
	Estimate     Estimate
	Check        Check
	Review       Review
	Meta         Meta
}

// Change is dsh-goal's version 1 payload. For a clear, only Operation, the
// goal's ID and Revision, and UpdatedAt are set.
type Change struct {
	Kind          string    `json:"kind"`
	Version       Int       `json:"version"`
	Operation     Operation `json:"operation"`
	Goal          Snapshot  `json:"goal"`
	RoundsStarted Int       `json:"roundsStarted"`
	CreatedAt     Int       `json:"createdAt"`
	UpdatedAt     Int       `json:"updatedAt"`
}

// tombstone is the stored payload of a clear.
type tombstone struct {
	Kind      string    `json:"kind"`
	Version   Int       `json:"version"`
	Operation Operation `json:"operation"`
	Cleared   Ref       `json:"cleared"`
	ClearedAt Int       `json:"clearedAt"`
}

// ChangeSettings are the values of a change that dsh-goal's payload has no fields for. They are stored in Meta.
type ChangeSettings struct {
	// The complete budget after this change.
	Budget     *Budget    `json:"budget,omitzero"`
	Completion Completion `json:"completion,omitzero"`
	Feedback   string     `json:"feedback,omitzero"`
	// True if the feedback is from the user, and so is kept in every later prompt.
	FromUser bool   `json:"fromUser,omitzero"`
	Claim    *Claim `json:"claim,omitzero"`
	// A hash of the feedback. Present on an edit with which a verifier rejects a claim.
	Rejection string `json:"rejection,omitzero"`
	// The numbers in a rejection's feedback, by which a later rejection counts as an improvement.
	RejectionMetrics *FailureMetrics `json:"rejectionMetrics,omitzero"`
	// False on a create or resume that did not change the goal's driver. Otherwise absent.
	Drive *bool `json:"drive,omitzero"`
	// The directory that coding agents work in from here on.
	Directory string `json:"directory,omitzero"`
	// True on a pause, block or resume after which the goal's wait continues.
	KeepWait bool `json:"keepWait,omitzero"`
}

// Fork records the parent, time and actor of a fork. It is stored on the last event copied to the child session.
type Fork struct {
	Parent string `json:"parent"`
	Time   Int    `json:"time"`
	Actor  Actor  `json:"actor"`
	Note   string `json:"note,omitzero"`
}

// Meta is the metadata stored with an event's payload.
type Meta struct {
	ChangeSettings
	Note  string `json:"note,omitzero"`
	Forks []Fork `json:"forks,omitzero"`
}

// Encode returns the JSON of m, or nil if m is empty.
func (m *Meta) Encode() ([]byte, error) {
	if m.ChangeSettings == (ChangeSettings{}) && m.Note == "" && m.Forks == nil {
		return nil, nil
	}
	return json.Marshal(m)
}

// DecodeMeta is the inverse of Meta.Encode.
func DecodeMeta(text []byte) (Meta, error) {
	if len(text) == 0 {
		return Meta{}, nil
	}
	var meta Meta
	if err := decodeStored(text, &meta); err != nil {
		return Meta{}, fmt.Errorf("meta: %w", err)
	}
	return meta, nil
}

// Encode sets the type, data and meta of record.
func (e *Event) Encode(record *Record) error {
	definition, err := lookupEventType(e)
	if err != nil {
		return err
	}
	record.Type = e.Type
	record.Data, err = json.Marshal(definition.payload(e))
	if err != nil {
		return err
	}
	record.Meta, err = e.Meta.Encode()
	return err
}

// absent is the sentinel preset in numeric fields for which 0 is valid. If the key is missing, it remains, and State.Step rejects it.
const absent = -1

// Decode replaces e with the event in record. It validates the keys; State.Step validates the values.
func (e *Event) Decode(record *Record) error {
	meta, err := DecodeMeta(record.Meta)
	*e = Event{Type: record.Type, Meta: meta, Repair: Repair{RepairedAt: absent}}
	if err != nil {
		return err
	}
	if e.Type == ChangeEvent {
		return e.Change.decodePayload(record.Data)
	}
	definition, err := lookupEventType(e)
	if err != nil {
		return err
	}
	return decodeStored(record.Data, definition.payload(e))
}

// toStoredPayload returns the value that is encoded in the log: a tombstone for a clear, and otherwise c.
func (c *Change) toStoredPayload() any {
	if c.Operation == Clear {
		return &tombstone{c.Kind, c.Version, c.Operation, c.Goal.Ref(), c.UpdatedAt}
	}
	return c
}

func (c *Change) decodePayload(data []byte) error {
	*c = Change{RoundsStarted: absent, CreatedAt: absent, UpdatedAt: absent}
	err := decodeStored(data, c)
	if err == nil && c.Operation != Clear {
		return nil
	}
	cleared := tombstone{ClearedAt: absent}
	clearErr := decodeStored(data, &cleared)
	if c.Operation != Clear && cleared.Operation != Clear {
		return err
	}
	if clearErr == nil && cleared.Cleared.ID == "" {
		return errors.New("a clear requires a non-empty cleared.id")
	}
	*c = Change{
		Kind: cleared.Kind, Version: cleared.Version, Operation: cleared.Operation,
		Goal: Snapshot{ID: cleared.Cleared.ID, Revision: cleared.Cleared.Revision}, UpdatedAt: cleared.ClearedAt,
	}
	return clearErr
}

// CheckSizes applies the size limits of a call to an imported event. Replay has no size limits, because dsh-goal has none.
func (e *Event) CheckSizes() error {
	goal := Goal{Snapshot: e.Change.Goal, Feedback: e.Meta.Feedback, Claim: e.Meta.Claim}
	other := goal.TextSize() - len(goal.Objective) + len(goal.ID) + len(e.Meta.Note) + len(e.Note.Text) + e.End.countTextBytes()
	other += e.Check.countTextBytes() + e.Review.countTextBytes()
	if other > 4*MaxTextBytes {
		return Errorf(TooLarge, "the event has %d bytes of text besides its objective; the limit is %d", other, 4*MaxTextBytes)
	}
	return CheckSize("objective", goal.Objective, MaxObjectiveBytes)
}
