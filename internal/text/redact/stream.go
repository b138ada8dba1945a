package redact

import (
	"strings"
	"sync"
	"unicode/utf8"
)

const (
	// maxPendingBytes is the most that a Stream buffers while it waits for a delimiter.
	maxPendingBytes = 64 << 10
	// overlapBytes is what it retains at that limit, in case a secret has just started.
	overlapBytes = 8 << 10
	// maxWordBytes is the maximum length of an unfinished word that is emitted early.
	maxWordBytes = 256
)

// Stream redacts text that arrives in chunks, which may split a secret. It buffers only what the next chunk
// could turn into a secret. It is safe for concurrent use.
type Stream struct {
	redactor *Redactor
	emit     func(text string)

	mu      sync.Mutex
	pending []byte
	// emittedBytes is the length of the prefix of pending that has been emitted, and is retained only as context.
	emittedBytes int
}

// NewStream returns a Stream that passes redacted text to emit. The caller must call Flush at the end of the text.
func (r *Redactor) NewStream(emit func(text string)) *Stream {
	return &Stream{redactor: r, emit: emit}
}

// Write implements io.Writer. It never fails.
func (s *Stream) Write(chunk []byte) (int, error) {
	s.Append(string(chunk))
	return len(chunk), nil
}

// Append adds a chunk to the text.
func (s *Stream) Append(chunk string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.pending = append(s.pending, chunk...)
	if len(s.pending) > maxPendingBytes || strings.ContainsAny(chunk, whitespace) {
		s.emitPrefix(s.findBoundary(string(s.pending)))
	}
	s.emitUnfinishedWord()
}

// emitUnfinishedWord emits the part of the pending text in which no secret can start, so that a pause in the text does not delay it.
func (s *Stream) emitUnfinishedWord() {
	if len(s.pending) > maxWordBytes || !utf8.Valid(s.pending) {
		return
	}
	word := string(s.pending)
	end := findEnd(word, 0, "=:"+whitespace)
	for _, region := range s.findUnsplittableSpans(word) {
		end = min(end, region.start)
	}
	if end > s.emittedBytes {
		s.emit(word[s.emittedBytes:end])
		s.emittedBytes = end
	}
}

// Flush emits the buffered text. The Stream can then be used for another text.
func (s *Stream) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.emitPrefix(len(s.pending))
}

func (s *Stream) emitPrefix(length int) {
	if length == 0 || length < s.emittedBytes {
		return
	}
	if text := s.redactor.Redact(string(s.pending[:length]))[s.emittedBytes:]; text != "" {
		s.emit(text)
	}
	s.pending, s.emittedBytes = append(s.pending[:0], s.pending[length:]...), 0
}

// findBoundary returns the length of a prefix of text whose redaction does not depend on what follows it.
func (s *Stream) findBoundary(text string) int {
	// No secret spans lines.
	lineStart := strings.LastIndexByte(text, '\n') + 1
	line := text[lineStart:]
	unsplittable := s.findUnsplittableSpans(line)
	boundary := len(line)
	for previous := -1; boundary != previous; {
		previous = boundary
		boundary = strings.LastIndexAny(line[:boundary], whitespace) + 1
		for _, region := range unsplittable {
			if region.start < boundary && boundary <= region.end {
				boundary = region.start
			}
		}
	}
	if len(line)-boundary > maxPendingBytes {
		boundary = s.findForcedBoundary(line)
	}
	return lineStart + boundary
}

// findUnsplittableSpans returns the parts of line that are a secret or its context, or that may become one.
func (s *Stream) findUnsplittableSpans(line string) []span {
	spans := append(s.redactor.findSecrets(line), findIncompleteKeys(line)...)
	for _, found := range findArguments(line) {
		spans = append(spans, span{found.nameStart, found.value.end})
	}
	for index := range findAll(line, bearerPrefix) {
		spans = append(spans, span{index, index + len(bearerPrefix)})
	}
	for _, opening := range []string{`="`, `='`} {
		for index := range findAll(line, opening) {
			if value, _ := findAssignedValue(line, index); value.end > 0 {
				spans = append(spans, span{index, value.end})
			}
		}
	}
	for _, value := range s.redactor.getValues() {
		for start := max(0, len(line)-len(value)); start < len(line); start++ {
			if strings.HasPrefix(value, line[start:]) {
				spans = append(spans, span{start, len(line)})
				break
			}
		}
	}
	return spans
}

// findForcedBoundary returns an index near the end of a line with no usable delimiter, outside any character and any secret.
func (s *Stream) findForcedBoundary(line string) int {
	boundary := len(line) - overlapBytes
	for range utf8.UTFMax {
		if !utf8.RuneStart(line[boundary]) {
			boundary++
		}
	}
	for _, secret := range s.redactor.findSecrets(line) {
		if secret.start-maxNameBytes < boundary && boundary < secret.end {
			boundary = secret.end
		}
	}
	return boundary
}
