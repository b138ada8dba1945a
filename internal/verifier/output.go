package verifier

import (
	"fmt"
	"io"
	"strings"
)

const (
	// maxCopiedBytes is how much of a check's output is displayed as it arrives, so that an endless one cannot fill a log file.
	maxCopiedBytes = 1 << 20
	// maxOutputBytes is the output size at which a check is assumed to be in an endless loop.
	maxOutputBytes = 256 << 20
)

// outputLimitError is the cause with which a check is stopped at maxOutputBytes.
type outputLimitError struct{}

func (outputLimitError) Error() string {
	return fmt.Sprintf("it printed more than %d MiB", maxOutputBytes>>20)
}

var errOutputLimit error = outputLimitError{}

// limitWriter forwards up to maxOutputBytes, and calls onLimit for each later write.
type limitWriter struct {
	output    io.Writer
	onLimit   func()
	byteCount int64
}

func (w *limitWriter) Write(data []byte) (int, error) {
	w.byteCount += int64(len(data))
	if w.byteCount > maxOutputBytes {
		w.onLimit()
		return len(data), nil
	}
	return w.output.Write(data)
}

// A build's first error is near the start of its output, and a test run's summary is at the end.
// The retained output goes into the next prompt, so it is far below the size limit for feedback.
const (
	headBytes = 4 << 10
	tailBytes = 12 << 10
)

// headTailBuffer is a writer that retains the first headBytes and the last tailBytes written.
type headTailBuffer struct {
	copyTo     io.Writer
	head, tail []byte
	dropped    int64
	// byteCount is the total written, and copiedCount the part of it that went to copyTo.
	byteCount, copiedCount int64
}

func (b *headTailBuffer) Write(data []byte) (int, error) {
	if b.byteCount < maxCopiedBytes {
		_, _ = b.copyTo.Write(data) // A closed terminal must not change the verdict.
		b.copiedCount += int64(len(data))
	}
	b.byteCount += int64(len(data))
	headLength := min(len(data), headBytes-len(b.head))
	b.head = append(b.head, data[:headLength]...)
	b.tail = append(b.tail, data[headLength:]...)
	if excess := len(b.tail) - tailBytes; excess > 0 {
		b.tail = append(b.tail[:0], b.tail[excess:]...)
		b.dropped += int64(excess)
	}
	return len(data), nil
}

func (b *headTailBuffer) String() string {
	marker := ""
	if b.dropped > 0 {
		marker = fmt.Sprintf("\n[%d bytes left out]\n", b.dropped)
	}
	return strings.ToValidUTF8(string(b.head)+marker+string(b.tail), "\ufffd")
}

// copyTail sends copyTo the end of any output that exceeded maxCopiedBytes.
func (b *headTailBuffer) copyTail() {
	remaining := b.byteCount - b.copiedCount
	tail := b.tail[len(b.tail)-int(min(remaining, int64(len(b.tail)))):]
	if skipped := remaining - int64(len(tail)); skipped > 0 {
		_, _ = fmt.Fprintf(b.copyTo, "\n[%d bytes left out]\n", skipped)
	}
	if len(tail) > 0 {
		_, _ = io.WriteString(b.copyTo, strings.ToValidUTF8(string(tail), "\ufffd"))
	}
}
