package rpc

import (
	"bytes"
	"strconv"
	"strings"
)

const lengthHeader = "content-length:"

// headerReader parses the LSP headers of one message, a line at a time.
type headerReader struct {
	// resyncing is set after a framing error. Lines are then skipped until one contains a Content-Length.
	resyncing bool
	// started is set by the first header, and complete by the blank line after the last.
	started, complete bool
	hasLength         bool
	length            int
	// errorMessage is deferred until the headers end, so that one message gets one error.
	errorMessage string
}

// parseLine consumes the next line, and returns an error message once the headers are known to be invalid.
func (h *headerReader) parseLine(line []byte) (errorMessage string) {
	header := strings.ToLower(string(bytes.TrimSpace(line)))
	// After a wrong Content-Length, the rest of the body precedes the next header on the same line, so search the whole line.
	if index := strings.LastIndex(header, lengthHeader); index >= 0 {
		h.setLength(header[index+len(lengthHeader):])
		return ""
	}
	switch {
	case h.resyncing || header == "" && !h.started:
	case header == "" && h.errorMessage != "":
		return h.resetAfterError(h.errorMessage)
	case header == "" && !h.hasLength:
		return h.resetAfterError("the Content-Length header is missing")
	case header == "":
		h.complete = true
	case header[0] < 'a' || header[0] > 'z' || !strings.Contains(header, ":"):
		return h.resetAfterError("expected a header, because this connection uses Content-Length framing")
	case hasUnsupportedCharset(header):
		h.started, h.errorMessage = true, "the charset must be utf-8"
	default:
		h.started = true
	}
	return ""
}

func (h *headerReader) setLength(text string) {
	h.started, h.resyncing = true, false
	length, err := strconv.Atoi(strings.TrimSpace(text))
	if err != nil || length < 0 || h.hasLength && length != h.length {
		h.errorMessage = "Content-Length must appear once, as a non-negative integer"
		return
	}
	h.length, h.hasLength = length, true
}

func (h *headerReader) resetAfterError(errorMessage string) string {
	*h = headerReader{resyncing: true}
	return errorMessage
}

func hasUnsupportedCharset(header string) bool {
	_, charset, found := strings.Cut(header, "charset=")
	return found && !strings.HasPrefix(strings.ReplaceAll(strings.Trim(charset, `"`), "-", ""), "utf8")
}
