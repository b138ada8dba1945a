package acp

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"sync"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
)

const (
	// MaxLineBytes is the maximum size of one message from an agent, which may contain a whole file or an image.
	MaxLineBytes = 64 << 20
	// endlessLineFactor multiplies a reader's limit to give the length at which a skipped line is taken to be endless.
	endlessLineFactor = 4
)

// ErrEndlessLine is the error of a reader whose input has stopped containing line feeds.
var ErrEndlessLine = errors.New("its output has a line that does not end")

// LineReader reads an agent's standard output in bounded memory.
type LineReader struct {
	input    *bufio.Reader
	maxBytes int
}

// NewLineReader returns a reader that skips each line of more than maxBytes.
func NewLineReader(input io.Reader, maxBytes int) *LineReader {
	return &LineReader{bufio.NewReaderSize(input, 64<<10), maxBytes}
}

// ReadLine returns the next line with its line feed, if it has one. A message that terminal escapes surround is returned without them.
func (r *LineReader) ReadLine() ([]byte, error) {
	var chunks [][]byte
	for length := 0; ; {
		chunk, err := r.input.ReadSlice('\n')
		length += len(chunk)
		if length <= r.maxBytes {
			chunks = append(chunks, bytes.Clone(chunk))
		} else {
			chunks = nil
		}
		switch {
		case length/endlessLineFactor > r.maxBytes:
			return nil, fmt.Errorf("%w within %d bytes", ErrEndlessLine, length)
		case errors.Is(err, bufio.ErrBufferFull):
		case length > r.maxBytes:
			logging.Logger().Warn("skipped an oversized line of the agent's output", "bytes", length, "limit", r.maxBytes)
			length = 0
		case length == 0:
			return nil, err
		case len(chunks) == 1:
			return stripTerminalEscapes(chunks[0]), nil
		default:
			return stripTerminalEscapes(bytes.Join(chunks, nil)), nil
		}
	}
}

// getEscapePattern matches a control string (such as a window title), a control sequence, any other escape, or a control character.
var getEscapePattern = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`\x1b[\]PX^_][^\x07\x1b]*(?:\x07|\x1b\\)|\x1b\[[0-?]*[ -/]*[@-~]|\x1b[ -/]*[0-~]|[\x00-\x08\x0b-\x1f]`)
})

// stripTerminalEscapes returns the JSON object in a line that also has terminal escapes. It returns any other line unchanged.
func stripTerminalEscapes(line []byte) []byte {
	const byteOrderMark = "\ufeff"
	if line[0] == '{' && bytes.IndexByte(line, '\x1b') < 0 {
		return line
	}
	// JSON has no raw control character inside a string, so a message lies whole between two escapes.
	remainder, hasVisiblePrefix := bytes.TrimPrefix(line, []byte(byteOrderMark)), false
	for len(remainder) > 0 {
		segment := remainder
		remainder = nil
		if match := getEscapePattern().FindIndex(segment); match != nil {
			segment, remainder = segment[:match[0]], segment[match[1]:]
		}
		trimmed := bytes.TrimSpace(segment)
		// A coloured log line may quote a message after a label and a space.
		isQuoted := hasVisiblePrefix && !bytes.HasPrefix(segment, []byte("{"))
		if !isQuoted && bytes.HasPrefix(trimmed, []byte("{")) && json.Valid(trimmed) {
			return append(trimmed, '\n')
		}
		hasVisiblePrefix = hasVisiblePrefix || len(trimmed) > 0
	}
	return line
}
