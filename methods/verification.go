package methods

import (
	"sync"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// These calls are not in the method table, because only in-process code runs a check command or a reviewer.

// AddCheck stores the result of a check of session's goal.
func (c *Conn) AddCheck(session string, check *core.Check) error {
	return c.appendEvent(session, &core.Event{Type: core.CheckEvent, Check: *check})
}

// AddReview stores a review of a claim on session's goal.
func (c *Conn) AddReview(session string, review *core.Review) error {
	return c.appendEvent(session, &core.Event{Type: core.ReviewEvent, Review: *review})
}

// GetGoalState returns a copy of session's goal, with the state that its view omits. It is the zero value if there is no goal.
func (c *Conn) GetGoalState(session string) (*core.Goal, error) {
	call := PendingCall[core.Goal]{engine.Call{Access: engine.Reads}}
	call.Run = func(r *engine.Request) (any, error) {
		state, err := r.LoadValid(session)
		if err != nil || state.Goal() == nil {
			return new(core.Goal), err
		}
		return new(*state.Goal()), nil
	}
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}

// ClaimCompletion makes a claim on behalf of the model. It returns StaleRevision unless ref is current.
func (c *Conn) ClaimCompletion(session string, ref core.Ref, evidence string) error {
	params := &schema.Write{Target: schema.Target{Session: session}}
	call := engine.Call{Access: engine.Writes}
	call.Run = func(r *engine.Request) (any, error) {
		return request{r, c.service}.writeIdempotently(params, core.Host, func(w *writer) (*writeResult, error) {
			return w.applyMutation(&core.Mutation{Operation: core.Edit, Ref: ref, Claim: &core.Claim{Evidence: evidence}})
		})
	}
	c.Do([]*engine.Call{&call})
	return call.Err
}

// VerifyBlockedReports makes each report of session's model that it is blocked a claim, until release is called.
// Like activation it is never stored, so a report cannot wait for a verifier that no longer runs.
func (c *Conn) VerifyBlockedReports(session string) (release func()) {
	verifiers := &c.service.blockVerifiers
	verifiers.addCount(session, 1)
	return func() { verifiers.addCount(session, -1) }
}

// sessionCounts is a multiset of sessions that is safe for concurrent use.
type sessionCounts struct {
	mu     sync.Mutex
	counts map[string]int
}

func (s *sessionCounts) addCount(session string, delta int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.counts == nil {
		s.counts = map[string]int{}
	}
	if s.counts[session] += delta; s.counts[session] == 0 {
		delete(s.counts, session)
	}
}

func (s *sessionCounts) hasSession(session string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.counts[session] > 0
}

// convertBlockToClaim returns the claim that replaces m if m is the model's report that it is blocked, and otherwise m.
func convertBlockToClaim(m *core.Mutation) *core.Mutation {
	if m.Operation != core.Block || m.Reason.Value.Code != core.ModelReported {
		return m
	}
	claim := &core.Claim{Evidence: core.TruncateMiddle(m.Reason.Value.Message, core.MaxTextBytes), Blocked: true}
	return &core.Mutation{Operation: core.Edit, Ref: m.Ref, Claim: claim}
}
