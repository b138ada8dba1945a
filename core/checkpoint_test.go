package core

import (
	"fmt"
	"strings"
	"testing"
)

func (s *testSession) newCheckpointEvent(kind CheckpointKind, tree int) Event {
	id := fmt.Sprintf("%040x", tree)
	return Event{Type: CheckpointEvent, Checkpoint: Checkpoint{
		GoalID: s.goal.ID, Round: s.goal.RoundsStarted, Kind: kind, Root: "/r", Repository: "/r/.git", Commit: id, Tree: id,
	}}
}

func TestEvaluateRound_UsesTreeAsEvidence(t *testing.T) {
	// A round is the tree after each attempt, and then its fingerprint. The goal starts at tree 0.
	// "e1" is an external change to tree 1, and "r1" a rollback to it. The expected verdicts are p for progress and i for idle.
	for _, c := range []struct{ name, rounds, expected string }{
		{"new trees with repeated output", "1a 2a 3a", "ppp"},
		{"oscillation with new output", "1a 0b 1c", "pii"},
		{"work outside the tree", "0a 0b 1c 1d", "pppp"},
		{"unchanged tree with repeated output", "1a 1a", "pi"},
		{"retry that changes nothing more", "0a 11a", "pp"},
		{"retry that undoes its first attempt", "10a", "p"},
		{"external change is not the round's", "0a e1 1a", "pi"},
		{"work redone after a rollback", "1a r0 1a", "pp"},
	} {
		t.Run(c.name, func(t *testing.T) {
			s := newTestSession(t, BudgetPatch{})
			s.applyEvent(s.newCheckpointEvent(StartCheckpoint, 0))
			var verdicts string
			for round := range strings.FieldsSeq(c.rounds) {
				if kind := map[byte]CheckpointKind{'e': ExternalCheckpoint, 'r': RollbackCheckpoint}[round[0]]; kind != "" {
					s.applyEvent(s.newCheckpointEvent(kind, int(round[1]-'0')))
					continue
				}
				s.startRound()
				for _, tree := range round[:len(round)-1] {
					s.applyEvent(s.newCheckpointEvent(RoundCheckpoint, int(tree-'0')))
				}
				report := TurnReport{Fingerprint: round[len(round)-1:]}
				event, err := s.ProposeEnd(&RoundResult{GoalID: "g", Round: s.goal.RoundsStarted, Outcome: Done, TurnReport: report}, 1)
				if err != nil {
					t.Fatal(err)
				}
				s.applyEvent(*event)
				verdicts += map[bool]string{true: "p", false: "i"}[*event.End.Progressed]
			}
			if verdicts != c.expected {
				t.Errorf("got %s, expected %s", verdicts, c.expected)
			}
		})
	}
}

func TestStepCheckpoint_RejectsInvalidValues(t *testing.T) {
	for name, modify := range map[string]func(*Checkpoint){
		"option as commit":  func(c *Checkpoint) { c.Commit = "--output=x" },
		"unknown goal":      func(c *Checkpoint) { c.GoalID = "other" },
		"future round":      func(c *Checkpoint) { c.Round = 2 },
		"no start":          func(c *Checkpoint) { c.Kind = RoundCheckpoint },
		"error with commit": func(c *Checkpoint) { c.Error = "failed" },
	} {
		s := newTestSession(t, BudgetPatch{})
		s.startRound()
		event := s.newCheckpointEvent(StartCheckpoint, 0)
		modify(&event.Checkpoint)
		if s.Step(&event) == nil {
			t.Errorf("%s is accepted", name)
		}
	}
}
