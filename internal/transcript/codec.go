// Package transcript stores what was said and run in each round, outside the replayed log.
//
// A round's transcript is a sequence of compressed chunks. Its head and its tail are retained, and a tombstone
// replaces the chunks between them, so its size is bounded and each append has a constant amortized cost.
// Text is redacted before it is truncated or stored. A Recorder never blocks or fails its caller.
package transcript

import (
	"bytes"
	"strings"
	"sync"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
	"github.com/klauspost/compress/zstd"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Size limits, in bytes before compression.
const (
	// HeadBytes and TailBytes are the sizes of the start and the end of a round's transcript that are retained.
	HeadBytes = 256 << 10
	TailBytes = 512 << 10
	// MaxTextBytes bounds the text of one entry.
	MaxTextBytes  = 32 << 10
	maxTitleBytes = 1000
	// chunkBytes is the size at which a chunk is closed.
	chunkBytes = 32 << 10
	// maxChunkBytes allows for one more entry after chunkBytes, in which each byte has a six-byte JSON escape.
	maxChunkBytes = chunkBytes + 7*MaxTextBytes
)

// The codecs are created at first use, and are safe for concurrent use. Their options are constant and valid.
var (
	getEncoder = sync.OnceValue(func() *zstd.Encoder {
		encoder, _ := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithEncoderLevel(zstd.SpeedFastest),
			zstd.WithWindowSize(64<<10), zstd.WithLowerEncoderMem(true))
		return encoder
	})
	getDecoder = sync.OnceValue(func() *zstd.Decoder {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxChunkBytes))
		return decoder
	})
)

// NewEntry returns message as it is stored: valid UTF-8, redacted and then truncated.
func NewEntry(message schema.TranscriptMessage, redactor *redact.Redactor) schema.TranscriptEntry {
	message.Title = sanitizeText(message.Title, redactor, maxTitleBytes)
	message.Text = sanitizeText(message.Text, redactor, MaxTextBytes)
	return schema.TranscriptEntry{TranscriptMessage: message}
}

func sanitizeText(text string, redactor *redact.Redactor, maxBytes int) string {
	text = redactor.Redact(strings.ToValidUTF8(text, "\ufffd"))
	if len(text) <= maxBytes {
		return text // TruncateMiddle would trim its indentation.
	}
	return core.TruncateMiddle(text, maxBytes)
}

func newOmittedEntry(byteCount int64) schema.TranscriptEntry {
	return schema.TranscriptEntry{TranscriptMessage: schema.TranscriptMessage{Kind: schema.TranscriptOmitted}, OmittedBytes: core.Int(byteCount)}
}

// appendLine appends entry to lines as one line of JSON.
func appendLine(lines []byte, entry *schema.TranscriptEntry) []byte {
	line, _ := json.Marshal(entry, jsontext.AllowInvalidUTF8(true)) // An entry has only strings, integers and booleans.
	return append(append(lines, line...), '\n')
}

// Encode returns the Data of a chunk that holds entries. It fails if they exceed the size of a chunk.
func Encode(entries []schema.TranscriptEntry) ([]byte, error) {
	var lines []byte
	for i := range entries {
		lines = appendLine(lines, &entries[i])
	}
	if len(lines) > maxChunkBytes {
		return nil, core.Errorf(core.TooLarge, "the transcript chunk is %d bytes long; the maximum is %d", len(lines), maxChunkBytes)
	}
	return getEncoder().EncodeAll(lines, nil), nil
}

// Decode returns the entries of chunk, or nil if it is a tombstone or is corrupt.
func Decode(chunk *core.TranscriptChunk) []schema.TranscriptEntry {
	lines, err := getDecoder().DecodeAll(chunk.Data, nil)
	if err != nil {
		return nil
	}
	var entries []schema.TranscriptEntry
	for line := range bytes.Lines(lines) {
		var entry schema.TranscriptEntry
		if json.Unmarshal(line, &entry) != nil {
			return nil
		}
		entries = append(entries, entry)
	}
	return entries
}
