package proxy

import (
	"context"
	"encoding/json"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const usageUpdate = "usage_update"

// forwardUserTurn forwards a user's prompt unchanged, outside any round. Its calls are charged to the goal
// that is unfinished when it starts. A budget does not cancel it.
func (c *chat) forwardUserTurn(request *message) {
	goal := c.watch.goal.Load()
	if goal != nil && goal.Phase == core.Complete {
		goal = nil
	}
	turn := c.getConversation().BeginUserTurn(c.session, goal)
	c.mu.Lock()
	if c.userTurnCount == 0 {
		c.agentIdle = make(chan struct{})
	}
	c.userTurnCount++
	c.mu.Unlock()

	c.proxy.forwardRequest(request, func(response *message) {
		turn.RecordResult(json.RawMessage(response.Result))
		if goal == nil {
			c.proxy.tasks.startTask(turn.ReconcileUsage)
		} else {
			c.enqueueStep(func(context.Context) { turn.ReconcileUsage() }) // The next /goal then shows the charge.
		}
		c.mu.Lock()
		c.userTurnCount--
		if c.userTurnCount == 0 {
			close(c.agentIdle)
		}
		c.mu.Unlock()
		c.proxy.editor.sendLine(response.line)
	})
}
