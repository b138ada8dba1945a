package render

import (
	"fmt"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func newHistoryEvent(eventType, data string) *schema.HistoryEvent {
	return &schema.HistoryEvent{Type: eventType, Data: []byte(data), Actor: core.Host, Time: subtractFromNow(time.Minute)}
}

func newChangeEvent(operation, objective string, maxRounds int, settings core.ChangeSettings) *schema.HistoryEvent {
	event := newHistoryEvent(core.ChangeEvent, fmt.Sprintf(`{"kind":"goal/change","version":1,"operation":%q,"roundsStarted":0,"createdAt":1,"updatedAt":1,`+
		`"goal":{"id":"goal-1","revision":1,"objective":%q,"phase":"active","maxGoalRounds":%d}}`, operation, objective, maxRounds))
	event.ChangeSettings = settings
	return event
}

func TestTimeline_DescribesEachEventType(t *testing.T) {
	create := newChangeEvent("create", "Ship", 5, core.ChangeSettings{Budget: &core.Budget{Tokens: 5000, IdleRounds: 3}, Completion: core.VerifiedCompletion})
	create.Actor, create.Note = core.User, "Go\x1b"
	round := newHistoryEvent(core.RoundEvent, `{"goalId":"goal-1","revision":1,"round":1}`)
	round.Forks = []core.Fork{{Parent: "main", Actor: core.User, Time: core.Int(subtractFromNow(time.Second))}}
	setAside := newChangeEvent("edit", "Lost", 5, core.ChangeSettings{})
	setAside.SetAside = true
	events := []*schema.HistoryEvent{
		create, round,
		newHistoryEvent(core.ReportEvent, `{"goalId":"goal-1","round":1,"tokens":1,"costMicros":20000,"elapsedMs":1500,"progressed":false}`),
		newChangeEvent("edit", "Ship", 5, core.ChangeSettings{Claim: &core.Claim{}}),
		newChangeEvent("edit", "Ship it", 9, core.ChangeSettings{Budget: &core.Budget{}, Feedback: "Tests fail"}),
		setAside,
		newHistoryEvent(core.RepairEvent, `{"setAsideFrom":6,"revision":4,"repairedAt":1,"reason":"bad revision"}`),
		newChangeEvent("edit", "Ship it", 9, core.ChangeSettings{}),
		newChangeEvent("resume", "Ship it", 9, core.ChangeSettings{}),
		newHistoryEvent(core.ChangeEvent, `{"kind":"goal/change","version":1,"operation":"clear","cleared":{"id":"goal-1","revision":7},"clearedAt":1}`),
	}
	assertOutput(t, renderToString(t, 72, func(s *Screen) {
		timeline := NewTimeline(s)
		for i, event := range events {
			event.Seq = int64(i + 1)
			timeline.WriteNumbered(event, 2)
		}
	}), `
 1  1m ago    user   created: Ship
                     cap 5 rounds
                     budget: 5,000 tokens, 3 idle rounds
                     completion: verified
                     note: Go\x1b
 2  1m ago    host   started round 1
              user   forked this from main, 1s ago
 3  1m ago    host   reported round 1: 1 token, cost 0.02, 1.5s, no
                     progress
 4  1m ago    host   claimed completion
 5  1m ago    host   edited: Ship it
                     set the cap to 9 rounds
                     budget: none
                     gave feedback: Tests fail
 6  1m ago    host   (set aside) goal/change
 7  1m ago    host   repaired the log, setting aside events 6 to 6: bad
                     revision
 8  1m ago    host   edited, changing nothing
 9  1m ago    host   resumed
10  1m ago    host   cleared
`)
}

func TestTimeline_DiffsEditAgainstSkippedEvents(t *testing.T) {
	edit := newChangeEvent("edit", "Ship it", 9, core.ChangeSettings{})
	assertOutput(t, renderToString(t, 80, func(s *Screen) {
		NewTimeline(s).WriteLatest(edit)
		timeline := NewTimeline(s)
		timeline.Skip(newChangeEvent("create", "Ship", 5, core.ChangeSettings{}))
		timeline.WriteLatest(edit)
	}), `
Latest     1m ago, host edited the objective or the cap
Latest     1m ago, host edited: Ship it; set the cap to 9 rounds
`)
}

func TestTimeline_PrefixesLiveEvents(t *testing.T) {
	resume := newChangeEvent("resume", "Ship", 5, core.ChangeSettings{})
	assertOutput(t, renderToString(t, 80, func(s *Screen) {
		timeline := NewTimeline(s)
		timeline.WriteLive(resume, "", testNow)
		timeline.WriteLive(resume, "a-session-with-a-long-name", testNow)
		timeline.WriteLiveCopy(1200, "copy", testNow)
	}), `
12:00:00  host   resumed
12:00:00  a-session-with-…  host   resumed
12:00:00  copy              forked or imported, with 1,200 events
`)
}
