package archive

import (
	"cmp"
	"errors"
	"fmt"
	"io"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// ImportResult summarizes an import.
type ImportResult struct {
	Sessions int64 `json:"sessions"`
	Events   int64 `json:"events"`
	// SkippedLines counts the lines of a DeepSeek Harness log that are unrelated to goals.
	SkippedLines int64 `json:"passedOver"`
	// TruncatedLine is the number of a truncated last line that was skipped, or 0.
	TruncatedLine int `json:"tornLine,omitzero"`
}

// lineParser parses the lines of one file format into records.
type lineParser interface {
	// parseLine fills in record, or returns false if line contains no event.
	parseLine(line []byte, record *core.Record) (bool, error)
	// checkComplete returns an error if the file must not end after the lines that were parsed.
	checkComplete() error
}

type importer struct {
	ImportResult
	tx core.Tx
	// targetSession is the session to import into, or "" to use the names in the file.
	targetSession string
	// session is the current session's name in the file.
	session string
	state   core.State
	event   core.Event
	// faultLine is the line on which the session's current fault began.
	faultLine int
	// imported has an entry for each session, under its name in the file.
	imported map[string]*importedSession
}

// Import reads an export or a DeepSeek Harness log, plain or in zstd frames.
// If session is not "", the file must contain exactly one session, which is imported under that name.
func Import(db core.Store, in io.Reader, session string, progress func(events int64)) (*ImportResult, error) {
	lines, err := newLineReader(in)
	if err != nil {
		return nil, err
	}
	defer lines.close()
	tx, err := store.Begin(db, true)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	im := &importer{tx: tx, targetSession: session, imported: map[string]*importedSession{}}
	if err := im.readAll(lines, progress); err != nil {
		return nil, err
	}
	return &im.ImportResult, tx.Commit()
}

func (im *importer) readAll(lines *lineReader, progress func(events int64)) error {
	var parser lineParser
	for line := lines.nextLine(); line != nil; line = lines.nextLine() {
		lineNumber, first := lines.lineNumber, parser == nil
		if first {
			var err error
			parser, err = im.detectFormat(line)
			if err != nil {
				return wrapWithLine(lineNumber, err)
			}
		}
		_, isExport := parser.(*exportParser)
		var record core.Record
		isEvent, err := parser.parseLine(line, &record)
		switch {
		case err != nil && !first && isTruncatedJSON(line) && lines.isLastLine():
			im.TruncatedLine = lineNumber
		case err != nil:
			return wrapWithLine(lineNumber, err)
		case isEvent:
			if err := im.importRecord(&record, lineNumber); err != nil {
				return err
			}
			progress(im.Events)
		case !first && !isExport:
			im.SkippedLines++
		}
	}
	truncated, err := lines.checkEnd()
	if err != nil {
		return err
	}
	if truncated && parser == nil {
		return errors.New("the compressed file is truncated within its first line")
	}
	if parser != nil {
		if err := parser.checkComplete(); err != nil {
			return err
		}
	}
	if truncated && im.TruncatedLine == 0 {
		im.TruncatedLine = lines.lineNumber + 1
	}
	return im.endSession()
}

func wrapWithLine(lineNumber int, err error) error { return fmt.Errorf("line %d: %w", lineNumber, err) }

func (im *importer) importRecord(record *core.Record, line int) error {
	if record.Session != im.session || im.Events == 0 {
		if err := im.endSession(); err != nil {
			return err
		}
		if err := im.beginSession(record.Session); err != nil {
			return wrapWithLine(line, err)
		}
	}
	if im.targetSession != "" && im.targetSession != record.Session {
		// Like a fork, a renamed session does not inherit idempotency keys.
		record.Session, record.RequestKey, record.RequestHash = im.targetSession, "", ""
	}
	before := im.state.Seq
	if record.Seq <= before {
		return wrapWithLine(line, core.Errorf(core.LogCorrupt, "seq %d follows seq %d", record.Seq, before))
	}
	wasCorrupt := im.state.Fault != nil
	valid := im.state.Replay(record, &im.event)
	if valid {
		if err := im.event.CheckSizes(); err != nil {
			return wrapWithLine(line, err)
		}
	} else if !wasCorrupt {
		// A fault is an error only at the end of the session, because a later repair event may quarantine it.
		im.faultLine = line
	}
	record.Phase = im.state.IndexPhase()
	im.Events++
	im.imported[im.session].eventSeq = record.Seq
	if err := core.AppendCopy(im.tx, before, *record); err != nil {
		return wrapWithLine(line, err)
	}
	return nil
}

// getStoredName returns the name under which a session of the file is imported.
func (im *importer) getStoredName(session string) string { return cmp.Or(im.targetSession, session) }

func (im *importer) beginSession(session string) error {
	im.session, im.state = session, core.State{}
	im.Sessions++
	im.imported[session] = new(importedSession)
	if im.targetSession != "" && im.Sessions > 1 {
		return errors.New("the file contains more than one session, but --session requires exactly one")
	}
	session = im.getStoredName(session)
	if err := core.CheckSession("session", session); err != nil {
		// The error code is dropped, because it would attribute an error in the file to the caller's arguments.
		return errors.New(err.Error())
	}
	var exists error
	err := im.tx.ReadEvents(core.Query{Session: session, Through: core.Latest, ReplayFieldsOnly: true}, func(*core.Record) bool {
		exists = core.Errorf(core.SessionExists,
			"session %s already has events, in the database or earlier in the file; use --session to import it under another name", core.Excerpt(session))
		return false
	})
	return errors.Join(err, exists)
}

func (im *importer) endSession() error {
	fault := im.state.Fault
	if fault == nil {
		return nil
	}
	message := fault.Reason
	// A misspelled name starts a new session, which would otherwise be reported only as a missing event.
	if im.Sessions > 1 {
		message += ", in session " + core.Excerpt(im.session)
	}
	return wrapWithLine(im.faultLine, &core.Error{Code: core.LogCorrupt, Seq: fault.Seq, Message: message})
}

// detectFormat selects a parser from firstLine. Only a line of a harness log has a type and no session.
func (im *importer) detectFormat(firstLine []byte) (lineParser, error) {
	var probe struct {
		Type    any `json:"type"`
		Session any `json:"session"`
	}
	if err := json.Unmarshal(firstLine, &probe, core.LenientJSON); err != nil {
		return nil, fmt.Errorf("not an event of an export or a DeepSeek Harness log, which have one JSON object a line, each ended by LF or CRLF: %w", core.DescribeDecodeError(err))
	}
	if probe.Session == nil && probe.Type != nil {
		return &dshParser{session: im.targetSession}, nil
	}
	return &exportParser{importTranscript: im.importTranscript}, nil
}
