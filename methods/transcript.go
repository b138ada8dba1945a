package methods

import (
	"cmp"
	"sync"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// getProcessRedactor covers the environment of this process, which a sidecar inherits from its host.
var getProcessRedactor = sync.OnceValue(func() *redact.Redactor { return redact.NewForProcess() })

func (r request) handleTranscript(p *schema.TranscriptParams) (*schema.TranscriptResult, error) {
	query := core.TranscriptQuery{Session: p.Session, GoalID: p.GoalID, Round: int64(p.Round), AfterSeq: int64(p.After)}
	if p.Round > 0 && p.GoalID == "" {
		state, err := r.LoadValid(p.Session)
		if err != nil {
			return nil, err
		}
		if state.Goal() == nil {
			return nil, core.Errorf(core.NotFound, "session %s has no current goal, so round requires goalId", core.Excerpt(p.Session))
		}
		query.GoalID = state.Goal().ID
	}
	page, byteCount, err := transcript.ReadPage(r.Tx(), query)
	r.AddResponseBytes(byteCount)
	return page, err
}

func (r request) handleAppendTranscript(p *schema.AppendTranscriptParams) (*schema.EmptyResult, error) {
	state, err := r.LoadValid(p.Session)
	if err != nil {
		return nil, err
	}
	template := core.TranscriptChunk{Session: p.Session, EventSeq: state.Seq, GoalID: p.GoalID, Round: int64(p.Round)}
	if isRetry, err := r.findOriginalAppend(p, &template); isRetry || err != nil {
		return &schema.EmptyResult{}, err
	}
	goal := state.Goal()
	if goal == nil && p.GoalID == "" {
		return nil, core.Errorf(core.NotFound, "session %s has no current goal", core.Excerpt(p.Session))
	}
	if goal != nil && cmp.Or(p.GoalID, goal.ID) == goal.ID {
		template.GoalID, template.Round = goal.ID, int64(cmp.Or(p.Round, goal.RoundsStarted))
	}
	if !state.MayHaveRound(template.GoalID, core.Int(template.Round)) {
		return nil, core.Errorf(core.StaleRound, "round %d of goal %s has not started in this session", max(1, template.Round), core.Excerpt(template.GoalID))
	}
	entries := p.Recorded
	for _, message := range p.Entries {
		message.Time = cmp.Or(message.Time, r.Now())
		entries = append(entries, transcript.NewEntry(message, getProcessRedactor()))
	}
	return &schema.EmptyResult{}, transcript.Append(r.Tx(), template, entries)
}

// findOriginalAppend sets the request key and hash of template, and reports whether that request is already stored.
func (r request) findOriginalAppend(p *schema.AppendTranscriptParams, template *core.TranscriptChunk) (isRetry bool, err error) {
	if p.RequestID == nil {
		return false, nil
	}
	key, err := json.Marshal(*p.RequestID)
	if err != nil {
		return false, err
	}
	template.RequestKey = string(key)
	if template.RequestHash, err = hashRequest(p); err != nil {
		return false, err
	}
	storedHash, err := transcript.FindRequest(r.Tx(), p.Session, template.RequestKey)
	if storedHash != "" && storedHash != template.RequestHash {
		return false, core.Errorf(core.RequestConflict, "requestId %s was already used in this session for a different call", core.Excerpt(*p.RequestID))
	}
	return storedHash != "", err
}

// moveToBackgroundIfTranscribed is for a call whose cost grows with the session's transcripts.
func (w *writer) moveToBackgroundIfTranscribed() error {
	exists, err := transcript.Exists(w.Tx(), w.session)
	if err != nil || !exists {
		return err
	}
	return w.MoveToBackground()
}
