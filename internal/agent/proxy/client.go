package proxy

import (
	"crypto/rand"

	"github.com/goal-sidecar/goal-sidecar/internal/rpcstream"
)

// newClient returns the JSON-RPC client for the proxy's own calls to one peer, multiplexed on the same pipe as the other peer's.
// Its request ids have a random prefix that the other peer never sees, so they cannot collide.
func newClient(to *peer) *rpcstream.Caller {
	return rpcstream.NewCaller("goal-sidecar/"+rand.Text()+"/", func(message []byte) { to.sendLine(append(message, '\n')) })
}

// deliverOwnResponse reports whether response belongs to one of client's calls, and if so delivers it.
func deliverOwnResponse(client *rpcstream.Caller, response *message) bool {
	id := decodeOrZero[string](response.ID)
	if !client.OwnsID(id) {
		return false
	}
	client.Deliver(id, response.line, nil)
	return true
}
