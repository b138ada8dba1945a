package cli

import (
	"context"
	"os"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// newInputOptions returns how the run gets input for a stopped goal. prompter is nil if there is no terminal.
func (r *runCommand) newInputOptions(watcher *goalWatcher, prompter *terminalPrompter) runner.InputOptions {
	return runner.InputOptions{
		Wait:    r.waitForInput,
		Changed: watcher.changed,
		Dropped: watcher.dropped,
		// A background job that reads its terminal is suspended.
		CanPrompt: func() bool { return prompter != nil && watcher.modelBlocked.Load() && isForegroundProcess(os.Stdin) },
		PromptUser: func(ctx context.Context, question string) string {
			return prompter.readReply(ctx, "The agent asks: "+question+"\nYour answer, or Enter to answer later:")
		},
		OnWait: func(goal *schema.GoalView) {
			watcher.live.Show(render.LiveEvent{Type: render.LiveNotice, Text: r.describeInputWait(goal)})
		},
	}
}

// describeInputWait returns why goal has stopped, and the commands that let it continue.
func (r *runCommand) describeInputWait(goal *schema.GoalView) string {
	reason := "The goal is paused."
	if goal.Phase == core.Blocked {
		reason = "Blocked (" + goal.BlockedReason.Code + "): " + goal.BlockedReason.Message
	}
	var commands []string
	raiseFlags := format.FlagsToRaise(goal)
	if flags := format.ListResumeFlags(goal); flags != nil {
		commands = append(commands, r.formatCommand("edit", flags...))
	}
	if format.NeedsInput(goal) {
		commands = append(commands, r.formatCommand("tell", "YOUR ANSWER"))
	} else if raiseFlags == nil || goal.Phase == core.Paused {
		commands = append(commands, r.formatCommand("resume"))
	}
	return reason + "\nWaiting for input. To go on, run: " + strings.Join(commands, " && ")
}
