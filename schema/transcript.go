package schema

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// TranscriptKind is the type of a transcript entry.
type TranscriptKind string

// The kinds. Only the sidecar writes TranscriptOmitted.
const (
	TranscriptPrompt  TranscriptKind = "prompt"
	TranscriptReply   TranscriptKind = "reply"
	TranscriptTool    TranscriptKind = "tool"
	TranscriptOutput  TranscriptKind = "result"
	TranscriptDenial  TranscriptKind = "denial"
	TranscriptCheck   TranscriptKind = "check"
	TranscriptNotice  TranscriptKind = "notice"
	TranscriptOmitted TranscriptKind = "omitted"
)

// TranscriptKinds lists every kind.
var TranscriptKinds = []TranscriptKind{
	TranscriptPrompt, TranscriptReply, TranscriptTool, TranscriptOutput, TranscriptDenial, TranscriptCheck, TranscriptNotice, TranscriptOmitted,
}

// TranscriptMessage is one prompt, reply, tool call, tool result, denied permission, check output or notice.
type TranscriptMessage struct {
	Kind TranscriptKind `json:"kind"`
	// The tool's name or title, or the check's command.
	Title string `json:"title,omitzero"`
	// The message, a tool's input or output, or a check's output. Text over the size limit is truncated in the middle.
	Text string `json:"text,omitzero"`
	// True for the result of a tool call or check that failed.
	Failed bool `json:"failed,omitzero"`
	// In milliseconds since the Unix epoch. The default is the time of the call.
	Time core.Int `json:"time,omitzero"`
}

// TranscriptEntry is a stored message, or a marker for omitted ones.
type TranscriptEntry struct {
	TranscriptMessage
	// True if the text continues that of the previous entry, which was on an earlier page.
	Continues bool `json:"continues,omitzero"`
	// For the kind omitted, the size of the omitted entries as JSON.
	OmittedBytes core.Int `json:"omittedBytes,omitzero"`
}

// RoundTranscript holds consecutive entries of one round.
type RoundTranscript struct {
	GoalID  string            `json:"goalId"`
	Round   core.Int          `json:"round"`
	Entries []TranscriptEntry `json:"entries"`
}

// TranscriptParams are the params of goals.transcript.
type TranscriptParams struct {
	Target
	// Return only this goal's entries. The default is the current goal if round is set, and otherwise every goal of the session.
	GoalID string `json:"goalId,omitzero"`
	// Return only this round's entries. They always fit in one page.
	Round core.Int `json:"round,omitzero"`
	// Return entries after this cursor.
	After core.Int `json:"after,omitzero"`
}

// Check implements Params.
func (p *TranscriptParams) Check() error {
	return cmp.Or(p.Target.Check(), checkMinimum("round", &p.Round, 0), checkMinimum("after", &p.After, 0))
}

// TranscriptResult is one page of a session's transcripts, in the order in which they were written.
type TranscriptResult struct {
	Rounds []RoundTranscript `json:"rounds"`
	// The value of after that returns the entries after this page, including those that are not written yet.
	Cursor core.Int `json:"cursor"`
	// True if more entries may already be stored.
	More bool `json:"more"`
}

// AppendTranscriptParams are the params of goals.appendTranscript. A retry is idempotent only with a requestId.
type AppendTranscriptParams struct {
	Write
	// The default is the current goal.
	GoalID string `json:"goalId,omitzero"`
	// The default is the current goal's latest round.
	Round   core.Int            `json:"round,omitzero"`
	Entries []TranscriptMessage `json:"entries"`
	// Recorded replaces Entries in a call from this process's recorder, which has already redacted and truncated them.
	Recorded []TranscriptEntry `json:"-"`
}

// Check implements Params.
func (p *AppendTranscriptParams) Check() error {
	for i := range p.Entries {
		entry := &p.Entries[i]
		err := cmp.Or(checkChoice("entries.kind", &entry.Kind, TranscriptKinds[:len(TranscriptKinds)-1]...), checkMinimum("entries.time", &entry.Time, 0))
		if err != nil {
			return err
		}
	}
	return cmp.Or(p.Write.Check(), checkMinimum("round", &p.Round, 0), requireMember("entries", p.Entries != nil || p.Recorded != nil))
}
