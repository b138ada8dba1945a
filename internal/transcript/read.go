package transcript

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// queryLimit is the number of chunks that are read from the store at a time.
const queryLimit = 128

// VisitChunks passes the chunks that match query to visit, in order, until it returns false or an error. visit may use tx.
func VisitChunks(tx core.Tx, query core.TranscriptQuery, visit func(*core.TranscriptChunk) (more bool, err error)) error {
	query.Limit = queryLimit
	for {
		chunks, err := tx.ReadTranscript(query)
		if err != nil {
			return err
		}
		for i := range chunks {
			query.Session, query.AfterSeq = chunks[i].Session, chunks[i].Seq
			if more, err := visit(&chunks[i]); !more || err != nil {
				return err
			}
		}
		if len(chunks) < query.Limit {
			return nil
		}
	}
}

// ReadPage returns the entries that match query, up to about schema.MaxPageBytes, and their size. Text that was stored in parts is joined.
func ReadPage(tx core.Tx, query core.TranscriptQuery) (page *schema.TranscriptResult, byteCount int, err error) {
	page = &schema.TranscriptResult{Rounds: []schema.RoundTranscript{}, Cursor: core.Int(query.AfterSeq)}
	err = VisitChunks(tx, query, func(chunk *core.TranscriptChunk) (bool, error) {
		if byteCount >= schema.MaxPageBytes {
			page.More = true
			return false, nil
		}
		last := len(page.Rounds) - 1
		if last < 0 || page.Rounds[last].GoalID != chunk.GoalID || int64(page.Rounds[last].Round) != chunk.Round {
			page.Rounds = append(page.Rounds, schema.RoundTranscript{GoalID: chunk.GoalID, Round: core.Int(chunk.Round)})
			last++
		}
		entries := Decode(chunk)
		if entries == nil {
			entries = []schema.TranscriptEntry{newOmittedEntry(chunk.EndOffset - chunk.StartOffset)}
		}
		byteCount += int(chunk.EndOffset - chunk.StartOffset)
		for _, entry := range entries {
			byteCount -= int(entry.OmittedBytes)
		}
		page.Rounds[last].Entries = append(page.Rounds[last].Entries, entries...)
		page.Cursor = core.Int(chunk.Seq)
		return true, nil
	})
	for i := range page.Rounds {
		page.Rounds[i].Entries = joinEntries(page.Rounds[i].Entries)
	}
	return page, byteCount, err
}

// joinEntries merges each entry that continues its predecessor into it, and likewise adjacent omissions.
func joinEntries(entries []schema.TranscriptEntry) []schema.TranscriptEntry {
	var joined []schema.TranscriptEntry
	for len(entries) > 0 {
		entry := entries[0]
		var text strings.Builder
		text.WriteString(entry.Text)
		entries = entries[1:]
		for len(entries) > 0 && entries[0].Kind == entry.Kind && (entries[0].Continues || entry.Kind == schema.TranscriptOmitted) {
			text.WriteString(entries[0].Text)
			entry.OmittedBytes += entries[0].OmittedBytes
			entries = entries[1:]
		}
		entry.Text, entry.Continues = text.String(), entry.Continues && joined == nil
		joined = append(joined, entry)
	}
	return joined
}

// Copy gives the session child the transcripts of those rounds of parent that are in childState.
func Copy(tx core.Tx, parent, child string, childState *core.State) error {
	return VisitChunks(tx, core.TranscriptQuery{Session: parent}, func(chunk *core.TranscriptChunk) (bool, error) {
		if !childState.MayHaveRound(chunk.GoalID, core.Int(chunk.Round)) {
			return true, nil
		}
		chunk.Session, chunk.EventSeq, chunk.Copied = child, min(chunk.EventSeq, childState.Seq), true
		chunk.RequestKey, chunk.RequestHash = "", ""
		return true, tx.WriteTranscript(chunk)
	})
}

// Exists reports whether session has a transcript.
func Exists(tx core.Tx, session string) (bool, error) {
	chunk, err := readFirstChunk(tx, core.TranscriptQuery{Session: session})
	return chunk.Seq > 0, err
}
