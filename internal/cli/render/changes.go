package render

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// DescribeChanges returns one line for each of events but the first, which only provides the context for describing an edit.
func DescribeChanges(events []schema.HistoryEvent) []string {
	var timeline Timeline
	var lines []string
	for i := range events {
		description := timeline.describeEvent(&events[i])
		if i > 0 {
			lines = append(lines, string(events[i].Actor)+" "+strings.ReplaceAll(description, "\n", "; "))
		}
	}
	return lines
}
