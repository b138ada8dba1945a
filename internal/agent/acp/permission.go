package acp

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"
)

// AllowAll is the wildcard in a list of allowed tool kinds.
const AllowAll = "all"

// PromptTimeout is how long a round waits for the user to decide a permission request before it denies it.
const PromptTimeout = 2 * time.Minute

// ToolKinds returns the protocol's tool kinds.
func ToolKinds() []string {
	return []string{"read", "edit", "delete", "move", "search", "execute", "think", "fetch", "switch_mode", "other"}
}

// ValidateAllowedKinds returns an error if kinds contains an unknown tool kind.
func ValidateAllowedKinds(kinds []string) error {
	for _, kind := range kinds {
		if kind != AllowAll && !slices.Contains(ToolKinds(), kind) {
			return fmt.Errorf("unknown tool kind %q for --allow: choose from %s, or %s", kind, strings.Join(ToolKinds(), ", "), AllowAll)
		}
	}
	return nil
}

// PermissionRequest is the params of session/request_permission.
type PermissionRequest struct {
	SessionID string             `json:"sessionId"`
	ToolCall  ToolCall           `json:"toolCall"`
	Options   []permissionOption `json:"options"`
}

type permissionOption struct {
	ID   string `json:"optionId"`
	Kind string `json:"kind"`
}

// ParsePermissionRequest decodes the params of session/request_permission.
func ParsePermissionRequest(params json.RawMessage) *PermissionRequest {
	return new(decodeLenient[PermissionRequest](params))
}

// PermissionResponse is the result of session/request_permission.
type PermissionResponse struct {
	Outcome struct {
		Outcome  string `json:"outcome"`
		OptionID string `json:"optionId,omitempty"`
	} `json:"outcome"`
}

// The only option kinds that are ever selected. An "always" option would change the agent's settings beyond this run.
const (
	allowOnce  = "allow_once"
	rejectOnce = "reject_once"
)

func newCancelledResponse() *PermissionResponse {
	response := new(PermissionResponse)
	response.Outcome.Outcome = "cancelled"
	return response
}

// selectOption returns a response that selects the option with the specified kind, or cancels the request if there is none.
func (r *PermissionRequest) selectOption(kind string) (response *PermissionResponse, offered bool) {
	response = newCancelledResponse()
	for _, option := range r.Options {
		if option.Kind == kind {
			response.Outcome.Outcome, response.Outcome.OptionID = "selected", option.ID
			return response, true
		}
	}
	return response, false
}

func (r *PermissionRequest) isApprovedBy(response *PermissionResponse) bool {
	return slices.ContainsFunc(r.Options, func(option permissionOption) bool {
		return option.ID == response.Outcome.OptionID && strings.HasPrefix(option.Kind, "allow")
	})
}

// AutoApprove approves a request for a goal tool, or for an allowed kind during a turn. It returns nil if the user must decide.
func (c *Conversation) AutoApprove(request *PermissionRequest) *PermissionResponse {
	tool, promptCtx := c.lookUpRequest(request)
	if promptCtx != nil && promptCtx.Err() != nil {
		return newCancelledResponse()
	}
	if !tool.isVerifiedGoalTool && (promptCtx == nil || !isKindAllowed(c.options.Allow, tool.Kind)) {
		return nil
	}
	if response, offered := request.selectOption(allowOnce); offered {
		return response
	}
	return nil
}

func isKindAllowed(allow []string, kind string) bool {
	return slices.Contains(allow, kind) || slices.Contains(allow, AllowAll)
}

// lookUpRequest returns the record of the request's tool call, and the context of the prompt in progress, or nil.
func (c *Conversation) lookUpRequest(request *PermissionRequest) (toolRecord, context.Context) {
	c.mu.Lock()
	defer c.mu.Unlock()
	log := c.tools
	if log == nil || request.ToolCall.ID == "" {
		log = toolLog{}
	}
	tool := *log.mergeUpdate(&request.ToolCall)
	if !slices.Contains(ToolKinds(), tool.Kind) {
		tool.Kind = "other"
	}
	return tool, c.promptCtx
}

// PromptFunc asks the user to decide a request, and returns the response for the agent. It must return when ctx is done, with nil.
type PromptFunc func(ctx context.Context, tool Tool) *PermissionResponse

// DecidePermission responds to any request. If AutoApprove does not decide it, it calls Options.PromptUser, or denies it if that is nil.
// It may wait for the user, so it must not be called on the goroutine that reads from the agent.
func (c *Conversation) DecidePermission(request *PermissionRequest) *PermissionResponse {
	approval, offered := request.selectOption(allowOnce)
	if c.options.PromptUser == nil || !offered {
		return c.DecidePermissionWith(request, nil)
	}
	return c.DecidePermissionWith(request, func(ctx context.Context, tool Tool) *PermissionResponse {
		if c.options.PromptUser(ctx, tool) {
			return approval
		}
		if ctx.Err() != nil {
			return nil
		}
		rejection, _ := request.selectOption(rejectOnce)
		return rejection
	})
}

// DecidePermissionWith is DecidePermission with prompt, which may be nil, in place of Options.PromptUser.
func (c *Conversation) DecidePermissionWith(request *PermissionRequest, prompt PromptFunc) *PermissionResponse {
	if response := c.AutoApprove(request); response != nil {
		return response
	}
	tool, promptCtx := c.lookUpRequest(request)
	if promptCtx == nil {
		return newCancelledResponse()
	}
	// A call whose title merely resembles a goal tool's must not be displayed as a goal tool.
	tool.IsGoalTool = false
	response := c.waitForUser(promptCtx, tool.Tool, prompt)
	if promptCtx.Err() != nil {
		return newCancelledResponse()
	}
	if response == nil {
		response, _ = request.selectOption(rejectOnce)
	}
	if !request.isApprovedBy(response) {
		_, isAllowable := request.selectOption(allowOnce)
		c.recordDenial(tool.Tool, isAllowable)
	}
	return response
}

// waitForUser returns the user's response, or nil if there is none within PromptTimeout.
// After a timeout, the rest of the turn does not wait again for the same kind of call.
func (c *Conversation) waitForUser(ctx context.Context, tool Tool, prompt PromptFunc) *PermissionResponse {
	if prompt == nil {
		return nil
	}
	defer c.SuspendSilenceTimeout()()
	c.userPromptMu.Lock()
	defer c.userPromptMu.Unlock()
	c.mu.Lock()
	isUserAbsent := slices.Contains(c.denials.timedOutKinds, tool.Kind)
	c.mu.Unlock()
	if isUserAbsent || ctx.Err() != nil {
		return nil
	}
	timeoutCtx, cancel := context.WithTimeout(ctx, PromptTimeout)
	defer cancel()
	response := prompt(timeoutCtx, tool)
	if response == nil && ctx.Err() == nil {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.denials.timedOutKinds = append(c.denials.timedOutKinds, tool.Kind)
	}
	return response
}

// IsPrompting reports whether a round's prompt is in progress, as opposed to a user's own turn or none.
func (c *Conversation) IsPrompting() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.promptCtx != nil
}
