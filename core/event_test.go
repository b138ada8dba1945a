package core

import (
	"encoding/json"
	"reflect"
	"testing"
)

const createPayload = `{"kind":"goal/change","version":1,"operation":"create",` +
	`"goal":{"id":"g","revision":1,"objective":"x","phase":"active","maxGoalRounds":2},"roundsStarted":0,"createdAt":1,"updatedAt":1}`

// newStateAfterOneRound returns a state in which every event type has a valid instance.
func newStateAfterOneRound(t testing.TB) *State {
	state, event := new(State), new(Event)
	if !state.Replay(&Record{Seq: 1, Type: ChangeEvent, Data: []byte(createPayload), Meta: []byte(`{"completion":"verified"}`)}, event) ||
		!state.Replay(&Record{Seq: 2, Type: RoundEvent, Data: []byte(`{"goalId":"g","revision":1,"round":1}`)}, event) {
		t.Fatal(state.Fault)
	}
	return state
}

const editPayload = `{"kind":"goal/change","version":1,"operation":"edit",` +
	`"goal":{"id":"g","revision":2,"objective":"x","phase":"active","maxGoalRounds":2},"roundsStarted":1,"createdAt":1,"updatedAt":2}`

// endPayloadPrefix is the prefix of a valid EndEvent payload for round 1.
const endPayloadPrefix = `{"goalId":"g","round":1,"outcome":"done","total":{},`

var thirdEventCases = []struct {
	kind, data, meta string
	valid            bool
}{
	{ChangeEvent, editPayload, `{"budget":{"tokens":5},"claim":{"evidence":"null"},"note":"n"}`, true},
	{ChangeEvent, `{"kind":"goal/change","version":1.0,"operation":"clear","cleared":{"id":"g","revision":2},"clearedAt":1e0}`, "", true},
	{RoundEvent, `{"goalId":"g","revision":1,"round":2}`, `{"forks":[{"parent":"p","time":1,"actor":"user"}]}`, true},
	{ReportEvent, `{"goalId":"g","round":1,"tokens":3,"progressed":false}`, "", true},
	{ChangeEvent, editPayload, `{"budget":{"tokens":-1}}`, false},
	{ChangeEvent, editPayload, `{"drive":false}`, false},
	{ChangeEvent, editPayload, `{"completion":"auto"}`, false},
	{ChangeEvent, editPayload, `{"feedback":" x"}`, false},
	{ChangeEvent, editPayload, `{"Note":"x"}`, false},
	{RoundEvent, `{"goalId":"g","revision":1,"round":2,"kind":"goal"}`, "", false},
	{RoundEvent, `{"goalId":"g","revision":1,"round":2,"round":2}`, "", false},
	{RoundEvent, `{"goalId":"g","revision":1,"round":2}`, `{"budget":{}}`, false},
	{ReportEvent, `{"goalId":"g","round":2}`, "", false},
	{ReportEvent, `{"goalId":"g","round":1,"tokens":-1}`, "", false},
	{ReportEvent, `{"goalId":"g","round":1,"tokens":null}`, "", false},
	{RepairEvent, `{"setAsideFrom":2,"revision":9,"repairedAt":5,"reason":"r"}`, "", false},
	{RoundEvent, `{"goalId":"g","revision":1,"round":2,"willEnd":true}`, "", true},
	{ReportEvent, `{"goalId":"g","round":1,"attempt":2,"tokens":3}`, "", true},
	{ChargeEvent, `{"goalId":"g","round":1,"tokens":3,"inputTokens":1,"cachedInputTokens":9,"outputTokens":2,"source":"s"}`, "", true},
	{ChargeEvent, `{"costMicros":0}`, "", true},
	{NoteEvent, `{"goalId":"g","round":1,"text":"CI","waitMs":5}`, "", true},
	{EndEvent, endPayloadPrefix + `"progressed":true,"summary":"s","marks":["m"],"wait":{"ms":1,"until":2,"inARow":1}}`, "", true},
	{EndEvent, endPayloadPrefix + `"halt":{"code":"unmetered","message":"m"}}`, "", true},
	{ChangeEvent, editPayload, `{"feedback":"no","rejection":"m"}`, false},
	{ReportEvent, `{"goalId":"g","round":1,"attempt":-1}`, "", false},
	{ChargeEvent, `{"goalId":"other","tokens":1}`, "", false},
	{ChargeEvent, `{"goalId":"g","round":2,"tokens":1}`, "", false},
	{ChargeEvent, `{"goalId":"g","round":-1,"tokens":1}`, "", false},
	{ChargeEvent, `{"goalId":"g","tokens":-1}`, "", false},
	{ChargeEvent, `{"goalId":"g","tokens":null}`, "", false},
	{ChargeEvent, `{"goalId":"g","outputTokens":-1}`, "", false},
	{NoteEvent, `{"goalId":"g","round":2,"text":"n"}`, "", false},
	{NoteEvent, `{"goalId":"other","round":1,"text":"n"}`, "", false},
	{NoteEvent, `{"goalId":"g","round":1,"text":" n"}`, "", false},
	{NoteEvent, `{"goalId":"g","round":1}`, "", false},
	{NoteEvent, `{"goalId":"g","round":1,"text":"n","waitMs":-1}`, "", false},
	{EndEvent, `{"goalId":"g","round":1,"total":{}}`, "", false},
	{EndEvent, `{"goalId":"g","round":2,"outcome":"done","total":{}}`, "", false},
	{EndEvent, `{"goalId":"other","round":1,"outcome":"done","total":{}}`, "", false},
	{EndEvent, `{"goalId":"g","round":1,"outcome":"done","total":{"tokens":-1}}`, "", false},
	{EndEvent, endPayloadPrefix + `"tokens":-1}`, "", false},
	{EndEvent, endPayloadPrefix + `"fingerprint":"f"}`, "", false},
	{EndEvent, endPayloadPrefix + `"wait":{"ms":0,"until":2,"inARow":1}}`, "", false},
	{EndEvent, endPayloadPrefix + `"wait":{"ms":1,"until":2,"inARow":-1}}`, "", false},
	{EndEvent, endPayloadPrefix + `"halt":{"code":"Not Kebab","message":"m"}}`, "", false},
	{EndEvent, endPayloadPrefix + `"marks":[]}`, "", true},
	{"goal/other", `{}`, "", false},
}

func TestReplay_ValidatesExtensionsToDSHGoal(t *testing.T) {
	for _, c := range thirdEventCases {
		state := newStateAfterOneRound(t)
		if state.Replay(&Record{Seq: 3, Type: c.kind, Data: []byte(c.data), Meta: []byte(c.meta)}, new(Event)) != c.valid {
			t.Errorf("%+v: %v", c, state.Fault)
		}
	}
}

// A rejected event must leave the goal unchanged and be repairable. An accepted one must be valid JSON and round-trip.
func FuzzEvent(f *testing.F) {
	for _, seed := range thirdEventCases {
		f.Add(seed.kind, []byte(seed.data), []byte(seed.meta))
	}
	f.Fuzz(func(t *testing.T, kind string, data, meta []byte) {
		state, reference, event := newStateAfterOneRound(t), newStateAfterOneRound(t), new(Event)
		record := &Record{Seq: 3, Type: kind, Data: data, Meta: meta}
		if !state.Replay(record, event) {
			if !reflect.DeepEqual(state.goal, reference.goal) || state.Fault.Seq != 3 {
				t.Fatalf("state after a rejected event = %+v", state)
			}
			var tail TailSummary
			state.AddToTail(&tail, record)
			*event = state.ProposeRepair(&tail, 0)
			if err := event.Encode(new(Record)); err != nil || state.Step(event) != nil {
				t.Fatalf("cannot be repaired: %v", err)
			}
			return
		}
		err := event.Encode(record)
		valid := reference.Replay(record, event)
		reference.LogBytes = state.LogBytes // The re-encoded record may differ in length.
		if err != nil || !json.Valid(data) || !valid || !reflect.DeepEqual(state, reference) {
			t.Fatalf("round trip: err = %v, original state = %+v, re-encoded state = %+v", err, state, reference)
		}
	})
}

func TestEvent_UnknownTypeIsRejected(t *testing.T) {
	state := newStateAfterOneRound(t)
	event := &Event{Type: "goal/other", Report: Report{GoalID: "g", Round: 1, Spend: Spend{Tokens: 5}}}
	if state.Step(event) == nil || state.Seq != 2 || state.Goal().Usage.Tokens != 0 {
		t.Errorf("Step accepted an unknown event type: %+v", state.Goal())
	}
	if event.Encode(new(Record)) == nil {
		t.Error("Encode accepted an unknown event type")
	}
}
