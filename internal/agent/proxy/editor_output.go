package proxy

import (
	"bytes"
	"io"
	"sync"
	"time"
)

const (
	// maxEditorBacklog is the unsent output above which a write waits for the editor.
	maxEditorBacklog = 16 << 20
	// editorStallTimeout is how long such a write waits for the editor to read anything. It is below the driver's lease TTL.
	editorStallTimeout = 10 * time.Second
)

// editorOutput buffers the output to the editor, so that an editor which stops reading cannot
// stop a run from metering its agent and enforcing its budget. Write must not be called concurrently.
type editorOutput struct {
	output io.Writer
	// onStall is called once if the editor stalls, after which all output is discarded.
	onStall func()
	// progress holds a value once a chunk has been sent since it was last read.
	progress chan struct{}

	mu      sync.Mutex
	backlog bytes.Buffer
	// isSending is set while a goroutine runs sendBacklog.
	isSending, isStalled bool
}

func newEditorOutput(output io.Writer, onStall func()) *editorOutput {
	return &editorOutput{output: output, onStall: onStall, progress: make(chan struct{}, 1)}
}

func (o *editorOutput) Write(data []byte) (int, error) {
	if !o.waitUntil(func() bool { return o.backlog.Len() < maxEditorBacklog }) {
		return 0, io.ErrClosedPipe
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	o.backlog.Write(data)
	if !o.isSending {
		o.isSending = true
		go o.sendBacklog()
	}
	return len(data), nil
}

// flushBacklog waits until all output is sent, or the editor stalls.
func (o *editorOutput) flushBacklog() { o.waitUntil(func() bool { return !o.isSending }) }

// waitUntil returns false if the editor stalls before condition, which is called under mu, is true.
func (o *editorOutput) waitUntil(condition func() bool) bool {
	for {
		o.mu.Lock()
		isMet, isStalled := condition(), o.isStalled
		o.mu.Unlock()
		if isMet || isStalled {
			return !isStalled
		}
		select {
		case <-o.progress:
		case <-time.After(editorStallTimeout):
			o.mu.Lock()
			o.isStalled, o.backlog = true, bytes.Buffer{}
			o.mu.Unlock()
			o.onStall()
		}
	}
}

func (o *editorOutput) sendBacklog() {
	const maxChunkBytes = 64 << 10
	for {
		o.mu.Lock()
		chunk := bytes.Clone(o.backlog.Next(maxChunkBytes))
		o.isSending = len(chunk) > 0
		if !o.isSending && o.backlog.Cap() > maxChunkBytes {
			o.backlog = bytes.Buffer{}
		}
		o.mu.Unlock()
		select {
		case o.progress <- struct{}{}:
		default:
		}
		if len(chunk) == 0 {
			return
		}
		_, _ = o.output.Write(chunk) // A disconnected editor is detected when its own output ends.
	}
}
