package render

import (
	"bytes"
	"io"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// encodeJSON returns ASCII-only JSON, which is safe on any terminal and in any code page.
func encodeJSON(value any) ([]byte, error) {
	var buffer bytes.Buffer
	err := json.MarshalWrite(&buffer, value, jsontext.AllowInvalidUTF8(true))
	schema.EscapeToASCII(&buffer)
	return buffer.Bytes(), err
}

// WriteJSON writes value as one line of JSON.
func WriteJSON(out io.Writer, value any) error {
	text, err := encodeJSON(value)
	if err != nil {
		return err
	}
	_, err = out.Write(append(text, '\n'))
	return err
}

// JSONList streams the items of many pages as one page, {"KEY":[…],"next":…}, without retaining them.
type JSONList struct {
	out     *Screen
	key     string
	started bool
}

// NewJSONList returns a list that is written under key, which must not need JSON escaping.
func NewJSONList(out *Screen, key string) *JSONList { return &JSONList{out: out, key: key} }

// Add writes an item.
func (l *JSONList) Add(item any) error {
	text, err := encodeJSON(item)
	if err != nil {
		return err
	}
	if l.started {
		l.out.writeString(",")
	} else {
		l.writePrefix()
	}
	_, _ = l.out.buffer.Write(text) // The buffer keeps the error for Flush.
	return nil
}

// End closes the list. next is the cursor of the next page, or nil after the last page.
func (l *JSONList) End(next any) error {
	text, err := encodeJSON(next)
	if err != nil {
		return err
	}
	if !l.started {
		l.writePrefix()
	}
	l.out.writeString(`],"next":` + string(text) + "}\n")
	return nil
}

func (l *JSONList) writePrefix() {
	l.started = true
	l.out.writeString(`{"` + l.key + `":[`)
}
