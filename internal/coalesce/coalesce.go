// Package coalesce combines small writes into few system calls. Its buffers are pooled, so an idle connection holds none.
package coalesce

import (
	"bytes"
	"io"
	"net"
	"sync"
)

// BufferPool is a pool of buffers that is safe for concurrent use.
type BufferPool struct {
	// MaxCapacity is the capacity above which Put discards a buffer.
	MaxCapacity int
	free        sync.Pool
}

// Get returns an empty buffer.
func (p *BufferPool) Get() *bytes.Buffer {
	if buffer, ok := p.free.Get().(*bytes.Buffer); ok {
		return buffer
	}
	return new(bytes.Buffer)
}

// Put returns buffer to the pool.
func (p *BufferPool) Put(buffer *bytes.Buffer) {
	if buffer.Cap() <= p.MaxCapacity {
		buffer.Reset()
		p.free.Put(buffer)
	}
}

// Writer buffers writes until Flush. Its first error is sticky. It is not safe for concurrent use.
type Writer struct {
	out       io.Writer
	pool      *BufferPool
	flushSize int
	pending   *bytes.Buffer
	err       error
}

// NewWriter returns a Writer that also flushes whenever flushSize bytes are buffered.
func NewWriter(out io.Writer, pool *BufferPool, flushSize int) *Writer {
	return &Writer{out: out, pool: pool, flushSize: flushSize}
}

// Append buffers data, and returns the first write error so far.
func (w *Writer) Append(data []byte) error {
	if w.pending == nil {
		w.pending = w.pool.Get()
	}
	w.pending.Write(data)
	if w.pending.Len() >= w.flushSize {
		return w.Flush()
	}
	return w.err
}

// Flush writes the buffered data, and returns the first write error so far.
func (w *Writer) Flush() error {
	if w.pending != nil {
		if w.err == nil && w.pending.Len() > 0 {
			_, w.err = w.out.Write(w.pending.Bytes())
		}
		w.pool.Put(w.pending)
		w.pending = nil
	}
	return w.err
}

// Conn buffers writes between Cork and Uncork, as TCP_CORK does. Other writes, such as WebSocket control frames, are sent immediately.
type Conn struct {
	net.Conn

	mu     sync.Mutex
	corked bool
	writer *Writer
}

// NewConn wraps conn. pool and flushSize are as for NewWriter.
func NewConn(conn net.Conn, pool *BufferPool, flushSize int) *Conn {
	return &Conn{Conn: conn, writer: NewWriter(conn, pool, flushSize)}
}

func (c *Conn) Write(data []byte) (int, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if err := c.writer.Append(data); err != nil || c.corked {
		return len(data), err
	}
	return len(data), c.writer.Flush()
}

// Cork starts buffering writes.
func (c *Conn) Cork() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = true
}

// Uncork stops buffering and flushes. It returns the first write error so far.
func (c *Conn) Uncork() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.corked = false
	return c.writer.Flush()
}
