package otlp

import (
	"bytes"
	"math"
	"strconv"
	"time"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const (
	// maxIdentifierBytes and maxMessageBytes bound the text that a Record retains.
	maxIdentifierBytes = 200
	maxMessageBytes    = 4000
	// maxCount bounds a token count or a cost, so that sums cannot overflow.
	maxCount = 1 << 40
)

// exportRequest is the subset of ExportLogsServiceRequest and ExportTraceServiceRequest that is decoded.
type exportRequest struct {
	ResourceLogs  []resourceEntries `json:"resourceLogs"`
	ResourceSpans []resourceEntries `json:"resourceSpans"`
}

type resourceEntries struct {
	Resource struct {
		Attributes attributes `json:"attributes"`
	} `json:"resource"`
	ScopeLogs  []scopeEntries `json:"scopeLogs"`
	ScopeSpans []scopeEntries `json:"scopeSpans"`
}

type scopeEntries struct {
	LogRecords []entry `json:"logRecords"`
	Spans      []entry `json:"spans"`
}

// entry is a log record or a span.
type entry struct {
	Attributes   attributes `json:"attributes"`
	ObservedTime scalar     `json:"observedTimeUnixNano"`

	Name      string `json:"name"`
	TraceID   string `json:"traceId"`
	SpanID    string `json:"spanId"`
	StartTime scalar `json:"startTimeUnixNano"`
	Status    struct {
		Code    scalar `json:"code"`
		Message string `json:"message"`
	} `json:"status"`
	Events []struct {
		Attributes attributes `json:"attributes"`
	} `json:"events"`
}

// scalar is an undecoded JSON string or number. Exporters encode an integer as either.
type scalar = jsontext.Value

// attributes are decoded on demand, since most are never read and some hold a whole conversation.
type attributes []attribute

type attribute struct {
	Key   string `json:"key"`
	Value struct {
		String scalar `json:"stringValue"`
		Int    scalar `json:"intValue"`
		Double scalar `json:"doubleValue"`
	} `json:"value"`
}

func (a attributes) find(key string) *attribute {
	for index := range a {
		if a[index].Key == key {
			return &a[index]
		}
	}
	return nil
}

// getText returns the value of key as text, or "" if it is absent or not a scalar.
func (a attributes) getText(key string) string {
	found := a.find(key)
	if found == nil {
		return ""
	}
	for _, value := range []scalar{found.Value.String, found.Value.Int, found.Value.Double} {
		if len(value) > 0 {
			return decodeScalar(value)
		}
	}
	return ""
}

func (a attributes) getIdentifier(key string) string {
	return core.TruncateMiddle(a.getText(key), maxIdentifierBytes)
}

// lookupCount returns the value of key, and whether it is a number from 0 to maxCount.
func (a attributes) lookupCount(key string) (int64, bool) {
	value, err := strconv.ParseFloat(a.getText(key), 64)
	if err != nil || math.IsNaN(value) || value < 0 || value > maxCount {
		return 0, false
	}
	return int64(math.Round(value)), true
}

// getCount returns the value of an optional count, or 0.
func (a attributes) getCount(key string) int64 {
	count, _ := a.lookupCount(key)
	return count
}

func decodeScalar(value scalar) string {
	if !bytes.HasPrefix(value, []byte(`"`)) {
		return string(value)
	}
	var text string
	_ = json.Unmarshal(value, &text, core.LenientJSON) // The enclosing document has been validated.
	return text
}

// parseTime converts Unix nanoseconds. It returns the current time if value is absent or 0.
func parseTime(value scalar) time.Time {
	nanoseconds, err := strconv.ParseInt(decodeScalar(value), 10, 64)
	if err != nil || nanoseconds <= 0 {
		return time.Now()
	}
	return time.Unix(0, nanoseconds)
}
