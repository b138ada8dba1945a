package testkit

import (
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// connection is a Client's transport. Every message that it returns has been validated against the schema.
type connection interface {
	// callMethod returns the whole response. It returns an error only if the connection has closed.
	callMethod(method string, params M) (Object, error)
	// nextNotification blocks until a notification is available.
	nextNotification() (Object, error)
	// takeNotifications removes and returns the buffered notifications.
	takeNotifications() []Object
	closeConnection() error
}

// Client makes calls for a test, and fails the test on an unexpected outcome.
type Client struct {
	// Process is nil if the client dialled a socket.
	Process    *testserver.Process
	t          testing.TB
	connection connection
}

// requireConnected fails the test if the connection has closed, and includes the process's stderr.
func (c *Client) requireConnected(err error) {
	c.t.Helper()
	if err != nil && c.Process != nil {
		c.Process.Kill()
		c.t.Fatalf("%v (%v): %s", err, c.Process.Wait(), &c.Process.Stderr)
	}
	RequireNoError(c.t, err)
}

// TryCall returns a call's whole response, which has a result or an error. It fails only if the connection has closed.
func (c *Client) TryCall(method string, params M) (Object, error) {
	return c.connection.callMethod(method, params)
}

// RequireResponse is TryCall for a call that must get a response.
func (c *Client) RequireResponse(method string, params M) Object {
	c.t.Helper()
	reply, err := c.TryCall(method, params)
	c.requireConnected(err)
	return reply
}

// Call returns the result of a call that must succeed.
func (c *Client) Call(method string, params M) Object {
	c.t.Helper()
	return c.RequireResponse(method, params).RequireFields("error", nil).Object("result")
}

// RequireRejected returns the error of a call that must be rejected with code, such as GOAL_NOT_FOUND.
func (c *Client) RequireRejected(code, method string, params M) Object {
	c.t.Helper()
	return c.RequireResponse(method, params).RequireFields("error.code", applicationErrorCode, "error.data.code", code).Object("error")
}

// RequireNotification returns the params of the next notification, whose method must equal method.
func (c *Client) RequireNotification(method string) Object {
	c.t.Helper()
	message, err := c.connection.nextNotification()
	c.requireConnected(err)
	return message.RequireFields("method", method).Object("params")
}

// DropNotifications discards the notifications that arrived before the latest response.
func (c *Client) DropNotifications() { c.connection.takeNotifications() }

// RequireNoNotifications asserts that no notification is pending. It makes a call as a barrier, because pending ones precede the response.
func (c *Client) RequireNoNotifications() {
	c.t.Helper()
	c.Get("no such session")
	if unexpected := c.connection.takeNotifications(); len(unexpected) > 0 {
		c.t.Fatalf("unexpected notifications: %v", unexpected)
	}
}

// Close closes the process's input, and asserts that it exits with status 0 and an empty stderr.
func (c *Client) Close() {
	c.t.Helper()
	RequireNoError(c.t, c.connection.closeConnection())
	if err := c.Process.Wait(); err != nil || c.Process.Stderr.Len() > 0 {
		c.t.Fatalf("%v: %s", err, &c.Process.Stderr)
	}
}

// Get calls goals.get.
func (c *Client) Get(session string) Object {
	c.t.Helper()
	return c.Call("goals.get", M{"session": session})
}

// CreateParams returns the params that create a goal. Here and below, overrides add or replace members.
func CreateParams(session string, overrides ...M) M {
	return Merge(M{"session": session, "operation": "create", "objective": "Ship it"}, overrides...)
}

// Create creates a goal.
func (c *Client) Create(session string, overrides ...M) Object {
	c.t.Helper()
	return c.Call("goals.mutate", CreateParams(session, overrides...))
}

// MutateParams returns the params of an operation on the session's current revision.
func (c *Client) MutateParams(session, operation string, overrides ...M) M {
	c.t.Helper()
	goal := c.Get(session).Object("goal")
	ref := M{"id": goal.At("id"), "revision": goal.At("revision")}
	return Merge(M{"session": session, "operation": operation, "ref": ref}, overrides...)
}

// Mutate applies an operation to the session's current revision.
func (c *Client) Mutate(session, operation string, overrides ...M) Object {
	c.t.Helper()
	return c.Call("goals.mutate", c.MutateParams(session, operation, overrides...))
}

// StartRound calls goals.startRound.
func (c *Client) StartRound(session string, overrides ...M) Object {
	c.t.Helper()
	return c.Call("goals.startRound", Merge(M{"session": session}, overrides...))
}

// ReportRound reports a round of the session's current goal.
func (c *Client) ReportRound(session string, round int, totals M) Object {
	c.t.Helper()
	params := M{"session": session, "goalId": c.Get(session).At("goal.id"), "round": round}
	return c.Call("goals.reportRound", Merge(params, totals))
}

// UpdateGoal calls the model's update_goal tool on the session's current revision.
func (c *Client) UpdateGoal(session string, arguments M, overrides ...M) Object {
	c.t.Helper()
	goal := c.Get(session).Object("goal")
	arguments = Merge(M{"goal_id": goal.At("id"), "revision": goal.At("revision")}, arguments)
	return c.Call("goals.callTool", Merge(M{"session": session, "name": "update_goal", "arguments": arguments}, overrides...))
}

// History returns the first page of a session's events.
func (c *Client) History(session string) Object {
	c.t.Helper()
	return c.Call("goals.history", M{"session": session, "limit": 1000})
}

// ListAll follows the pagination of goals.list to the last page, and returns the sessions in order.
func (c *Client) ListAll(params M) []string {
	c.t.Helper()
	var sessions []string
	page := c.Call("goals.list", params)
	for {
		for i := range page.Number("sessions.#") {
			sessions = append(sessions, page.Text(fmt.Sprintf("sessions.%d.session", i)))
		}
		if page.At("next") == nil {
			return sessions
		}
		page = c.Call("goals.list", Merge(M{}, params, M{"cursor": page.At("next")}))
	}
}
