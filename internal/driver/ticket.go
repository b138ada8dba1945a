package driver

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Ticket kinds.
const (
	turnTicket        = "turn"
	verifyTicket      = "verify"
	beforeRoundTicket = "before"
)

// ticket identifies one worker call. It holds everything another process needs to store the
// call's reply, so a host whose sidecar has died can pass the ticket and reply to a new one.
type ticket struct {
	kind string
	// roundCount is the number of rounds that the run had started.
	roundCount     core.Int
	round, attempt core.Int
	// requestID makes the ticket unique where the round does not, and makes a verdict's charge idempotent.
	requestID string
	goalID    string
}

const ticketFormat = "%s %d %d %d %q %q"

func (l *loop) newCallback(t ticket, goal *schema.GoalView) schema.Callback {
	text := fmt.Sprintf(ticketFormat, t.kind, l.roundCount, t.round, t.attempt, t.requestID, t.goalID)
	return schema.Callback{Session: l.options.Session, Ticket: text, Goal: goal}
}

// saveInterruptedReply stores the reply to the last callback of a run that lost its connection. It is idempotent.
func (l *loop) saveInterruptedReply() error {
	interrupted := l.options.Interrupted
	if interrupted == nil {
		return nil
	}
	var t ticket
	_, err := fmt.Fscanf(strings.NewReader(interrupted.Ticket), ticketFormat, &t.kind, &t.roundCount, &t.round, &t.attempt, &t.requestID, &t.goalID)
	if err != nil {
		return core.Errorf(core.InvalidParams, "interrupted.ticket is not a valid callback ticket")
	}
	l.roundCount = t.roundCount
	var calls []*methods.Call
	switch t.kind {
	case turnTicket:
		calls = l.newEndCalls(t, ParseTurnReply(interrupted.Reply), nil, roundEnd{outcome: core.Stopped, reason: string(schema.StopDisarmed)})
	case verifyTicket:
		calls = newVerdictChargeCalls(l.conn, l.newTarget(), t, ParseVerifyReply(interrupted.Reply))
	}
	l.callWithRetry(calls...)
	return findStoreError(calls)
}
