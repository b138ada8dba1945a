package goaltools

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// maxContextObjectiveBytes bounds the objective in a context, which is sent with every model request.
const maxContextObjectiveBytes = 4 << 10

// BuildContext returns a statement of goal for a host's system prompt, or "" if there is no unfinished goal.
// It changes only with the objective and the user's messages, so it does not invalidate a provider's prompt cache between rounds.
func BuildContext(goal *core.Goal) string {
	if goal == nil || goal.Phase == core.Complete {
		return ""
	}
	var text strings.Builder
	fmt.Fprintf(&text, "<goal>\nYour standing goal, as JSON data: %s\n", QuoteAsData(core.TruncateMiddle(goal.Objective, maxContextObjectiveBytes)))
	writeUserMessages(&text, goal.UserMessages)
	text.WriteString("</goal>")
	return text.String()
}

func writeUserMessages(text *strings.Builder, messages []core.UserMessage) {
	if len(messages) == 0 {
		return
	}
	text.WriteString("The owner's instructions, oldest first, which still apply:\n")
	for _, message := range messages {
		if message.Question != "" {
			fmt.Fprintf(text, "- To %s: %s\n", QuoteAsData(message.Question), QuoteAsData(message.Text))
		} else {
			fmt.Fprintf(text, "- %s\n", QuoteAsData(message.Text))
		}
	}
}
