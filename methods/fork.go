package methods

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/transcript"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleFork(p *schema.ForkParams) (*schema.GoalResult, error) {
	w, err := r.newWriter(p, p.Who(), p.Note)
	if err != nil {
		return nil, err
	}
	if w.original != nil {
		return &w.original.result, nil
	}
	child, err := w.buildChildState(p)
	if err != nil || child.Seq == 0 {
		return &schema.GoalResult{}, err
	}
	err = w.AppendCopy(p.Child, child, func(tx core.Tx) error {
		if err := w.copyEvents(tx, p, child); err != nil {
			return err
		}
		return transcript.Copy(tx, w.session, p.Child, child)
	})
	if err != nil {
		return nil, err
	}
	return &schema.GoalResult{Current: w.Current(p.Child, child)}, nil
}

// buildChildState validates the fork, and returns the state that the child session will have.
func (w *writer) buildChildState(p *schema.ForkParams) (*core.State, error) {
	existing, err := w.Load(p.Child)
	if err != nil {
		return nil, err
	}
	if existing.Seq > 0 {
		exists := &ConflictError{Err: core.Errorf(core.SessionExists, "session %s already has events", core.Excerpt(p.Child))}
		if existing.Fault == nil {
			exists.Goal = w.Current(p.Child, existing).Goal
		}
		return nil, exists
	}
	through := w.state.Seq
	if p.ThroughSeq != nil {
		through = int64(*p.ThroughSeq)
	}
	if through > w.state.Seq {
		return nil, core.Errorf(core.InvalidParams, "throughSeq %d is past the session's latest event, %d", through, w.state.Seq)
	}
	if w.state.IsQuarantined(through) {
		return nil, &core.Error{Code: core.LogCorrupt, Seq: through, Message: fmt.Sprintf(
			"a fork cannot end at seq %d, which a repair has set aside", through)}
	}
	if err := w.MoveToBackgroundIfLarge(w.state); err != nil {
		return nil, err
	}
	if err := w.moveToBackgroundIfTranscribed(); err != nil {
		return nil, err
	}
	child, err := core.ReplaySession(w.Tx(), w.session, through)
	if err != nil {
		return nil, err
	}
	return child, child.Err()
}

// copyEvents copies one page at a time, so that memory use does not grow with the log.
func (w *writer) copyEvents(tx core.Tx, p *schema.ForkParams, child *core.State) error {
	var page recordPage
	for seq := int64(0); seq < child.Seq; {
		page.clearRecords()
		if err := tx.ReadEvents(core.Query{Session: w.session, After: seq, Through: child.Seq}, page.addRecord); err != nil {
			return err
		}
		if len(page.records) == 0 {
			return fmt.Errorf("event %d is missing", seq+1)
		}
		for _, record := range page.records {
			record.Session, record.Phase, record.RequestKey, record.RequestHash = p.Child, child.IndexPhase(), "", ""
			if record.Seq == child.Seq {
				if err := w.annotateForkRecord(&record, p); err != nil {
					return err
				}
			}
			if err := core.AppendCopy(tx, seq, record); err != nil {
				return err
			}
			seq = record.Seq
		}
	}
	return nil
}

// annotateForkRecord stores the call's idempotency key and attribution on the child's last record, because a fork has no event of its own.
func (w *writer) annotateForkRecord(record *core.Record, p *schema.ForkParams) error {
	record.RequestKey, record.RequestHash = w.requestKey, w.requestHash
	if p.Attribution == (schema.Attribution{}) {
		return nil
	}
	meta, err := core.DecodeMeta(record.Meta)
	if err != nil {
		return err
	}
	meta.Forks = append(meta.Forks, core.Fork{Parent: w.session, Time: w.Now(), Actor: w.actor, Note: w.note})
	record.Meta, err = meta.Encode()
	return err
}

// recordPage buffers a bounded number of records, because a core.RecordVisitor must not use the Tx.
type recordPage struct {
	records []core.Record
	bytes   int64
}

func (p *recordPage) clearRecords() { p.records, p.bytes = p.records[:0], 0 }

func (p *recordPage) addRecord(record *core.Record) bool {
	p.records = append(p.records, *record)
	p.bytes += record.Size()
	return len(p.records) < schema.MaxPageSize && p.bytes < schema.MaxPageBytes
}
