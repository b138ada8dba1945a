package proxy

import (
	"cmp"
	"context"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/slash"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// contentBlock is one content block of a prompt.
type contentBlock struct {
	Type     string `json:"type"`
	Text     string `json:"text"`
	URI      string `json:"uri"`
	Resource struct {
		URI string `json:"uri"`
	} `json:"resource"`
}

// textPrompt is a prompt reduced to text, which is all that a goal can store.
type textPrompt struct {
	// text has the URI of each attached file in place of the attachment.
	text string
	// hasSkippedContent is true if the prompt also had a block with no URI, such as a pasted image.
	hasSkippedContent bool
}

func parsePrompt(request *message) textPrompt {
	var prompt textPrompt
	var parts []string
	for _, b := range decodeOrZero[[]contentBlock](getMember(request.Params, "prompt")) {
		if part := cmp.Or(b.Text, b.URI, b.Resource.URI); part != "" {
			parts = append(parts, part)
		} else if b.Type != "text" {
			prompt.hasSkippedContent = true
		}
	}
	prompt.text = core.Trim(strings.Join(parts, " "))
	return prompt
}

// parseGoalCommand returns what follows /goal, if the prompt is that command.
func (t textPrompt) parseGoalCommand() (line string, isCommand bool) {
	line, found := strings.CutPrefix(t.text, "/goal")
	return line, found && (line == "" || strings.IndexFunc(line, core.IsSpace) == 0)
}

// isAgentCommand distinguishes a slash command such as /compact from a message that starts with a path.
func (t textPrompt) isAgentCommand() bool {
	word, _, _ := strings.Cut(t.text, " ")
	return strings.LastIndex(word, "/") == 0
}

// handlePrompt routes a session/prompt: to the /goal command, to the goal as user feedback, or to the agent.
func (c *chat) handlePrompt(request *message) {
	prompt := parsePrompt(request)
	if line, isCommand := prompt.parseGoalCommand(); isCommand {
		c.enqueueStep(func(ctx context.Context) {
			c.handlePromptLocally(ctx, request, prompt, func() (*schema.GoalView, error) { return c.executeGoalCommand(line) })
		})
		return
	}
	c.mu.Lock()
	queueEmpty := c.pendingSteps == 0
	c.mu.Unlock()
	if queueEmpty && !c.isForGoal(prompt) {
		c.forwardUserTurn(request)
		return
	}
	c.enqueueStep(func(ctx context.Context) {
		c.waitForCancelledRun()
		switch {
		case c.isForGoal(prompt):
			c.handlePromptLocally(ctx, request, prompt, func() (*schema.GoalView, error) { return c.addFeedback(prompt) })
		case ctx.Err() != nil:
			c.endPrompt(ctx, request)
		default:
			c.forwardUserTurn(request)
		}
	})
}

// isForGoal reports whether a plain message is feedback for the goal: a run is in progress, or the goal is blocked on user input.
func (c *chat) isForGoal(prompt textPrompt) bool {
	goal := c.watch.goal.Load()
	needsInput := goal != nil && goal.BlockedReason != nil && goal.BlockedReason.Code == core.NeedsInput
	return c.getActiveRun() != nil || needsInput && prompt.text != "" && !prompt.isAgentCommand()
}

// handlePromptLocally handles a prompt without forwarding it to the agent. If change starts a run, the response is sent when that ends.
func (c *chat) handlePromptLocally(ctx context.Context, request *message, prompt textPrompt, change func() (*schema.GoalView, error)) {
	if prompt.hasSkippedContent {
		c.showMessage("A goal holds only text and the names of files, so the rest of that message was left out.")
	}
	started, err := c.applyUserChange(ctx, request.getCanonicalID(), change)
	if err != nil {
		c.showError(err)
	}
	if started == nil {
		c.endPrompt(ctx, request)
		return
	}
	c.proxy.tasks.startTask(func() {
		<-started.done
		c.endPrompt(ctx, request)
	})
}

func (c *chat) endPrompt(ctx context.Context, request *message) {
	c.publishGoal()
	switch {
	case c.proxy.hasAgentExited():
		c.proxy.editor.sendError(request.ID, internalError, c.proxy.getExitMessage())
	case ctx.Err() != nil:
		c.proxy.editor.sendResult(request.ID, object{"stopReason": "cancelled"})
	default:
		c.proxy.editor.sendResult(request.ID, object{"stopReason": "end_turn"})
	}
}

// executeGoalCommand executes line, the text after /goal.
func (c *chat) executeGoalCommand(line string) (*schema.GoalView, error) {
	if _, err := c.loadGoal(); err != nil {
		return nil, err
	}
	result, err := callService(c, methods.Command, &schema.CommandParams{Write: c.newWrite(), Line: &line, Limits: c.proxy.Limits, Ceiling: limits.NoCeiling(), UseDefaultBudget: true})
	if err != nil {
		return nil, err
	}
	if result.Goal != nil && slash.IsReadOnly(line) {
		result.Text += "\nSession: " + c.session
	}
	c.showMessage(result.Text)
	return result.Goal, nil
}

// addFeedback stores prompt as feedback for the next round.
func (c *chat) addFeedback(prompt textPrompt) (*schema.GoalView, error) {
	if prompt.isAgentCommand() {
		return nil, core.Errorf(core.InvalidTransition, "the agent is working on the goal. Use /goal pause first.")
	}
	result, err := callService(c, methods.Tell, &schema.TellParams{Write: c.newWrite(), Text: prompt.text})
	if err != nil {
		return nil, err
	}
	text := "The goal's next round will be told that."
	if result.Goal.WhyNotArmed() != "" {
		text += "\n" + slash.DescribeGoal(result.Goal)
	}
	c.showMessage(text)
	return result.Goal, nil
}
