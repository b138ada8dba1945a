package sqlite

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

func (t *tx) ReadTranscript(query core.TranscriptQuery) ([]core.TranscriptChunk, error) {
	clauses, args := store.BuildTranscriptClauses(query, "?")
	values := make(row, len(args))
	for i, arg := range args {
		values[i] = arg
	}
	var chunks []core.TranscriptChunk
	r := make(row, 10)
	err := t.store.conn.forEachRow("SELECT "+store.TranscriptColumns+" FROM transcripts"+clauses, r, func() bool {
		chunks = append(chunks, core.TranscriptChunk{
			Session: asString(r[0]), Seq: asInt(r[1]), EventSeq: asInt(r[2]), GoalID: asString(r[3]), Round: asInt(r[4]),
			StartOffset: asInt(r[5]), EndOffset: asInt(r[6]), RequestKey: asString(r[7]), RequestHash: asString(r[8]), Data: asBytes(r[9]),
		})
		return true
	}, values...)
	return chunks, t.store.finishRead(err)
}

func (t *tx) WriteTranscript(c *core.TranscriptChunk) error {
	if c.IsTombstone() {
		const sql = "DELETE FROM transcripts WHERE session = ? AND goal_id = ? AND round = ? AND end_offset > ? AND end_offset <= ?"
		if err := t.store.conn.execPrepared(sql, c.Session, c.GoalID, c.Round, c.StartOffset, c.EndOffset); err != nil {
			return t.store.handleError(err)
		}
	}
	const sql = "INSERT INTO transcripts (" + store.TranscriptColumns + ") VALUES (?, ?, ?, ?, ?, ?, ?, nullif(?, ''), nullif(?, ''), ?)"
	err := t.store.conn.execPrepared(sql, c.Session, c.Seq, c.EventSeq, c.GoalID, c.Round, c.StartOffset, c.EndOffset, c.RequestKey, c.RequestHash, c.Data)
	return t.store.handleError(err)
}
