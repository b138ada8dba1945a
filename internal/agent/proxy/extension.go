package proxy

import (
	"bytes"
	"context"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// goalMethod is the request of the goal extension, with which an editor controls a goal from its own UI.
const goalMethod = "_session/goal"

// buildGoalPath returns the path of the extension's data within the object at path.
func buildGoalPath(path ...string) []string { return append(path, "_meta", "jetbrains", "air", "goal") }

// withGoalMeta returns text with data set as the extension's data in the object at path.
func withGoalMeta(text jsontext.Value, data jsontext.Value, path ...string) jsontext.Value {
	version := append(path, "_meta", "jetbrains", "air", "version")
	if getMember(text, version...) == nil {
		text = setMember(text, 1, version...)
	}
	return setMember(text, data, buildGoalPath(path...)...)
}

// handleInitialize records whether the editor supports the extension, and advertises it in place of the agent's own.
func (p *proxy) handleInitialize(request *message) {
	supported := getMember(request.Params, "clientCapabilities", "_meta", "jetbrains", "air").Kind() == '{'
	p.extensionEnabled.Store(supported)
	// In later versions session/prompt returns before its turn ends. The editor learns the version from the agent's response.
	if decodeOrZero[float64](getMember(request.Params, "protocolVersion")) > acp.ProtocolVersion {
		request.line = request.withMember(acp.ProtocolVersion, "params", "protocolVersion")
	}
	p.mu.Lock()
	p.initializeParams = getMember(request.line, "params")
	p.mu.Unlock()
	p.forwardRequest(request, func(response *message) {
		if supported && response.Result != nil {
			capability := object{"version": 1, "controlMethod": goalMethod, "actions": []string{"set", "pause", "resume", "clear"}}
			response.line = append(withGoalMeta(response.line, encodeJSON(capability), "result"), '\n')
		} else {
			removeAgentGoalMeta(response, "result")
		}
		p.editor.sendLine(response.line)
	})
}

// removeAgentGoalMeta removes the agent's own goal metadata from the object at path.
func removeAgentGoalMeta(m *message, path ...string) {
	if getMember(m.line, buildGoalPath(path...)...) != nil {
		m.line = m.withMember(nil, buildGoalPath(path...)...)
	}
}

// handleGoalRequest handles a request of the extension. A run that it starts is not tied to a prompt.
func (c *chat) handleGoalRequest(request *message) {
	params := decodeOrZero[struct {
		Action    string `json:"action"`
		Objective string `json:"objective"`
	}](request.Params)
	c.enqueueStep(func(ctx context.Context) {
		_, err := c.applyUserChange(ctx, "", func() (*schema.GoalView, error) { return c.applyGoalAction(params.Action, params.Objective) })
		if err != nil {
			c.proxy.editor.sendError(request.ID, invalidParams, err.Error())
			return
		}
		c.publishGoal()
		c.proxy.editor.sendResult(request.ID, object{})
	})
}

// applyGoalAction applies action. It bypasses the /goal parser, which would read an objective such as "pause" as a command.
func (c *chat) applyGoalAction(action, objective string) (*schema.GoalView, error) {
	goal, err := c.loadGoal()
	if err != nil {
		return nil, err
	}
	params := &schema.MutateParams{Operation: core.Operation(action)}
	switch {
	case action == "set":
		return c.setObjective(objective)
	case action != "pause" && action != "resume" && action != "clear":
		return nil, core.Errorf(core.InvalidParams, "action %s is not one of set, pause, resume and clear", core.Excerpt(action))
	case goal == nil && action == "clear":
		return nil, nil
	case goal == nil:
		return nil, core.Errorf(core.NotFound, "the conversation has no goal")
	}
	return c.mutateGoal(params, goal, core.User)
}

// setObjective creates a goal, or edits and resumes the unfinished one. An edit preserves usage, so it cannot reset the budget.
func (c *chat) setObjective(objective string) (*schema.GoalView, error) {
	conn := c.conn.ConnectSibling(nil)
	defer conn.Close()
	params := &methods.AcquireParams{Acquirer: *c.newAcquirer(), Session: c.session, Actor: core.User}
	params.Plan = func(goal *schema.GoalView) (methods.AcquirePlan, error) {
		plan := methods.AcquirePlan{Objective: core.NewInput(objective)}
		if goal == nil || goal.Phase == core.Complete {
			plan.Limits = limits.ApplyDefaults(c.proxy.Limits)
		}
		return plan, nil
	}
	acquired, err := conn.Acquire(params)
	if err != nil {
		return nil, err
	}
	return acquired.Goal, nil
}

// publishChanges publishes each change of the goal, by any process, until ctx is done.
func (c *chat) publishChanges(ctx context.Context) {
	for {
		select {
		case <-c.watch.changed:
			c.publishGoal()
		case <-ctx.Done():
			return
		}
	}
}

// publishGoal sends the goal's snapshot to an editor that supports the extension, if it has changed.
func (c *chat) publishGoal() {
	if !c.proxy.extensionEnabled.Load() {
		return
	}
	c.publishMu.Lock()
	defer c.publishMu.Unlock()
	snapshot := encodeJSON(buildGoalSnapshot(c.watch.goal.Load()))
	if !bytes.Equal(snapshot, c.published) {
		c.published = snapshot
		c.sendUpdate(withGoalMeta(encodeJSON(object{"sessionUpdate": "session_info_update"}), snapshot))
	}
}

func buildGoalSnapshot(goal *schema.GoalView) any {
	if goal == nil {
		return nil
	}
	status := string(goal.Phase)
	switch {
	case goal.Phase == core.Blocked && (goal.Exhausted != "" || goal.RoundsStarted >= goal.MaxGoalRounds):
		status = "limited"
	case goal.WhyNotArmed() == schema.RefusedDisarmed:
		status = string(core.Paused) // The extension has no status for this, and the editor should offer to resume.
	}
	snapshot := object{
		"objective": goal.Objective, "status": status, "controlMethod": goalMethod, "createdAt": goal.CreatedAt, "updatedAt": goal.UpdatedAt,
		"tokenBudget": nil, "tokensUsed": goal.Usage.Tokens, "timeUsedSeconds": goal.Usage.ElapsedMs / 1000,
	}
	if goal.Budget.Tokens > 0 {
		snapshot["tokenBudget"] = goal.Budget.Tokens
	}
	return snapshot
}
