package goalsidecar

import (
	"context"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// BoundTools are the model's tools for one turn.
type BoundTools struct {
	Tools []BoundTool
	// Instructions is text about the tools, for the system prompt.
	Instructions string
}

// BoundTool is a tool's description and the function that runs it. Turns share the description, so do not modify it.
type BoundTool struct {
	schema.Tool
	// Call takes the model's JSON arguments, as [Session.CallTool] does.
	Call func(ctx context.Context, arguments []byte) (*TextResult, error)
}

// Context returns a cache-stable statement of the goal for a system prompt, or "" if there is no unfinished goal.
func (s *Session) Context(ctx context.Context) (string, error) {
	result, err := Call(ctx, s.client, MethodContext, schema.ContextParams{Target: s.newTarget()})
	if err != nil {
		return "", err
	}
	return result.Text, nil
}

// HumanTools returns the tools for a turn started by a user message. It takes [WithLimits], and
// [WithoutDriving] for a plan mode, in which the model can store a goal but never arm one.
func (s *Session) HumanTools(ctx context.Context, options ...Option) (BoundTools, error) {
	if _, err := applyOptions(schema.CallToolParams{}, options); err != nil {
		return BoundTools{}, newInvalidParamsError(err)
	}
	tools, err := s.client.Tools(ctx)
	if err != nil {
		return BoundTools{}, err
	}
	return s.bindTools(tools, append([]Option{WithHumanTurn()}, options...)...), nil
}

func (s *Session) bindTools(tools *ToolsResult, options ...Option) BoundTools {
	bound := BoundTools{Instructions: tools.Instructions}
	for _, tool := range tools.Tools {
		call := func(ctx context.Context, arguments []byte) (*TextResult, error) {
			return s.CallTool(ctx, tool.Name, arguments, options...)
		}
		bound.Tools = append(bound.Tools, BoundTool{tool, call})
	}
	return bound
}
