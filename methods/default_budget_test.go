package methods_test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// defaultBudgetSession is a session whose goals are created as under the acp command.
type defaultBudgetSession struct {
	t     *testing.T
	conn  *methods.Conn
	write schema.Write
}

func newDefaultBudgetSession(t *testing.T) *defaultBudgetSession {
	service := openService(t, filepath.Join(t.TempDir(), "goals.db"), engine.Options{})
	return &defaultBudgetSession{t, service.Connect(nil), schema.Write{Target: schema.Target{Session: "s"}}}
}

func mustInvoke[P schema.Params, R any](s *defaultBudgetSession, method methods.Method[P, R], params P) *R {
	s.t.Helper()
	result, err := methods.Invoke(s.conn, method, params)
	if err != nil {
		s.t.Fatal(err)
	}
	return result
}

func (s *defaultBudgetSession) runLine(line string) *schema.TextResult {
	return mustInvoke(s, methods.Command, &schema.CommandParams{Write: s.write, Line: &line, Ceiling: limits.NoCeiling(), UseDefaultBudget: true})
}

func (s *defaultBudgetSession) chargeUnpriced(tokens core.Int) *schema.GoalView {
	charge := core.Charge{Model: "unlisted-model", TokenParts: core.TokenParts{InputTokens: &tokens}}
	return mustInvoke(s, methods.Charge, &schema.ChargeParams{Write: s.write, Charge: charge}).Goal
}

// runRound ends a round with only its time and tokens, which may be nil, and returns the result of starting the next.
func (s *defaultBudgetSession) runRound(tokens *core.Int) *schema.StartRoundResult {
	started := mustInvoke(s, methods.StartRound, &schema.StartRoundParams{Write: s.write, WillEnd: true})
	result := core.RoundResult{GoalID: started.Goal.ID, Round: started.Round, Outcome: core.Done}
	result.Tokens, result.ElapsedMs, result.Progressed = tokens, new(core.Int(1)), new(true)
	mustInvoke(s, methods.EndRound, &schema.EndRoundParams{Write: s.write, RoundResult: result})
	return mustInvoke(s, methods.StartRound, &schema.StartRoundParams{Write: s.write})
}

func TestDefaultBudget_FallsBackToTokensForUnpricedModel(t *testing.T) {
	s := newDefaultBudgetSession(t)
	created := s.runLine("Ship it")
	if firstLine, _, _ := strings.Cut(created.Text, "\n"); !strings.Contains(firstLine, "$25") || created.Goal.Budget.Tokens != 0 {
		t.Fatalf("created %+v with:\n%s", created.Goal.Budget, created.Text)
	}
	if goal := s.chargeUnpriced(9_999_999); goal.Phase != core.Active || goal.Exhausted != "" {
		t.Fatalf("below the limit: %+v", goal)
	}
	if next := s.runRound(nil); !next.Admitted {
		t.Fatalf("a round without usage gives %+v", next.Goal.BlockedReason)
	}
	if goal := s.chargeUnpriced(1); goal.Exhausted != core.TokenBudget {
		t.Fatalf("at the limit: %+v", goal)
	}
	s.runLine("edit --tokens 0")
	if goal := s.chargeUnpriced(1); goal.Phase != core.Active || goal.Budget.Tokens != 0 {
		t.Fatalf("after the limit was removed: %+v", goal)
	}
	s.runLine("edit --cost 25")
	if goal := s.chargeUnpriced(1); goal.BlockedReason == nil || goal.BlockedReason.Code != core.Unmetered {
		t.Fatalf("with an explicit cost budget: %+v", goal)
	}
}

func TestDefaultBudget_AdmitsRoundsWithoutCost(t *testing.T) {
	s := newDefaultBudgetSession(t)
	s.runLine("Ship it")
	if next := s.runRound(nil); !next.Admitted || next.Goal.Budget.Tokens != 0 {
		t.Fatalf("with no usage: %+v", next.Goal)
	}
	if next := s.runRound(new(core.Int(5))); !next.Admitted || next.Goal.Budget.Tokens != 10_000_000 {
		t.Fatalf("with only tokens: %+v", next.Goal)
	}
	if budget := s.runLine("edit --cost 0").Goal.Budget; budget != (core.Budget{ElapsedMs: 12 * 3600_000, IdleRounds: 3}) {
		t.Fatalf("after --cost 0: %+v", budget)
	}
}

func TestDefaultBudget_SurvivesReopen(t *testing.T) {
	s := newDefaultBudgetSession(t)
	s.runLine("Ship it")
	goal := s.chargeUnpriced(4_000_000)
	mustInvoke(s, methods.Mutate, &schema.MutateParams{Write: s.write, Operation: core.Finish, Ref: &schema.GoalRef{ID: goal.ID, Revision: goal.Revision}})
	s.runLine("reopen")
	if goal := s.chargeUnpriced(1); goal.Phase != core.Active || goal.Budget.Tokens != 6_000_000 || goal.Budget.CostMicros != 25_000_000 {
		t.Fatalf("after reopen: %+v", goal)
	}
}
