package goalsidecar

import (
	"context"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// TranscriptMessage is one entry of a transcript. Package schema documents it.
type TranscriptMessage = schema.TranscriptMessage

// AppendTranscript adds entries to a round's transcript, by default the current goal's latest. It takes [WithGoalID] and [WithRound].
func (s *Session) AppendTranscript(ctx context.Context, entries []TranscriptMessage, options ...Option) error {
	params := schema.AppendTranscriptParams{Write: s.newWrite(), Entries: make([]TranscriptMessage, len(entries))}
	for i, entry := range entries {
		// sanitizeText trims white space, which would remove the indentation of the first line.
		indentation := entry.Text[:len(entry.Text)-len(strings.TrimLeft(entry.Text, " \t"))]
		entry.Title, entry.Text = sanitizeText(entry.Title), indentation+sanitizeText(entry.Text)
		params.Entries[i] = entry
	}
	_, err := Call(ctx, s.client, MethodAppendTranscript, params, options...)
	return err
}

// AppendTranscript adds entries to the round's transcript. A turn should not fail because of its error.
func (r *Round) AppendTranscript(ctx context.Context, entries ...TranscriptMessage) error {
	return r.session.AppendTranscript(ctx, entries, WithGoalID(r.Goal.ID), WithRound(r.Number))
}
