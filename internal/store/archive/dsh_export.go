package archive

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"
	"unicode/utf16"

	"github.com/goccy/go-json/jsontext"
	"github.com/google/uuid"
	"github.com/klauspost/compress/zstd"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// DSHExport describes a log that ExportDSH has written.
type DSHExport struct {
	// Path is where the log belongs, relative to the root of the DeepSeek Harness store.
	Path string
	OmittedCounts
}

// OmittedCounts counts the data that a DeepSeek Harness log cannot represent.
type OmittedCounts struct {
	// Events counts, by type, the events that were not written.
	Events map[string]int
	// Annotated counts the events that were written without their meta or actor.
	Annotated int
}

// ExportDSH writes a session as a DeepSeek Harness log. It writes nothing if dsh-goal would reject the result.
// If compressed is set, the log is written as zstd frames, which the harness's store reads by default.
// The header's cwd is the goal's directory, or the working directory if it has none.
func ExportDSH(db core.Store, session string, out io.Writer, compressed bool) (*DSHExport, error) {
	tx, err := store.Begin(db, false)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	state, err := core.ReplaySession(tx, session, core.Latest)
	switch {
	case err != nil:
		return nil, explainRetryError(err)
	case state.Fault != nil:
		return nil, state.Err()
	case state.Seq == 0:
		return nil, newNoEventsError(session)
	case state.FirstQuarantinedSeq() > 0:
		return nil, fmt.Errorf("DeepSeek Harness cannot express this session's repair, which skips revisions; "+
			"fork it through seq %d and export the fork", state.FirstQuarantinedSeq()-1)
	}
	cwd, err := resolveDSHDirectory(state.Goal())
	if err != nil {
		return nil, err
	}
	logPath := buildDSHPath(cwd, session)
	if compressed {
		logPath += ".zstd"
		encoder, err := zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		out = frameWriter{encoder, out}
	}
	w := dshWriter{lines: newLineWriter(out), cwd: cwd, omitted: OmittedCounts{Events: map[string]int{}}}
	err = tx.ReadEvents(core.Query{Session: session, Through: state.Seq}, w.writeRecord)
	return &DSHExport{logPath, w.omitted}, cmp.Or(explainRetryError(err), w.lines.close())
}

// resolveDSHDirectory returns an absolute path, since the harness rejects any other cwd. goal may be nil.
func resolveDSHDirectory(goal *core.Goal) (string, error) {
	if goal != nil && filepath.IsAbs(goal.GetDirectory()) {
		return goal.GetDirectory(), nil
	}
	return os.Getwd()
}

// buildDSHPath returns the path of a session's uncompressed log, as the harness derives it from the header.
func buildDSHPath(cwd, session string) string {
	const maxProjectBytes = 251
	segments := strings.FieldsFunc(cwd, func(r rune) bool { return strings.ContainsRune(`/\:`, r) })
	for i, segment := range segments {
		segments[i] = escapeDSHSegment(segment)
	}
	project := strings.Join(segments, "-")
	if strings.ContainsAny(cwd[len(cwd)-1:], `/\:`) {
		project += "-"
	}
	project = cmp.Or(strings.TrimLeft(project, "-"), "root")
	directory := escapeDSHSegment(session)
	if session == "." || session == ".." {
		directory = strings.ReplaceAll(session, ".", "~002E")
	}
	return path.Join("--"+project[:min(len(project), maxProjectBytes)]+"--", directory, "session.jsonl")
}

func escapeDSHSegment(segment string) string {
	const safe = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789._-"
	var escaped strings.Builder
	for _, unit := range utf16.Encode([]rune(segment)) {
		if strings.ContainsRune(safe, rune(unit)) {
			escaped.WriteRune(rune(unit))
		} else {
			fmt.Fprintf(&escaped, "~%04X", unit)
		}
	}
	return escaped.String()
}

// frameWriter compresses each write into a separate zstd frame.
type frameWriter struct {
	encoder *zstd.Encoder
	out     io.Writer
}

func (w frameWriter) Write(text []byte) (int, error) {
	if _, err := w.out.Write(w.encoder.EncodeAll(text, nil)); err != nil {
		return 0, err
	}
	return len(text), nil
}

type dshWriter struct {
	lines     *lineWriter
	cwd       string
	hasHeader bool
	seq       int
	// turns counts the rounds of all the session's goals, because the harness numbers turns per session.
	turns   int
	omitted OmittedCounts
}

type dshEvent struct {
	Type      string `json:"type"`
	Seq       int    `json:"seq"`
	Time      int64  `json:"time"`
	Data      any    `json:"data"`
	SurfaceOp string `json:"surfaceOp,omitzero"`
}

type dshSession struct {
	Type            string `json:"type"`
	Version         int    `json:"version"`
	ID              string `json:"id"`
	CreatedAt       int64  `json:"createdAt"`
	Directory       string `json:"cwd"`
	DelegationDepth int    `json:"delegationDepth"`
}

// dshTurn is the data of the events that start and end a turn or a step.
type dshTurn struct {
	Turn   int               `json:"turn"`
	Step   int               `json:"step,omitzero"`
	Reason map[string]string `json:"reason,omitzero"`
}

// writeRecord writes record, preceded by the header if it is the first. It returns false on error.
func (w *dshWriter) writeRecord(record *core.Record) bool {
	if !w.hasHeader {
		w.hasHeader = true
		header := dshSession{Type: dshHeader, ID: record.Session, CreatedAt: record.Time, Directory: w.cwd}
		// The harness requires the first frame to contain only the header.
		if !w.lines.writeLine(&header) || !w.lines.flush() {
			return false
		}
	}
	var rows []dshEvent
	switch record.Type {
	case core.ChangeEvent:
		rows = []dshEvent{{Type: record.Type, Data: jsontext.Value(record.Data)}}
	case core.RoundEvent:
		var event core.Event
		if err := event.Decode(record); err != nil {
			w.lines.err = err
			return false
		}
		event.Round.WillEnd = false // Round end events are omitted, and dsh-goal has no such key.
		w.turns++
		rows = buildRoundTurn(event.Round, w.turns)
	default:
		w.omitted.Events[record.Type]++
		return true
	}
	if record.Meta != nil || record.Actor != core.Host {
		w.omitted.Annotated++
	}
	for _, row := range rows {
		row.Seq, row.Time = w.seq, record.Time
		w.seq++
		if !w.lines.writeLine(&row) {
			return false
		}
	}
	return true
}

// buildRoundTurn represents round as a complete turn of one step. Since 0.1.5, the harness rejects a message outside a step.
func buildRoundTurn(round core.Round, turn int) []dshEvent {
	step := dshTurn{Turn: turn, Step: 1}
	return []dshEvent{
		{Type: "turn/start", Data: dshTurn{Turn: turn}},
		{Type: "step/start", Data: step},
		{Type: dshMessage, Data: buildRoundMessage(round), SurfaceOp: "append"},
		{Type: "step/end", Data: step},
		{Type: "turn/end", Data: dshTurn{Turn: turn, Reason: map[string]string{"kind": "completed"}}},
	}
}

// buildRoundMessage returns the user message with which DeepSeek Harness records a round.
func buildRoundMessage(round core.Round) any {
	type text struct {
		Type string `json:"type"`
		Text string `json:"text"`
	}
	type source struct {
		Kind string `json:"kind"`
		core.Round
	}
	// The id is deterministic, so that repeated exports are identical.
	id := uuid.NewSHA1(uuid.NameSpaceOID, fmt.Appendf(nil, "%s/%d", round.GoalID, round.Round))
	return struct {
		Content []text `json:"content"`
		Source  source `json:"source"`
		Role    string `json:"role"`
		ID      string `json:"id"`
	}{[]text{{"text", fmt.Sprintf("Goal round %d.", round.Round)}}, source{"goal", round}, "user", id.String()}
}
