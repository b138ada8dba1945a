// Package goaltools contains all model-facing text and decides which actions a model may take: the tool
// definitions, their responses and the round prompt. Caller-supplied text appears in them only as quoted data.
package goaltools

import (
	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// The names of the tools.
const (
	GetGoalTool    = "get_goal"
	CreateGoalTool = "create_goal"
	UpdateGoalTool = "update_goal"
)

const toolInstructions = `A goal is one objective that you pursue over many turns, called rounds. The host starts each round and owns every limit.
update_goal needs the goal_id and revision from the round's prompt, or from get_goal.
In each round, say how it went with update_goal before you end your turn: progress with a note, wait if something else must finish first, or ask if you need a person's decision. If you got nowhere, just say what failed.
Mark the goal complete only after checking that all of the objective is met. If work remains, end your turn and another round will follow.
Report it blocked only when the same obstacle has stopped you for three rounds and no answer would remove it.`

var getGoalDefinition = schema.Tool{
	Name:        GetGoalTool,
	Description: "Read the current goal: its objective, phase, budget, feedback and latest notes, and the goal_id and revision that update_goal needs.",
	InputSchema: jsontext.Value(`{"type":"object","properties":{},"required":[],"additionalProperties":false}`),
}

var createGoalDefinition = schema.Tool{
	Name:        CreateGoalTool,
	Description: "Start a goal that will be worked on over many rounds. Use it only when a person has just asked for long-running work.",
	InputSchema: jsontext.Value(`{"type":"object","properties":{` +
		`"objective":{"type":"string","description":"What must be true when the work is done."}` +
		`},"required":["objective"],"additionalProperties":false}`),
}

func buildUpdateGoalDefinition(humanTurns bool) schema.Tool {
	description := "Say how the current goal stands. Use progress when you have moved it forward, wait when something else must finish first, " +
		"and ask when you need a person's decision. Use complete when the whole objective is met and checked, " +
		"and blocked when the same obstacle has stopped you for three rounds and no answer would remove it."
	actions, objective := `"progress","wait","ask","complete","blocked"`, ""
	required := `"goal_id","revision","action"`
	if humanTurns {
		description += " Use edit, pause or resume only when a person has just asked for that."
		// OpenAI's strict mode requires every argument to be listed as required, and Gemini has no type for "a string or null".
		description += " Give an empty string, or 0, for each argument that your action does not use."
		required += `,"objective","note","seconds","blocked_reason","evidence"`
		actions = `"edit","resume","pause",` + actions
		objective = `"objective":{"type":"string","description":"Only for edit: the new objective."},`
	}
	return schema.Tool{Name: UpdateGoalTool, Description: description, InputSchema: jsontext.Value(`{"type":"object","properties":{` +
		`"goal_id":{"type":"string","description":"From get_goal or the round's prompt."},` +
		`"revision":{"type":"integer","description":"From get_goal or the round's prompt."},` +
		`"action":{"type":"string","enum":[` + actions + `]},` + objective +
		`"note":{"type":"string","description":"For progress: what is new, and what comes next. For wait: what you wait for. For ask: the question."},` +
		`"seconds":{"type":"integer","description":"Only for wait: how long to wait before the next round."},` +
		`"blocked_reason":{"type":"string","description":"Only for blocked: the obstacle, and what would remove it."},` +
		`"evidence":{"type":"string","description":"Only for complete: how you checked that the objective is met."}` +
		`},"required":[` + required + `],"additionalProperties":false}`)}
}

// ListTools returns the model's tools.
func ListTools() *schema.ToolsResult {
	return &schema.ToolsResult{
		Tools:        []schema.Tool{getGoalDefinition, createGoalDefinition, buildUpdateGoalDefinition(true)},
		Instructions: toolInstructions + "\nCreate, edit, pause or resume a goal only when a person asks for that in the current turn.",
	}
}

// ListUnattendedTools returns the tools and actions that need no human turn.
func ListUnattendedTools() *schema.ToolsResult {
	return &schema.ToolsResult{Tools: []schema.Tool{getGoalDefinition, buildUpdateGoalDefinition(false)}, Instructions: toolInstructions}
}
