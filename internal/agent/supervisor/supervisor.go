// Package supervisor decides what follows a coding agent's failed turn: a retry, a restart, a new
// conversation, another agent, or a blocked goal. The run and acp subcommands share it.
//
// A failed turn is retried within its round, so it is never counted as idle. Every kind of recovery is
// bounded, either here or by the driver's retry timeout. No failure overrides a claim or a question
// that the model stored before it. At most one agent works at a time.
package supervisor

import (
	"context"
	"slices"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Backend runs the turns of one agent. *acp.Worker implements it, and so does the editor proxy.
type Backend interface {
	// RunTurn runs one attempt, and starts the agent first if necessary.
	RunTurn(ctx context.Context, request *schema.TurnRequest) *acp.TurnResult
	// Restart makes the next turn continue the conversation in a new agent process.
	Restart()
	// DiscardConversation makes the next turn start a new conversation.
	DiscardConversation()
	// Close stops what the backend has started. A later turn starts it again.
	Close()
}

// Options configure a Supervisor.
type Options struct {
	// Conn is the connection that drives the goal.
	Conn *methods.Conn
	// Agents lists the first agent and then its fallbacks. NewBackend is called once for each.
	Agents     []*acp.Agent
	NewBackend func(agent *acp.Agent) Backend
	// FreshContext starts each round in a new conversation.
	FreshContext bool
	// OnNotice receives a sentence for the user.
	OnNotice func(text string)
	// Redactor removes secrets from the summaries and errors of turns.
	Redactor *redact.Redactor
}

// Supervisor runs the turns of one run of a goal. It is not safe for concurrent use.
type Supervisor struct {
	options    Options
	candidates []*candidate
	// current ran the latest turn, which belonged to round.
	current *candidate
	round   core.Int
	// promptNote is appended to each prompt until a turn succeeds.
	promptNote string
}

// New returns a supervisor, which must be closed once its run has returned.
func New(options Options) *Supervisor {
	s := &Supervisor{options: options}
	for _, agent := range options.Agents {
		s.candidates = append(s.candidates, &candidate{agent: agent, backend: options.NewBackend(agent)})
	}
	s.current = s.candidates[0]
	return s
}

// Close stops the agent.
func (s *Supervisor) Close() { s.current.backend.Close() }

// DiscardConversations makes the next turn of each agent start a new conversation.
func (s *Supervisor) DiscardConversations() {
	for _, c := range s.candidates {
		c.backend.DiscardConversation()
	}
}

// Turn runs one attempt at a round on the preferred available agent, as driver.Worker's Turn does.
func (s *Supervisor) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	if s.options.FreshContext && request.Round != s.round {
		s.DiscardConversations()
	}
	s.round = request.Round
	s.switchAgent()

	annotated := *request
	if s.promptNote != "" {
		annotated.Prompt += "\n" + s.promptNote
	}
	result := s.current.backend.RunTurn(ctx, &annotated)
	if retry := result.Reply.Retry; retry != nil && result.Failure == nil { // The turn was held at the user's quota limit.
		limit := errorclass.Result{Class: errorclass.RateLimited, RetryAfter: core.Duration(retry.Ms)}
		result.Failure = &acp.Failure{Result: limit, Message: retry.Reason}
	}
	result.Reply.Summary = s.options.Redactor.Redact(result.Reply.Summary)
	failure := result.Failure
	if failure != nil {
		redacted := *failure
		redacted.Message = s.options.Redactor.Redact(failure.Message)
		failure, result.Failure = &redacted, &redacted
	}
	switch {
	case failure == nil || failure.IsEmptyTurn && s.hasRoundNote(request):
		s.current.recordSuccess()
		s.promptNote = ""
	case ctx.Err() != nil || s.isFinishedByModel(request):
		if failure.Kind != acp.ReportedError && failure.Message != "" {
			s.options.OnNotice(failure.Message)
		}
	default:
		s.handleFailure(request, result)
	}
	return result.Reply
}

// switchAgent makes the preferred available agent the current one.
func (s *Supervisor) switchAgent() {
	next := selectCandidate(s.candidates, time.Now())
	if next == nil || next == s.current {
		return
	}
	s.current.backend.Close()
	s.options.OnNotice(next.describeAgent() + " takes over from " + s.current.describeAgent() + ".")
	s.current, s.promptNote = next, handOverNote
}

// handleFailure recovers from result's failure and requests a retry, or blocks the goal if no agent is left.
func (s *Supervisor) handleFailure(request *schema.TurnRequest, result *acp.TurnResult) {
	now := time.Now()
	if result.Failure.Kind == acp.ReportedError {
		result.Reply.Summary = "" // It is often the error's text, which must not become a note on the work.
	}
	recovery := s.current.recordFailure(result.Failure, now)
	if recovery.promptNote != "" {
		s.promptNote = recovery.promptNote
	}
	next := selectCandidate(s.candidates, now)
	if next == nil {
		reason := combineBlockers(s.candidates, s.current)
		conn := s.options.Conn.ConnectSibling(nil)
		defer conn.Close()
		// If this fails, the driver blocks the goal with the reply's error once the store is available.
		_ = conn.BlockIfArmed(request.Session, request.Goal.ID, reason.Code, reason.Message)
		result.Reply.Error = &schema.HostError{Message: reason.Message, ShouldRetry: new(false)}
		return
	}
	delay := max(0, next.resetTime.Sub(now))
	result.Reply.Retry = &schema.RetryRequest{Reason: recovery.message, Ms: core.Int(delay.Milliseconds())}
}

// hasRoundNote reports whether the model has stored a note in the round. An agent need not report its tool calls or its usage.
func (s *Supervisor) hasRoundNote(request *schema.TurnRequest) bool {
	conn := s.options.Conn.ConnectSibling(nil)
	defer conn.Close()
	notes, err := conn.GetRecentNotes(request.Session)
	return err == nil && slices.ContainsFunc(notes, func(note core.RecentNote) bool { return note.Round == request.Round })
}

// isFinishedByModel reports whether the goal has a claim or has stopped, which leaves nothing to retry.
func (s *Supervisor) isFinishedByModel(request *schema.TurnRequest) bool {
	conn := s.options.Conn.ConnectSibling(nil)
	defer conn.Close()
	current, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: request.Session}})
	return err == nil && (current.Goal.WhyNotArmed() != "" || current.Goal.Claim != nil)
}
