package archive

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/goccy/go-json/jsontext"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// maxLineBytes allows for the large tool results in a harness log.
const maxLineBytes = 64 << 20

// zstdMagic starts every zstd frame.
const zstdMagic = "\x28\xb5\x2f\xfd"

// NewTextReader returns a reader that strips a leading byte order mark (BOM) from in. After a UTF-16 BOM, it also converts the text to UTF-8.
func NewTextReader(in io.Reader) io.Reader {
	return transform.NewReader(in, unicode.BOMOverride(transform.Nop))
}

// lineReader yields the non-blank lines of a file, which may be compressed with zstd.
type lineReader struct {
	scanner *bufio.Scanner
	// lineNumber is the 1-based number of the latest line read. Blank lines are counted.
	lineNumber int
	close      func()
}

func newLineReader(in io.Reader) (*lineReader, error) {
	buffered := bufio.NewReaderSize(in, 64<<10)
	r := &lineReader{close: func() {}}
	in = buffered
	if magic, _ := buffered.Peek(len(zstdMagic)); string(magic) == zstdMagic {
		frames, err := zstd.NewReader(buffered, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxLineBytes))
		if err != nil {
			return nil, err
		}
		in, r.close = frames, frames.Close
	}
	r.scanner = bufio.NewScanner(NewTextReader(in))
	r.scanner.Buffer(make([]byte, 64<<10), maxLineBytes)
	r.scanner.Split(newLineSplitter())
	return r, nil
}

// newLineSplitter is like bufio.ScanLines, but resumes the search for a line feed at the previous offset.
// Searching from the start after each read would take quadratic time on a long line.
func newLineSplitter() bufio.SplitFunc {
	searched := 0
	return func(data []byte, atEOF bool) (int, []byte, error) {
		var length int
		if offset := bytes.IndexByte(data[searched:], '\n'); offset >= 0 {
			length = searched + offset + 1
		} else if atEOF && len(data) > 0 {
			length = len(data)
		} else {
			searched = len(data)
			return 0, nil, nil
		}
		searched = 0
		return length, data[:length], nil
	}
}

// nextLine returns the next line, or nil at the end. The line is valid only until the next call.
func (r *lineReader) nextLine() []byte {
	for r.scanner.Scan() {
		r.lineNumber++
		// Concatenated files have a byte order mark at the start of each file.
		line := bytes.TrimSpace(bytes.TrimPrefix(r.scanner.Bytes(), []byte("\ufeff")))
		if len(line) > 0 {
			return line
		}
	}
	return nil
}

// checkEnd reports why the input ended. truncated is true if compressed input ended within
// a frame, as after a crash. Any other read failure is returned as err.
func (r *lineReader) checkEnd() (truncated bool, err error) {
	switch err := r.scanner.Err(); {
	case errors.Is(err, io.ErrUnexpectedEOF):
		return true, nil
	case errors.Is(err, bufio.ErrTooLong):
		return false, fmt.Errorf("line %d is over the limit of %d bytes", r.lineNumber+1, maxLineBytes)
	case err != nil:
		return false, fmt.Errorf("reading line %d: %w", r.lineNumber+1, err)
	}
	return false, nil
}

// isLastLine reports whether no line follows the latest one. It consumes the next line, if there is one.
func (r *lineReader) isLastLine() bool { return r.nextLine() == nil }

// isTruncatedJSON reports whether line is the result of a torn write: a prefix of a JSON value,
// optionally followed by the zero bytes of an unwritten block.
func isTruncatedJSON(line []byte) bool {
	_, err := jsontext.NewDecoder(bytes.NewReader(bytes.TrimRight(line, "\x00")), core.LenientJSON).ReadValue()
	return errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, io.EOF)
}
