package archive

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// transcriptEntry is the line of one transcript chunk. A tombstone has no entries.
type transcriptEntry struct {
	Export      string                   `json:"export"`
	Session     string                   `json:"session"`
	Chunk       core.Int                 `json:"chunk"`
	EventSeq    core.Int                 `json:"eventSeq"`
	GoalID      string                   `json:"goalId"`
	Round       core.Int                 `json:"round"`
	StartOffset core.Int                 `json:"startOffset"`
	EndOffset   core.Int                 `json:"endOffset"`
	Entries     []schema.TranscriptEntry `json:"entries,omitzero"`
}

// exportTranscripts writes the transcripts of session, or of all sessions if it is "". exportedSeqs
// has the last exported seq of each session. Chunks that were written after a later event are skipped.
func exportTranscripts(tx core.Tx, session string, exportedSeqs map[string]int64, lines *lineWriter) error {
	query := core.TranscriptQuery{Session: session, IncludeLaterSessions: session == ""}
	return transcript.VisitChunks(tx, query, func(chunk *core.TranscriptChunk) (bool, error) {
		if chunk.EventSeq > exportedSeqs[chunk.Session] {
			return true, nil
		}
		return lines.writeLine(&transcriptEntry{
			Export: transcriptLine, Session: chunk.Session, Chunk: core.Int(chunk.Seq), EventSeq: core.Int(chunk.EventSeq), GoalID: chunk.GoalID,
			Round: core.Int(chunk.Round), StartOffset: core.Int(chunk.StartOffset), EndOffset: core.Int(chunk.EndOffset), Entries: transcript.Decode(chunk),
		}), nil
	})
}

// importedSession holds the latest imported seqs of a session's events and transcript chunks.
type importedSession struct{ eventSeq, chunkSeq int64 }

func (im *importer) importTranscript(line []byte) error {
	var e transcriptEntry
	if err := core.Decode(line, &e); err != nil {
		return fmt.Errorf("not a transcript chunk of a goal-sidecar export: %w", err)
	}
	imported := im.imported[e.Session]
	switch {
	case imported == nil:
		return fmt.Errorf("the transcript is of session %s, which has no events earlier in the file", core.Excerpt(e.Session))
	case int64(e.Chunk) <= imported.chunkSeq:
		return fmt.Errorf("transcript chunk %d follows chunk %d", e.Chunk, imported.chunkSeq)
	case e.Round < 1 || e.StartOffset < 0 || e.EndOffset <= e.StartOffset:
		return fmt.Errorf("the transcript's round %d, or its offset range %d to %d, is invalid", e.Round, e.StartOffset, e.EndOffset)
	}
	imported.chunkSeq = int64(e.Chunk)
	chunk := core.TranscriptChunk{
		Session: im.getStoredName(e.Session), Seq: int64(e.Chunk), GoalID: e.GoalID, Round: int64(e.Round),
		StartOffset: int64(e.StartOffset), EndOffset: int64(e.EndOffset), Copied: true,
		// A delete erases only the chunks whose EventSeq precedes it.
		EventSeq: min(int64(e.EventSeq), imported.eventSeq),
	}
	if len(e.Entries) > 0 {
		var err error
		if chunk.Data, err = transcript.Encode(e.Entries); err != nil {
			return err
		}
	}
	return im.tx.WriteTranscript(&chunk)
}
