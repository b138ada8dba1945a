package proxy

import (
	"crypto/rand"
	"path/filepath"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
)

// endpointSet holds the endpoints through which the agent's conversations reach the goal tools.
type endpointSet struct {
	mu    sync.Mutex
	byKey map[string]*mcp.Endpoint
}

// sharesEndpoints reports whether the agent keeps one MCP server per name and directory, whichever conversation added it.
func (p *proxy) sharesEndpoints() bool { return p.Agent.Name == "opencode" }

// openEndpoint returns the endpoint for a conversation that is being opened in workDir.
func (p *proxy) openEndpoint(workDir string) (*mcp.Endpoint, error) {
	key := rand.Text()
	if p.sharesEndpoints() {
		key = filepath.Clean(workDir)
	}
	p.endpoints.mu.Lock()
	defer p.endpoints.mu.Unlock()
	if shared := p.endpoints.byKey[key]; shared != nil {
		return shared, nil
	}
	if p.ctx.Err() != nil {
		return nil, p.ctx.Err()
	}
	endpoint, err := mcp.Listen()
	if err != nil {
		return nil, err
	}
	if p.endpoints.byKey == nil {
		p.endpoints.byKey = map[string]*mcp.Endpoint{}
	}
	p.endpoints.byKey[key] = endpoint
	return endpoint, nil
}

// releaseEndpoint closes the endpoint of a conversation that has ended, unless others may share it.
func (p *proxy) releaseEndpoint(endpoint *mcp.Endpoint) {
	if !p.sharesEndpoints() {
		p.endpoints.closeMatching(func(other *mcp.Endpoint) bool { return other == endpoint })
	}
}

func (s *endpointSet) closeAll() { s.closeMatching(func(*mcp.Endpoint) bool { return true }) }

func (s *endpointSet) closeMatching(matches func(*mcp.Endpoint) bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for key, endpoint := range s.byKey {
		if matches(endpoint) {
			endpoint.Close()
			delete(s.byKey, key)
		}
	}
}
