package render

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// WriteModels writes the goal's spend by model, one per line. It writes nothing if no charge named a model.
func (s *Screen) WriteModels(goal *schema.GoalView) {
	if len(goal.Models) == 0 {
		return
	}
	const maxNameWidth = 60
	label := "Models"
	for _, usage := range goal.Models {
		s.WriteField(label, Plain, summarizeText(usage.Model, maxNameWidth)+": "+format.DescribeModelUsage(&usage))
		label = ""
	}
	if remainder := format.GetUnattributedSpend(goal); remainder != (core.Spend{}) {
		s.WriteField(label, Plain, "no model named: "+strings.Join(format.Spend(remainder), ", "))
	}
}
