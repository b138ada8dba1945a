package archive

import (
	"errors"
	"fmt"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// exportParser reads one export, or several that are concatenated.
type exportParser struct {
	importTranscript func(line []byte) error
	// checksum is nil except between the first and the last line of an export.
	checksum *lineChecksum
}

func (p *exportParser) parseLine(line []byte, record *core.Record) (bool, error) {
	var e exportEntry
	if err := core.Decode(line, &e); err != nil {
		return false, p.parseOtherLine(line, err)
	}
	if e.Seq < 1 {
		return false, fmt.Errorf("seq is %d; the minimum is 1", e.Seq)
	}
	// The line is hashed first, because restoreStoredBytes formats in place.
	p.addToChecksum(line)
	*record = core.Record{
		Session: e.Session, Seq: int64(e.Seq), Time: int64(e.Time), Actor: e.Actor, Type: e.Type,
		Data: restoreStoredBytes(e.Data, e.DataBase64), Meta: restoreStoredBytes(e.Meta, e.MetaBase64),
		RequestKey: string(restoreStoredBytes(e.Request, nil)), RequestHash: e.RequestHash,
	}
	return true, nil
}

func (p *exportParser) addToChecksum(line []byte) {
	if p.checksum != nil {
		p.checksum.addLine(line)
	}
}

// parseOtherLine parses a line that failed to decode as an event with eventErr.
func (p *exportParser) parseOtherLine(line []byte, eventErr error) error {
	var entry boundaryEntry
	if json.Unmarshal(line, &entry) != nil {
		entry.Export = ""
	}
	switch entry.Export {
	case transcriptLine:
		p.addToChecksum(line)
		return p.importTranscript(line)
	case startLine:
		if p.checksum != nil {
			return errTruncatedExport
		}
		p.checksum = newLineChecksum()
		return core.CheckFormat("the export", entry.Format)
	case endLine:
		checksum := p.checksum
		if checksum == nil {
			return errors.New("the export is truncated: its first line is missing; " + editHint)
		}
		p.checksum = nil
		return checksum.checkEndEntry(&entry)
	}
	return fmt.Errorf("not an event of a goal-sidecar export: %w", eventErr)
}

func (p *exportParser) checkComplete() error {
	if p.checksum != nil {
		return errTruncatedExport
	}
	return nil
}
