package postgres

import (
	"encoding/base64"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// chunkRow is a core.TranscriptChunk as goal_apply_transcripts reads it.
type chunkRow struct {
	Session     string `json:"session"`
	Seq         int64  `json:"seq"`
	EventSeq    int64  `json:"event_seq"`
	GoalID      string `json:"goal_id"`
	Round       int64  `json:"round"`
	StartOffset int64  `json:"start_offset"`
	EndOffset   int64  `json:"end_offset"`
	RequestKey  string `json:"request,omitempty"`
	RequestHash string `json:"request_hash,omitempty"`
	Data        []byte `json:"data,omitempty"`
	Copied      bool   `json:"copied"`
}

func (t *tx) ReadTranscript(query core.TranscriptQuery) ([]core.TranscriptChunk, error) {
	query.Session, query.GoalID = sessionEscaper.Replace(query.Session), sessionEscaper.Replace(query.GoalID)
	clauses, args := store.BuildTranscriptClauses(query, "$")
	// The text format of bytea depends on a server setting, so data is selected as base64.
	columns := strings.TrimSuffix(store.TranscriptColumns, "data") + "encode(data, 'base64')"
	var chunks []core.TranscriptChunk
	statement := newStatement("SELECT "+columns+" FROM goal_transcripts"+clauses, args...).withVisitor(func(r row) {
		data, _ := base64.StdEncoding.AppendDecode(nil, r[9]) // The server has just encoded it.
		chunks = append(chunks, core.TranscriptChunk{
			Session: r.getSession(0), Seq: r.getInt(1), EventSeq: r.getInt(2), GoalID: r.getSession(3), Round: r.getInt(4),
			StartOffset: r.getInt(5), EndOffset: r.getInt(6), RequestKey: string(r[7]), RequestHash: string(r[8]), Data: data,
		})
	})
	err := t.queryWithTimeout(t.store.timeout, query.IncludeLaterSessions || t.writtenTranscripts[query.Session], statement)
	return chunks, err
}

func (t *tx) WriteTranscript(chunk *core.TranscriptChunk) error {
	added := chunkRow(*chunk)
	added.Session, added.GoalID = sessionEscaper.Replace(chunk.Session), sessionEscaper.Replace(chunk.GoalID)
	t.writtenTranscripts.add(added.Session)
	t.pending.Chunks = append(t.pending.Chunks, added)
	t.pendingBytes += int64(len(chunk.Data))
	if chunk.Copied && (len(t.pending.Chunks) >= maxChunkRows || t.pendingBytes > maxChunkBytes) {
		return t.sendChunk()
	}
	return nil
}
