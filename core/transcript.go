package core

// TranscriptChunk is one stored part of a round's transcript. It is stored outside the log, and is never replayed.
type TranscriptChunk struct {
	Session string
	// Seq orders the chunks of a session.
	Seq int64
	// EventSeq is the seq of the session's latest event when the chunk was written.
	EventSeq int64
	GoalID   string
	Round    int64
	// StartOffset and EndOffset are the chunk's byte range in the round's uncompressed transcript.
	StartOffset, EndOffset int64
	// RequestKey and RequestHash are as in Record.
	RequestKey, RequestHash string
	// Data is opaque to the store. It is empty in a tombstone, which replaces the omitted chunks in its range.
	Data []byte
	// Copied marks a chunk that is written together with its session, by a fork or import. It is not read back.
	Copied bool
}

// IsTombstone reports whether c replaces omitted chunks.
func (c *TranscriptChunk) IsTombstone() bool { return len(c.Data) == 0 }

// TranscriptQuery selects chunks in the order of their session and seq. A filter with the zero value matches every chunk.
type TranscriptQuery struct {
	Session string
	// IncludeLaterSessions also selects the chunks of all sessions that sort after Session.
	IncludeLaterSessions bool
	// AfterSeq is the exclusive pagination cursor in Session.
	AfterSeq int64
	GoalID   string
	// Round requires GoalID.
	Round int64
	// MinEndOffset and MaxEndOffset are inclusive, and require Round.
	MinEndOffset, MaxEndOffset int64
	RequestKey                 string
	Descending                 bool
	// Limit is the maximum number of chunks, and must be positive.
	Limit int
}

// MayHaveRound reports whether a round of goalID belongs to the session. The round count of a replaced goal is not retained, so all of its rounds match.
func (s *State) MayHaveRound(goalID string, round Int) bool {
	if goal := s.Goal(); goal != nil && goal.ID == goalID {
		return round >= 1 && round <= goal.RoundsStarted
	}
	return s.isGoalIDUsed(goalID) && round >= 1
}
