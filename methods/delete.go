package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// handleDelete replaces a session's events, even corrupt ones, with one DeleteEvent.
func (r request) handleDelete(p *schema.DeleteParams) (*schema.DeleteResult, error) {
	// Erasing the text from the store's files takes time proportional to the size of the database.
	if err := r.MoveToBackground(); err != nil {
		return nil, err
	}
	state, err := r.Load(p.Session)
	if err != nil {
		return nil, err
	}
	w, err := r.newWriterWithState(state, p, p.Who(), p.Note)
	if err != nil {
		return nil, err
	}
	if w.original != nil {
		// The original call may have failed before the erasure finished.
		return &schema.DeleteResult{GoalResult: w.original.result}, r.Erase(p.Session, state.DeletedSeq)
	}
	if err := w.checkDeletable(p); err != nil {
		return nil, err
	}
	copies, err := r.Tx().ListCopies(p.Session)
	if err != nil {
		return nil, err
	}
	written, err := w.appendEvent(&core.Event{Type: core.DeleteEvent, Deletion: core.Deletion{DeletedAt: r.Now()}})
	if err != nil {
		return nil, err
	}
	return &schema.DeleteResult{Forks: copies, GoalResult: written.result}, r.Erase(p.Session, state.DeletedSeq)
}

func (w *writer) checkDeletable(p *schema.DeleteParams) error {
	if w.state.Seq == 0 {
		return core.Errorf(core.NotFound, "session %s has no events", core.Excerpt(p.Session))
	}
	if p.Seq != nil && int64(*p.Seq) != w.state.Seq {
		return core.Errorf(core.StaleRevision, "the session is at seq %d, not %d, so nothing was deleted", w.state.Seq, *p.Seq)
	}
	leases, err := w.loadDriverLeases(p.Session)
	if driver := leases[p.Session]; driver != nil {
		return core.Errorf(core.AlreadyRunning, "the session has a live loop (%s, in process %d on %s); stop that first",
			driver.State, driver.PID, core.Excerpt(driver.Host))
	}
	return err
}
