package runner

import (
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

// ListAgents returns the first agent and then its fallbacks.
func (s *Settings) ListAgents() []*acp.Agent {
	return append([]*acp.Agent{s.Agent}, s.FallbackAgents...)
}

// NewWorkerOptions returns the options of a worker that runs agent with the goal's tools. The other members come from options.
func (r *Run) NewWorkerOptions(agent *acp.Agent, options acp.Options) acp.WorkerOptions {
	options.Agent = agent
	return acp.WorkerOptions{Options: options, Dir: r.Directory}
}

// RequestNewConversation makes the run's next turn start a new conversation. It may be called from any goroutine.
func (r *Run) RequestNewConversation() { r.needsNewConversation.Store(true) }
