package acp

import (
	"fmt"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxExplanations is the maximum number of prompts in one turn that explain a denial, since each costs a model call.
const maxExplanations = 5

// denialHint tells the model how to proceed after a denial. An agent's own message says only that the user refused, or to stop and wait.
const denialHint = "This goal runs unattended, so a tool call that needs a permission that was not granted in advance is denied. " +
	"That is not a request to stop. Do not repeat the call, and do not get the same effect through another tool. " +
	"Continue without it, and mention what you could not do. If the objective cannot be met without it, report that with action ask of update_goal."

// turnDenials is the state of one turn's denied permission requests.
type turnDenials struct {
	all []core.Denial
	// unexplained holds the distinct denials that no prompt has explained to the model yet.
	unexplained      []core.Denial
	explanationCount int
	// timedOutKinds lists the tool kinds for which the user has not responded to a prompt.
	timedOutKinds []string
}

// recordDenial records that tool was denied. isAllowable is false if the agent offered no approval for a single call, so --allow cannot cover it.
func (c *Conversation) recordDenial(tool Tool, isAllowable bool) {
	denial := core.Denial{Title: c.options.Redactor.Redact(tool.Title)}
	if isAllowable {
		denial.Kind = tool.Kind
	}
	c.transcript.addMessage(schema.TranscriptMessage{Kind: schema.TranscriptDenial, Title: tool.Title, Text: "Kind: " + tool.Kind})
	c.mu.Lock()
	if record := c.tools[tool.ID]; record != nil {
		record.isDenied = true
	}
	previousCount := len(c.denials.all)
	c.denials.all = core.MergeDenials(c.denials.all, []core.Denial{denial})
	added := slices.Clone(c.denials.all[previousCount:])
	c.denials.unexplained = append(c.denials.unexplained, added...)
	c.mu.Unlock()
	for _, denial := range added {
		c.options.sendNotice("Permission denied: " + DescribeDenial(denial))
	}
}

// takeDenialPrompt returns the prompt that continues the round after denials that the model has had no explanation of, or "".
// Some agents end their turn at a denial, with either stop reason.
func (c *Conversation) takeDenialPrompt(account *turnAccount, stopReason string) string {
	c.mu.Lock()
	hasDenials := len(c.denials.unexplained) > 0
	c.mu.Unlock()
	if !hasDenials || !account.refreshGoal() || account.goal.WhyNotArmed() != "" || account.goal.Claim != nil || account.goal.Exhausted != "" {
		return ""
	}
	c.textStream.Flush()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.denials.explanationCount == maxExplanations || stopReason != "end_turn" && stopReason != "cancelled" {
		return ""
	}
	var prompt strings.Builder
	prompt.WriteString("Go on with the same round. Permission was denied for these tool calls:\n")
	for _, denial := range c.denials.unexplained {
		fmt.Fprintf(&prompt, "- %s\n", DescribeDenial(denial))
	}
	c.denials.unexplained, c.lastMessage = nil, ""
	c.denials.explanationCount++
	return prompt.String() + denialHint
}

// DescribeDenial returns a denial as one line, with the agent's text quoted.
func DescribeDenial(denial core.Denial) string {
	description := fmt.Sprintf("%q (%s)", denial.Title, denial.Kind)
	if denial.Kind == "" {
		description = fmt.Sprintf("%q (a permanent permission, which only the agent's own settings can grant)", denial.Title)
	}
	if denial.Count > 1 {
		description += fmt.Sprintf(", %d requests", denial.Count)
	}
	return description
}
