package logging

import (
	"bytes"
	"io"
	"sync/atomic"
	"time"
)

const (
	queueCapacity = 1024
	// flushTimeout bounds how long a blocked output can delay the process's exit.
	flushTimeout = 200 * time.Millisecond
)

// asyncWriter queues each Write for another goroutine, and drops it if the queue is full.
type asyncWriter struct {
	output       io.Writer
	queue        chan queueItem
	droppedCount atomic.Int64
}

// queueItem is a record to write, or a flush marker whose channel is closed once it is reached.
type queueItem struct {
	record  []byte
	flushed chan struct{}
}

func newAsyncWriter(output io.Writer) *asyncWriter {
	return &asyncWriter{output: output, queue: make(chan queueItem, queueCapacity)}
}

func (w *asyncWriter) Write(record []byte) (int, error) {
	select {
	case w.queue <- queueItem{record: bytes.Clone(record)}:
	default:
		w.droppedCount.Add(1)
	}
	return len(record), nil
}

// drainQueue writes queued records for the life of the process. It calls onDropped when the queue has emptied after an overflow.
func (w *asyncWriter) drainQueue(onDropped func(count int64)) {
	for item := range w.queue {
		if item.flushed != nil {
			close(item.flushed)
			continue
		}
		_, _ = w.output.Write(item.record) // A log failure has nowhere to be reported.
		if len(w.queue) > 0 {
			continue
		}
		if count := w.droppedCount.Swap(0); count > 0 {
			onDropped(count)
		}
	}
}

// flushQueue waits until the queued records are written, for at most flushTimeout.
func (w *asyncWriter) flushQueue() {
	timeout, flushed := time.After(flushTimeout), make(chan struct{})
	select {
	case w.queue <- queueItem{flushed: flushed}:
	case <-timeout:
		return
	}
	select {
	case <-flushed:
	case <-timeout:
	}
}
