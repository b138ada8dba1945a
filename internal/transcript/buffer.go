package transcript

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// batch holds a round's unwritten entries. It retains at least the head and the tail that the store would.
type batch struct {
	goalID     string
	round      core.Int
	head, tail []sizedEntry
	// The sizes are those of the entries as JSON.
	headBytes, tailBytes, omittedBytes int64
}

type sizedEntry struct {
	schema.TranscriptEntry
	byteCount int64
}

func (b *batch) addEntry(entry schema.TranscriptEntry) {
	added := sizedEntry{entry, int64(len(appendLine(nil, &entry)))}
	if b.headBytes < HeadBytes {
		b.head, b.headBytes = append(b.head, added), b.headBytes+added.byteCount
		return
	}
	b.tail, b.tailBytes = append(b.tail, added), b.tailBytes+added.byteCount
	for b.tailBytes-b.tail[0].byteCount >= TailBytes {
		b.tailBytes -= b.tail[0].byteCount
		b.omittedBytes += b.tail[0].byteCount
		b.tail[0], b.tail = sizedEntry{}, b.tail[1:]
	}
}

func (b *batch) listEntries() []schema.TranscriptEntry {
	var entries []schema.TranscriptEntry
	for _, entry := range b.head {
		entries = append(entries, entry.TranscriptEntry)
	}
	if b.omittedBytes > 0 {
		entries = append(entries, newOmittedEntry(b.omittedBytes))
	}
	for _, entry := range b.tail {
		entries = append(entries, entry.TranscriptEntry)
	}
	return entries
}

// outputPartBytes is the size of an OutputBuffer's head and of its tail. It leaves space in an entry for the marker between them.
const outputPartBytes = MaxTextBytes/2 - 64

// OutputBuffer collects the text of one entry from chunks. It redacts the text, and retains its head and its tail.
type OutputBuffer struct {
	stream     *redact.Stream
	head, tail []byte
	byteCount  int
}

// NewOutputBuffer returns an empty buffer.
func NewOutputBuffer(redactor *redact.Redactor) *OutputBuffer {
	b := new(OutputBuffer)
	b.stream = redactor.NewStream(b.addRedactedText)
	return b
}

// Append adds a chunk to the text.
func (b *OutputBuffer) Append(chunk string) { b.stream.Append(chunk) }

func (b *OutputBuffer) addRedactedText(text string) {
	b.byteCount += len(text)
	headLength := min(len(text), outputPartBytes-len(b.head))
	b.head, b.tail = append(b.head, text[:headLength]...), append(b.tail, text[headLength:]...)
	// The tail is trimmed only at twice its size, so that the amortized cost is linear.
	if len(b.tail) > 2*outputPartBytes {
		b.tail = append(b.tail[:0], b.tail[len(b.tail)-outputPartBytes:]...)
	}
}

// GetText ends the text, and returns it with a marker in place of an omitted middle.
func (b *OutputBuffer) GetText() string {
	b.stream.Flush()
	tail := b.tail[max(0, len(b.tail)-outputPartBytes):]
	if omitted := b.byteCount - len(b.head) - len(tail); omitted > 0 {
		return fmt.Sprintf("%s\n[%d bytes left out]\n%s", b.head, omitted, tail)
	}
	return string(b.head) + string(tail)
}
