package rpc

import (
	"container/list"
	"net"
	"net/http"
	"sync"
)

// handshakeLimiter limits the connections that have not authenticated yet. It evicts the oldest,
// so that idle unauthenticated connections can neither exhaust memory nor lock out a client.
type handshakeLimiter struct {
	mu       sync.Mutex
	limit    int
	queue    list.List
	elements map[net.Conn]*list.Element
}

func newHandshakeLimiter(maxConnections int) *handshakeLimiter {
	const minLimit = 64
	return &handshakeLimiter{limit: max(minLimit, maxConnections), elements: map[net.Conn]*list.Element{}}
}

func (h *handshakeLimiter) trackConnState(conn net.Conn, state http.ConnState) {
	h.mu.Lock()
	defer h.mu.Unlock()
	switch state {
	case http.StateNew:
		h.elements[conn] = h.queue.PushBack(conn)
		if h.queue.Len() > h.limit {
			evicted := h.queue.Remove(h.queue.Front()).(net.Conn)
			delete(h.elements, evicted)
			go evicted.Close() // Closing a TLS connection writes, and must not block the accept loop.
		}
	case http.StateHijacked, http.StateClosed:
		if element := h.elements[conn]; element != nil {
			h.queue.Remove(element)
			delete(h.elements, conn)
		}
	default:
	}
}
