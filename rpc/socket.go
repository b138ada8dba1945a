package rpc

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// writeTimeout is how long a write may block without progress.
	writeTimeout = 30 * time.Second
	// socketBufferSize is smaller than stdioBufferSize because there may be thousands of sockets. A larger buffer needs a reservation.
	socketBufferSize = 16 << 10
)

// socket is a peer's connection, below any TLS. It measures how long the peer has been stalled.
type socket struct {
	net.Conn
	// account is set once the peer is admitted, before any other use of the socket.
	account *memoryAccount
	// evicted is set once the memory limiter has evicted the peer.
	evicted atomic.Bool

	readTimer, writeTimer stopwatch
	// hasPartialMessage is set while an incomplete message holds a reservation. Only then does an idle peer count as stalled.
	hasPartialMessage atomic.Bool
	// bytesRead and readDuration are totals over the reads since the peer last made progress.
	bytesRead    int
	readDuration time.Duration

	mu sync.Mutex
	// unsent buffers the writes after eviction: the remainder of one small write, and goal/dropped.
	unsent []byte
}

// stopwatch times a blocking operation, and may be read by any goroutine.
type stopwatch struct{ startTime atomic.Pointer[time.Time] }

func (w *stopwatch) start(offset time.Duration) { w.startTime.Store(new(time.Now().Add(-offset))) }

func (w *stopwatch) stop() { w.startTime.Store(nil) }

func (w *stopwatch) elapsed() time.Duration {
	if startTime := w.startTime.Load(); startTime != nil {
		return time.Since(*startTime)
	}
	return 0
}

func (s *socket) stallDuration() time.Duration {
	return max(s.readTimer.elapsed(), s.writeTimer.elapsed())
}

func (s *socket) evict() {
	s.evicted.Store(true)
	_ = s.SetDeadline(time.Now()) // Interrupts blocked reads and writes. It fails only on a closed socket.
}

// wasEvicted is false for the nil socket of stdio.
func (s *socket) wasEvicted() bool { return s != nil && s.evicted.Load() }

// newReservation returns an empty reservation on the peer's account.
func (s *socket) newReservation() reservation {
	if s == nil {
		return reservation{}
	}
	return reservation{account: s.account}
}

// Read counts only socketBufferSize bytes as progress, so that a very slow sender cannot hold a large reservation indefinitely.
func (s *socket) Read(buffer []byte) (int, error) {
	if !s.hasPartialMessage.Load() {
		s.bytesRead, s.readDuration = 0, 0
		return s.Conn.Read(buffer)
	}
	s.readTimer.start(s.readDuration)
	defer s.readTimer.stop()
	count, err := s.Conn.Read(buffer)
	s.bytesRead += count
	s.readDuration = s.readTimer.elapsed()
	if s.bytesRead >= socketBufferSize {
		s.bytesRead, s.readDuration = 0, 0
	}
	return count, err
}

// Write retries with a short deadline. The kernel wakes a writer only when much of its buffer is free, so a slow reader would otherwise appear stalled.
func (s *socket) Write(data []byte) (int, error) {
	if s.account == nil {
		return s.Conn.Write(data)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.writeTimer.start(0)
	defer s.writeTimer.stop()
	written := 0
	for !s.evicted.Load() {
		_ = s.SetWriteDeadline(time.Now().Add(stallTimeout / 4)) // If the socket is closed, the write reports it.
		count, err := s.Conn.Write(data[written:])
		written += count
		if !errors.Is(err, os.ErrDeadlineExceeded) || count == 0 && s.writeTimer.elapsed() > writeTimeout {
			return written, err
		}
		if count > 0 {
			s.writeTimer.start(0)
		}
	}
	s.unsent = append(s.unsent, data[written:]...)
	return len(data), nil
}

// Close does nothing for an evicted peer, whose socket is closed by drainAndClose.
func (s *socket) Close() error {
	if s.evicted.Load() {
		return nil
	}
	return s.Conn.Close()
}

// drainAndClose closes the socket. An evicted peer holds almost no memory by now, so it first gets writeTimeout to read the reason.
func (s *socket) drainAndClose(ctx context.Context) {
	defer s.Conn.Close()
	if !s.evicted.Load() {
		return
	}
	defer context.AfterFunc(ctx, func() { _ = s.Conn.Close() })()
	s.mu.Lock()
	defer s.mu.Unlock()
	// Errors below are ignored: they mean that the peer has disconnected, or is still not reading.
	_ = s.SetDeadline(time.Now().Add(writeTimeout))
	// A peer may not read until its own write completes, and closing a TCP socket with unread input discards pending output.
	var discarding sync.WaitGroup
	discarding.Go(func() { _, _ = io.Copy(io.Discard, s.Conn) })
	_, _ = s.Conn.Write(s.unsent)
	if halfCloser, ok := s.Conn.(interface{ CloseWrite() error }); ok {
		_ = halfCloser.CloseWrite()
	}
	discarding.Wait()
}

// socketListener wraps each accepted connection in a socket.
type socketListener struct{ net.Listener }

func (l socketListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return &socket{Conn: conn}, nil
}

// inputAllocator allocates buffers for messages that do not fit in a connection's base buffer.
type inputAllocator struct {
	socket *socket
	memory reservation
}

func newInputAllocator(s *socket) inputAllocator { return inputAllocator{s, s.newReservation()} }

// growBuffer returns a replacement for a full buffer of size bytes, blocking until the memory is reserved.
func (a *inputAllocator) growBuffer(size int) ([]byte, error) {
	// Growing fourfold produces little garbage, so peak memory stays near the message limit even for a rejected message.
	if a.socket == nil {
		return make([]byte, min(4*size, maxInputBufferSize)), nil
	}
	// On a socket each step may block, so there are only two: one fits the longest objective, and one fits any message.
	size = min(24*size, maxInputBufferSize)
	if err := a.memory.growOrWait(size); err != nil {
		return nil, err
	}
	a.socket.hasPartialMessage.Store(true)
	return make([]byte, size), nil
}

// releaseBuffer releases the reservation for the last buffer from growBuffer.
func (a *inputAllocator) releaseBuffer() {
	if a.memory.bytes > 0 {
		a.socket.hasPartialMessage.Store(false)
		a.memory.setSize(0)
	}
}
