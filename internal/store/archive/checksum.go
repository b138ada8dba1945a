package archive

import (
	"bytes"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"hash"
)

// The values of the export member, which a line has unless it is an event.
const (
	startLine      = "start"
	endLine        = "end"
	transcriptLine = "transcript"
)

const editHint = "to import an export that was edited on purpose, remove its first and last lines"

// boundaryEntry is the first or the last line of an export. The first line announces the last, since exports of formats 1 and 2 have neither.
type boundaryEntry struct {
	Export string `json:"export"`
	Format int64  `json:"format,omitzero"`
	// LineCount and SHA256 cover the lines between the two.
	LineCount *int64 `json:"lines,omitzero"`
	SHA256    string `json:"sha256,omitzero"`
}

// lineChecksum counts and hashes lines. Each is hashed with one LF, so that a conversion of line endings does not change the result.
type lineChecksum struct {
	lineCount int64
	hash      hash.Hash
}

func newLineChecksum() *lineChecksum { return &lineChecksum{hash: sha256.New()} }

func (c *lineChecksum) addLine(line []byte) {
	c.lineCount++
	c.hash.Write(bytes.TrimSuffix(line, []byte("\n")))
	c.hash.Write([]byte("\n"))
}

func (c *lineChecksum) buildEndEntry() *boundaryEntry {
	return &boundaryEntry{Export: endLine, LineCount: new(c.lineCount), SHA256: hex.EncodeToString(c.hash.Sum(nil))}
}

// checkEndEntry compares the lines that were read with the export's last line.
func (c *lineChecksum) checkEndEntry(expected *boundaryEntry) error {
	actual := c.buildEndEntry()
	switch {
	case expected.LineCount == nil:
		return errors.New(`the export's last line has no member "lines"`)
	case *actual.LineCount != *expected.LineCount:
		return fmt.Errorf("the export has %d lines of data, but its last line counts %d; %s", *actual.LineCount, *expected.LineCount, editHint)
	case actual.SHA256 != expected.SHA256:
		return errors.New("the export's checksum does not match its content; " + editHint)
	}
	return nil
}

var errTruncatedExport = errors.New("the export is truncated: its last line, with the count and the checksum, is missing; export or copy it again")
