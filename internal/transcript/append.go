package transcript

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Append adds entries to a round's transcript, and omits what is then between its head and its tail.
// template has the session, event seq, goal, round and request of the new chunks.
func Append(tx core.Tx, template core.TranscriptChunk, entries []schema.TranscriptEntry) error {
	roundQuery := core.TranscriptQuery{Session: template.Session, GoalID: template.GoalID, Round: template.Round}
	lastInSession, err := readLastChunk(tx, core.TranscriptQuery{Session: template.Session})
	if err != nil {
		return err
	}
	lastInRound := lastInSession
	if lastInSession.GoalID != template.GoalID || lastInSession.Round != template.Round {
		if lastInRound, err = readLastChunk(tx, roundQuery); err != nil {
			return err
		}
	}
	chunk := template
	chunk.Seq, chunk.EndOffset = lastInSession.Seq, lastInRound.EndOffset
	for len(entries) > 0 {
		var lines []byte
		chunk.Seq, chunk.StartOffset = chunk.Seq+1, chunk.EndOffset
		for len(entries) > 0 && len(lines) < chunkBytes {
			lines = appendLine(lines, &entries[0])
			chunk.EndOffset += int64(entries[0].OmittedBytes)
			entries = entries[1:]
		}
		chunk.EndOffset += int64(len(lines))
		chunk.Data = getEncoder().EncodeAll(lines, nil)
		if err := tx.WriteTranscript(&chunk); err != nil {
			return err
		}
	}
	roundQuery.MinEndOffset, roundQuery.MaxEndOffset = HeadBytes+1, chunk.EndOffset-TailBytes
	return replaceWithTombstone(tx, roundQuery)
}

// readLastChunk returns the last chunk that matches query, or the zero value.
func readLastChunk(tx core.Tx, query core.TranscriptQuery) (core.TranscriptChunk, error) {
	query.Descending = true
	return readFirstChunk(tx, query)
}

func readFirstChunk(tx core.Tx, query core.TranscriptQuery) (core.TranscriptChunk, error) {
	query.Limit = 1
	chunks, err := tx.ReadTranscript(query)
	if len(chunks) == 0 {
		return core.TranscriptChunk{}, err
	}
	return chunks[0], err
}

// replaceWithTombstone replaces the chunks in the offset range of query, which may include an earlier tombstone.
// The tombstone takes the seq of the last one, so only a reader that has missed part of the range receives it.
func replaceWithTombstone(tx core.Tx, query core.TranscriptQuery) error {
	if query.MaxEndOffset < query.MinEndOffset {
		return nil
	}
	tombstone, err := readLastChunk(tx, query)
	if err != nil || tombstone.IsTombstone() {
		return err
	}
	first, err := readFirstChunk(tx, query)
	if err != nil {
		return err
	}
	tombstone.StartOffset, tombstone.Data = first.StartOffset, nil
	return tx.WriteTranscript(&tombstone)
}

// FindRequest returns the request hash of the stored append with the idempotency key, or "".
func FindRequest(tx core.Tx, session, key string) (string, error) {
	chunk, err := readFirstChunk(tx, core.TranscriptQuery{Session: session, RequestKey: key})
	return chunk.RequestHash, err
}
