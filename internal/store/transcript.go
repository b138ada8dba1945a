package store

import (
	"fmt"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// TranscriptColumns lists the columns of the transcript table, which are the same in both stores.
const TranscriptColumns = "session, seq, event_seq, goal_id, round, start_offset, end_offset, request, request_hash, data"

// BuildTranscriptClauses returns the WHERE, ORDER BY and LIMIT clauses of query, and their arguments.
// parameterPrefix precedes the number of each parameter.
func BuildTranscriptClauses(query core.TranscriptQuery, parameterPrefix string) (clauses string, args []any) {
	bind := func(value any) string {
		args = append(args, value)
		return fmt.Sprint(parameterPrefix, len(args))
	}
	var conditions []string
	addFilter := func(isSet bool, comparison string, value any) {
		if isSet {
			conditions = append(conditions, comparison+bind(value))
		}
	}
	order := "seq"
	if query.IncludeLaterSessions {
		conditions = append(conditions, "(session, seq) > ("+bind(query.Session)+", "+bind(query.AfterSeq)+")")
		order = "session, seq"
	} else {
		addFilter(true, "session = ", query.Session)
		addFilter(query.AfterSeq > 0, "seq > ", query.AfterSeq)
	}
	addFilter(query.GoalID != "", "goal_id = ", query.GoalID)
	addFilter(query.Round > 0, "round = ", query.Round)
	addFilter(query.MinEndOffset > 0, "end_offset >= ", query.MinEndOffset)
	addFilter(query.MaxEndOffset > 0, "end_offset <= ", query.MaxEndOffset)
	addFilter(query.RequestKey != "", "request = ", query.RequestKey)
	if query.Round > 0 {
		order = "end_offset" // Within a round this is the order of seq, and the round's index has it.
	}
	if query.Descending {
		order += " DESC"
	}
	return fmt.Sprintf(" WHERE %s ORDER BY %s LIMIT %d", strings.Join(conditions, " AND "), order, query.Limit), args
}

func (t *guardedTx) ReadTranscript(query core.TranscriptQuery) ([]core.TranscriptChunk, error) {
	return runTableRead(t, 3, func() ([]core.TranscriptChunk, error) { return t.inner.ReadTranscript(query) })
}

func (t *guardedTx) WriteTranscript(chunk *core.TranscriptChunk) error {
	return t.runWrite(func() error { return t.inner.WriteTranscript(chunk) })
}
