// Package archive exports and imports logs as JSON Lines, in goal-sidecar's
// lossless format and in the format of DeepSeek Harness.
//
// Both directions stream. An import is one atomic transaction: it is validated
// by strict replay and by the export's checksum, and never modifies a session that has events.
package archive

import (
	"bufio"
	"bytes"
	"cmp"
	"errors"
	"io"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// exportEntry is the line of one event. Corrupt data or meta that is not a JSON object is encoded as base64.
type exportEntry struct {
	Session     string         `json:"session"`
	Seq         core.Int       `json:"seq"`
	Time        core.Int       `json:"time"`
	Actor       core.Actor     `json:"actor"`
	Type        string         `json:"type"`
	Data        jsontext.Value `json:"data,omitzero"`
	DataBase64  []byte         `json:"dataBase64,omitzero"`
	Meta        jsontext.Value `json:"meta,omitzero"`
	MetaBase64  []byte         `json:"metaBase64,omitzero"`
	Request     jsontext.Value `json:"request,omitzero"`
	RequestHash string         `json:"requestHash,omitzero"`
}

func newExportEntry(record *core.Record) exportEntry {
	e := exportEntry{
		Session: record.Session, Seq: core.Int(record.Seq), Time: core.Int(record.Time), Actor: record.Actor, Type: record.Type,
		RequestHash: record.RequestHash,
	}
	e.Data, e.DataBase64 = splitJSONOrBytes(record.Data)
	e.Meta, e.MetaBase64 = splitJSONOrBytes(record.Meta)
	if record.RequestKey != "" {
		e.Request = jsontext.Value(record.RequestKey)
	}
	return e
}

// splitJSONOrBytes returns stored as JSON if it is a valid object, and otherwise as bytes.
func splitJSONOrBytes(stored jsontext.Value) (jsontext.Value, []byte) {
	if stored.Kind() == '{' && stored.IsValid() {
		return stored, nil
	}
	return nil, stored
}

// lineWriter writes one JSON value per line. Callers stop at the first failed write, and close returns its error.
type lineWriter struct {
	out  *bufio.Writer
	line bytes.Buffer
	err  error
	// checksum, if set, receives each line.
	checksum *lineChecksum
}

func newLineWriter(out io.Writer) *lineWriter {
	return &lineWriter{out: bufio.NewWriterSize(out, 64<<10)}
}

func (w *lineWriter) writeLine(value any) bool {
	w.line.Reset()
	// A corrupt event's type or actor may be invalid UTF-8, and a corrupt log must still be exportable.
	w.err = json.MarshalWrite(&w.line, value, jsontext.AllowInvalidUTF8(true))
	if w.err != nil {
		return false
	}
	schema.EscapeToASCII(&w.line)
	w.line.WriteByte('\n')
	if w.checksum != nil {
		w.checksum.addLine(w.line.Bytes())
	}
	// Each write to out contains only complete lines, because the harness rejects a zstd frame that ends within a line.
	if w.line.Len() > w.out.Available() && !w.flush() {
		return false
	}
	_, w.err = w.line.WriteTo(w.out)
	return w.err == nil
}

func (w *lineWriter) flush() bool {
	w.err = w.out.Flush()
	return w.err == nil
}

func (w *lineWriter) close() error { return cmp.Or(w.err, w.out.Flush()) }

// Export writes one session, or all sessions if session is "". Corrupt sessions are also written, and are listed in the audit.
func Export(db core.Store, session string, out io.Writer, progress func(events int64)) (*maintenance.Audit, error) {
	tx, err := store.Begin(db, false)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	audit, lines := new(maintenance.Audit), newLineWriter(out)
	lines.writeLine(&boundaryEntry{Export: startLine, Format: core.FormatVersion})
	lines.checksum = newLineChecksum()
	exportedSeqs := map[string]int64{}
	var line exportEntry
	visit := func(record *core.Record) bool {
		exportedSeqs[record.Session] = record.Seq
		audit.Add(record)
		progress(audit.Events)
		line = newExportEntry(record)
		return lines.writeLine(&line)
	}
	if session == "" {
		err = tx.Scan(visit)
	} else {
		err = tx.ReadEvents(core.Query{Session: session, Through: core.Latest}, visit)
	}
	if err == nil && session != "" && audit.Events == 0 {
		return audit, newNoEventsError(session)
	}
	if err == nil && lines.err == nil {
		err = exportTranscripts(tx, session, exportedSeqs, lines)
	}
	// An export that failed has no last line, so that an import rejects it.
	if err == nil && lines.err == nil {
		lines.writeLine(lines.checksum.buildEndEntry())
	}
	audit.EndSession()
	return audit, cmp.Or(explainRetryError(err), lines.close())
}

// explainRetryError replaces core.ErrRetry with a message for the user who ran the export. It returns other errors unchanged.
func explainRetryError(err error) error {
	if errors.Is(err, core.ErrRetry) {
		return errors.New("the export was interrupted, as by a delete of its session; run it again")
	}
	return err
}

func newNoEventsError(session string) error {
	return core.Errorf(core.NotFound, "session %s has no events", core.Excerpt(session))
}

// restoreStoredBytes reverses splitJSONOrBytes and the line's ASCII escaping, so that an import stores the bytes that were exported.
func restoreStoredBytes(value jsontext.Value, raw []byte) []byte {
	if value == nil {
		return raw
	}
	// Format fails only on invalid JSON, and this value has just been decoded.
	_ = value.Format()
	return value
}
