package acp

import (
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// turnAccount makes the service calls of one turn. Writes that fail are recorded in reply, for the driver to retry.
type turnAccount struct {
	conn    *methods.Conn
	request *schema.TurnRequest
	reply   *schema.TurnReply
	// goal is the latest view of the turn's goal.
	goal *schema.GoalView
}

// openTurnAccount opens a sibling connection, since other code keeps using conn. The caller must close the sibling.
func openTurnAccount(conn *methods.Conn, request *schema.TurnRequest) *turnAccount {
	return &turnAccount{conn: conn.ConnectSibling(nil), request: request, reply: new(schema.TurnReply), goal: request.Goal}
}

func (a *turnAccount) getTarget() schema.Target { return schema.Target{Session: a.request.Session} }

// refreshGoal reloads the goal, to see budget edits and other clients' charges. It reports whether it is still the session's goal.
func (a *turnAccount) refreshGoal() bool {
	current, err := methods.Invoke(a.conn, methods.Get, &schema.GetParams{Target: a.getTarget()})
	return err == nil && a.updateGoal(current.Goal)
}

func (a *turnAccount) updateGoal(goal *schema.GoalView) bool {
	if goal == nil || goal.ID != a.goal.ID {
		return false
	}
	a.goal = goal
	return true
}

// blockGoal blocks the goal with code and message, unless it has already stopped or been taken over.
func (a *turnAccount) blockGoal(code, message string) {
	if a.conn.BlockIfArmed(a.request.Session, a.goal.ID, code, message) != nil {
		// The driver retries until the store is available, and then blocks the goal with this error.
		a.reply.Error = &schema.HostError{Message: message}
	}
}
