package transcript

import (
	"crypto/rand"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// flushInterval is the delay before new entries are written, and so about what a crash loses.
	flushInterval = 500 * time.Millisecond
	// maxRetryInterval bounds the backoff after a failed write.
	maxRetryInterval = 15 * time.Second
	// maxQueuedRounds bounds the backlog while the store is unavailable. The oldest round is dropped first.
	maxQueuedRounds = 16
	// textPartBytes is the size at which streamed text is continued in another entry.
	textPartBytes = 4 << 10
)

// RecorderOptions configure a Recorder.
type RecorderOptions struct {
	Session  string
	Redactor *redact.Redactor
	// Write stores a batch of entries. Calls are serialized, on a goroutine of the Recorder.
	Write func(*schema.AppendTranscriptParams) error
	// OnError receives the first error of each series of failed writes.
	OnError func(error)
}

// Recorder buffers transcript entries in bounded memory, and writes them in the background.
// It is safe for concurrent use. A nil Recorder records nothing.
type Recorder struct {
	options RecorderOptions

	mu     sync.Mutex
	goalID string
	round  core.Int
	queue  []*batch
	// streamed is the entry that AppendText is extending, or nil. streamedText is its redacted text that is not queued yet.
	streamed     *schema.TranscriptEntry
	streamedText []byte
	stream       *redact.Stream
	// writer is nil while there is nothing to write.
	writer *writerState
}

// writerState belongs to one run of the writer goroutine.
type writerState struct {
	// flushRequested is closed to end the writer's delays, and done is closed when it has exited.
	flushRequested, done chan struct{}
	isFlushing           bool
}

// NewRecorder returns a Recorder, which discards entries until the first SelectRound.
func NewRecorder(options RecorderOptions) *Recorder {
	r := &Recorder{options: options}
	r.stream = options.Redactor.NewStream(r.addRedactedText)
	return r
}

// SelectRound sets the round of later entries. The entries of round 0 are discarded.
func (r *Recorder) SelectRound(goalID string, round core.Int) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStream()
	r.goalID, r.round = goalID, round
}

// Add records a complete message.
func (r *Recorder) Add(message schema.TranscriptMessage) {
	if r == nil {
		return
	}
	entry := NewEntry(message, r.options.Redactor)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStream()
	r.enqueueEntry(entry)
}

// AppendText records a chunk of streamed text. It continues the previous chunk if no other entry came between them.
func (r *Recorder) AppendText(kind schema.TranscriptKind, title, chunk string) {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.streamed == nil || r.streamed.Kind != kind {
		r.endStream()
		r.streamed = new(NewEntry(schema.TranscriptMessage{Kind: kind, Title: title}, r.options.Redactor))
	}
	r.stream.Append(chunk)
	r.startWriter()
}

// EndText ends the streamed text, so that its last word is no longer withheld in case it starts a secret.
func (r *Recorder) EndText() {
	if r == nil {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.endStream()
}

// addRedactedText is the output of r.stream, and runs with r.mu held.
func (r *Recorder) addRedactedText(text string) {
	for _, character := range strings.ToValidUTF8(text, "\ufffd") {
		r.streamedText = append(r.streamedText, string(character)...)
		if len(r.streamedText) >= textPartBytes {
			r.enqueueStreamedText()
		}
	}
}

func (r *Recorder) enqueueStreamedText() {
	if r.streamed == nil || len(r.streamedText) == 0 && r.streamed.Title == "" {
		return
	}
	entry := *r.streamed
	entry.Text = string(r.streamedText)
	r.enqueueEntry(entry)
	r.streamed.Title, r.streamed.Continues, r.streamedText = "", true, r.streamedText[:0]
}

func (r *Recorder) endStream() {
	r.stream.Flush()
	r.enqueueStreamedText()
	r.streamed = nil
}

func (r *Recorder) enqueueEntry(entry schema.TranscriptEntry) {
	if r.round == 0 {
		return
	}
	if last := len(r.queue) - 1; last < 0 || r.queue[last].goalID != r.goalID || r.queue[last].round != r.round {
		if len(r.queue) == maxQueuedRounds {
			r.dequeueBatch()
		}
		r.queue = append(r.queue, &batch{goalID: r.goalID, round: r.round})
	}
	entry.Time = core.Int(time.Now().UnixMilli())
	r.queue[len(r.queue)-1].addEntry(entry)
	r.startWriter()
}

func (r *Recorder) dequeueBatch() *batch {
	first := r.queue[0]
	r.queue[0], r.queue = nil, r.queue[1:]
	return first
}

// Flush writes the buffered entries without delay, and reports whether the writer finished within timeout. A failed write is then not retried.
func (r *Recorder) Flush(timeout time.Duration) bool {
	if r == nil {
		return true
	}
	r.mu.Lock()
	r.endStream()
	writer := r.writer
	if writer != nil && !writer.isFlushing {
		writer.isFlushing = true
		close(writer.flushRequested)
	}
	r.mu.Unlock()
	if writer == nil {
		return true
	}
	select {
	case <-writer.done:
		return true
	case <-time.After(timeout):
		return false
	}
}

func (r *Recorder) startWriter() {
	if r.writer == nil {
		r.writer = &writerState{flushRequested: make(chan struct{}), done: make(chan struct{})}
		go r.runWriter(r.writer)
	}
}

// waitForDelay waits for delay, and reports false if a flush ended the wait.
func (w *writerState) waitForDelay(delay time.Duration) bool {
	select {
	case <-w.flushRequested:
		return false
	case <-time.After(delay):
		return true
	}
}

func (r *Recorder) runWriter(writer *writerState) {
	defer close(writer.done)
	isFailing := false
	for delay := flushInterval; ; {
		writer.waitForDelay(delay)
		next, hasBacklog := r.takeBatch()
		if next == nil {
			return
		}
		params := &schema.AppendTranscriptParams{GoalID: next.goalID, Round: next.round, Recorded: next.listEntries()}
		params.Session, params.RequestID = r.options.Session, new(rand.Text())
		for backoff := flushInterval; ; backoff = min(2*backoff, maxRetryInterval) {
			err := r.options.Write(params)
			if err != nil && !isFailing {
				r.options.OnError(err)
			}
			isFailing = err != nil
			code := core.CodeOf(err)
			if code != core.StoreBusy && code != core.StoreFailed || !writer.waitForDelay(backoff) {
				break
			}
		}
		delay = flushInterval
		if hasBacklog {
			delay = 0
		}
	}
}

// takeBatch removes the oldest batch from the queue. If there is none, it returns nil, and the writer must exit.
func (r *Recorder) takeBatch() (next *batch, hasBacklog bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.enqueueStreamedText()
	if len(r.queue) == 0 {
		r.writer = nil
		return nil, false
	}
	next = r.dequeueBatch()
	return next, len(r.queue) > 0
}
