package goaltools

import (
	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// ListRoundTools returns the tools for calls that are bound to a round. They take no goal_id or revision, and
// leave the meaning of each action to the round's prompt, because they are sent with every model request.
//
// If isStrict is set, the schemas meet OpenAI's strict mode, which requires every argument.
func ListRoundTools(isStrict bool) *schema.ToolsResult {
	constraints := `"required":["action"]`
	if isStrict {
		constraints = `"required":["action","note","seconds"],"additionalProperties":false`
	}
	return &schema.ToolsResult{
		Tools: []schema.Tool{
			{Name: GetGoalTool, Description: "Read the goal again, if its prompt is no longer in your context.", InputSchema: getGoalDefinition.InputSchema},
			{Name: UpdateGoalTool, Description: "Report on the goal at the end of a round.", InputSchema: jsontext.Value(`{"type":"object","properties":{` +
				`"action":{"type":"string","enum":["complete","progress","wait","ask","blocked"]},` +
				`"note":{"type":"string"},` +
				`"seconds":{"type":"integer","description":"For wait; otherwise 0."}},` + constraints + `}`)},
		},
		Instructions: "Report on the goal with update_goal.",
	}
}
