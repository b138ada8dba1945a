package postgres_test

import (
	"bytes"
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// fault is what a faultProxy injects into a request. Every value except noFault disconnects the sidecar.
type fault int

const (
	noFault fault = iota
	// dropRequest disconnects the sidecar, and the server never receives the request.
	dropRequest
	// dropReply disconnects the sidecar after the server has responded.
	dropReply
	// raceRequest disconnects the sidecar and forwards the request, so the server runs it while the sidecar reconnects.
	raceRequest
	// delayRequest disconnects the sidecar, and forwards the request when faultProxy.delay returns.
	delayRequest
)

var allFaults = []fault{dropRequest, dropReply, raceRequest, delayRequest}

// faultProxy is a TCP proxy between sidecars and the test's PostgreSQL server that injects faults.
type faultProxy struct {
	port, serverPort int
	delay            func()
	// onRequest selects the fault for each chunk that a sidecar sends.
	onRequest atomic.Pointer[func(data []byte) fault]
	// finishedFaults counts the interrupted connections that the server has also closed, which can have no further effect.
	finishedFaults atomic.Int64
}

func newFaultProxy(t *testing.T, serverPort int, delay func()) *faultProxy {
	listener := testkit.Must(net.Listen("tcp", "127.0.0.1:0"))
	t.Cleanup(func() { _ = listener.Close() })
	r := &faultProxy{port: listener.Addr().(*net.TCPAddr).Port, serverPort: serverPort, delay: delay}
	go func() {
		for {
			sidecar, err := listener.Accept()
			if err != nil {
				return
			}
			go r.serveConn(sidecar)
		}
	}()
	return r
}

// injectOnce injects selected into the next request that contains text.
func (p *faultProxy) injectOnce(text string, selected fault) {
	var injected atomic.Bool
	p.onRequest.Store(new(func(data []byte) fault {
		if bytes.Contains(data, []byte(text)) && injected.CompareAndSwap(false, true) {
			return selected
		}
		return noFault
	}))
}

// serveConn proxies one connection until both ends are closed. An I/O error on either end only terminates it.
func (p *faultProxy) serveConn(sidecar net.Conn) {
	defer sidecar.Close()
	server, err := net.DialTCP("tcp", nil, &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: p.serverPort})
	if err != nil {
		return
	}
	defer server.Close()
	var closeOnReply atomic.Bool
	var replies sync.WaitGroup
	replies.Go(func() { forwardReplies(sidecar, server, &closeOnReply) })

	request, selected := p.forwardRequests(sidecar, server)
	if selected == dropReply {
		closeOnReply.Store(true)
	} else {
		_ = sidecar.Close()
	}
	if selected == delayRequest {
		p.delay()
	}
	if selected != dropRequest {
		_, _ = server.Write(request)
	}
	// The server executes the data that it received, reads EOF, and closes the connection.
	_ = server.CloseWrite()
	replies.Wait()
	if selected != noFault {
		p.finishedFaults.Add(1)
	}
}

// forwardRequests forwards requests until one is selected for a fault, and returns both. It returns nil if the sidecar closes first.
func (p *faultProxy) forwardRequests(sidecar, server net.Conn) ([]byte, fault) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := sidecar.Read(buffer)
		if err != nil {
			return nil, noFault
		}
		if selectFault := p.onRequest.Load(); selectFault != nil {
			if selected := (*selectFault)(buffer[:n]); selected != noFault {
				return buffer[:n], selected
			}
		}
		_, _ = server.Write(buffer[:n])
	}
}

// forwardReplies reads until the server closes the connection, even after the sidecar is disconnected.
func forwardReplies(sidecar, server net.Conn, closeOnReply *atomic.Bool) {
	defer sidecar.Close()
	buffer := make([]byte, 64<<10)
	for {
		n, err := server.Read(buffer)
		if err != nil {
			return
		}
		if closeOnReply.Load() {
			_ = sidecar.Close()
		}
		_, _ = sidecar.Write(buffer[:n])
	}
}
