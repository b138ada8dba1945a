package archive

import (
	"errors"
	"fmt"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const (
	dshHeader  = "session"
	dshMessage = "user/message"
)

// dshParser reads a DeepSeek Harness session log. It finds the goal's events with core.Lenient, because the log may contain
// any text that JavaScript can write, such as a lone surrogate in a tool result. Those events are then replayed strictly.
type dshParser struct {
	// session is the id in the latest header. Before the first header, it is the name that the caller provided.
	session string
	seq     int64
	// time is the latest timestamp read. It is the default for lines without one, as in the harness's test snapshots.
	time core.Int
}

func (p *dshParser) parseLine(line []byte, record *core.Record) (bool, error) {
	var row struct {
		Type string         `json:"type"`
		ID   any            `json:"id"`
		Time any            `json:"time"`
		Data jsontext.Value `json:"data"`
	}
	if err := json.Unmarshal(line, &row, core.LenientJSON); err != nil {
		return false, fmt.Errorf("not an event of a DeepSeek Harness log: %w", core.DescribeDecodeError(err))
	}
	event := core.Event{Type: core.RoundEvent}
	switch row.Type {
	case dshHeader:
		if id, _ := row.ID.(string); id != "" && id != p.session {
			p.session, p.seq = id, 0
		}
		return false, nil
	case core.ChangeEvent:
		record.Type, record.Data = core.ChangeEvent, row.Data
		if event.Decode(record) == nil {
			p.time = max(p.time, event.Change.UpdatedAt)
		}
	case dshMessage:
		if isRound, err := readRoundSource(row.Data, &event.Round); err != nil || !isRound {
			return false, err
		}
		if err := event.Encode(record); err != nil {
			return false, err
		}
	default:
		return false, nil
	}
	if p.session == "" {
		return false, errors.New("the log has no header with a session id; specify one with --session")
	}
	if time, isSet := row.Time.(float64); isSet && time >= 0 && time <= core.MaxInt {
		p.time = core.Int(time)
	}
	p.seq++
	record.Session, record.Seq, record.Time, record.Actor = p.session, p.seq, int64(p.time), core.Host
	return true, nil
}

func (*dshParser) checkComplete() error { return nil }

// readRoundSource reports whether a message started a goal round, and if so fills in round.
func readRoundSource(message jsontext.Value, round *core.Round) (bool, error) {
	var data struct {
		Source jsontext.Value `json:"source"`
	}
	var source struct {
		Kind string `json:"kind"`
	}
	// Other messages may have any structure, so a decoding error only means that the message is not a round.
	isRound := json.Unmarshal(message, &data, core.LenientJSON) == nil && json.Unmarshal(data.Source, &source, core.LenientJSON) == nil && source.Kind == "goal"
	if !isRound {
		return false, nil
	}
	if err := json.Unmarshal(data.Source, round); err != nil {
		return false, errors.New("a goal message's source requires a string goalId, and integers revision and round")
	}
	return true, nil
}
