package cli

import (
	"bufio"
	"context"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
)

// terminalPrompter prompts the user at the terminal for tool call permissions, and for replies to questions.
type terminalPrompter struct {
	live *render.Live
	// alwaysAllowed holds the tool kinds that the user has allowed for the rest of the run.
	alwaysAllowed map[string]bool
	// lines receives input lines, and is closed at EOF. It is nil until the first prompt,
	// because a background process is stopped by SIGTTIN as soon as it reads the terminal.
	lines chan string
}

// requestPermission prompts for permission to make a tool call. Any reply except y, yes or a denies it.
func (p *terminalPrompter) requestPermission(ctx context.Context, tool acp.Tool) bool {
	if p.alwaysAllowed[tool.Kind] {
		return true
	}
	question := fmt.Sprintf("The agent wants to do this (%s): %s\nAllow it? y is yes, a is every %[1]s in this run. [y/a/N]", tool.Kind, render.EscapeLine(tool.Title))
	reply := strings.ToLower(p.readReply(ctx, question))
	p.alwaysAllowed[tool.Kind] = reply == "a"
	return reply == "y" || reply == "yes" || reply == "a"
}

// readReply shows question and returns the reply, or "" on EOF or cancellation of ctx.
func (p *terminalPrompter) readReply(ctx context.Context, question string) string {
	if !p.discardTypeahead() || ctx.Err() != nil {
		return ""
	}
	replied := make(chan struct{})
	defer close(replied)
	p.live.ShowPrompt(question, replied)
	select {
	case line, open := <-p.lines:
		if open {
			return core.Trim(line)
		}
	case <-ctx.Done():
	}
	printNotice("") // Terminate the prompt's line, since no newline was echoed.
	return ""
}

// discardTypeahead discards lines that were typed before the prompt, so that they are not taken as its reply.
// It reports whether the input is still open.
func (p *terminalPrompter) discardTypeahead() bool {
	const idleTimeout = 50 * time.Millisecond
	if p.lines == nil {
		p.lines = make(chan string)
		go p.readLines()
	}
	for {
		select {
		case _, open := <-p.lines:
			if !open {
				return false
			}
		case <-time.After(idleTimeout):
			return true
		}
	}
}

func (p *terminalPrompter) readLines() {
	defer close(p.lines)
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		p.lines <- input.Text()
	}
}
