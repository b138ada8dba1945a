package maintenance

import (
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// RepairPlan describes the effect of repairing one session.
type RepairPlan struct {
	Session string `json:"session"`
	// Fault is nil if there is nothing to repair.
	Fault *core.Fault `json:"fault"`
	// ThroughSeq is the seq of the last event to be quarantined.
	ThroughSeq int64            `json:"throughSeq"`
	SetAside   core.TailSummary `json:"setAside"`
	// Goal is the goal's state after the repair.
	Goal *schema.GoalView `json:"goal"`

	record core.Record
}

// PlanRepair computes a repair plan without writing.
func PlanRepair(db core.Store, session string, now time.Time) (*RepairPlan, error) {
	tx, err := store.Begin(db, false)
	if err != nil {
		return nil, err
	}
	defer tx.Rollback()
	return planRepair(tx, session, now)
}

func planRepair(tx core.Tx, session string, now time.Time) (*RepairPlan, error) {
	state, err := core.ReplaySession(tx, session, core.Latest)
	if err != nil {
		return nil, err
	}
	plan := &RepairPlan{Session: session, Fault: state.Fault, ThroughSeq: state.Seq}
	if state.Fault != nil {
		err := tx.ReadEvents(core.Query{Session: session, After: state.Fault.Seq - 1, Through: core.Latest}, func(record *core.Record) bool {
			state.AddToTail(&plan.SetAside, record)
			return true
		})
		if err != nil {
			return nil, err
		}
		event := state.ProposeRepair(&plan.SetAside, core.Int(now.UnixMilli()))
		if err := state.Step(&event); err != nil {
			return nil, err
		}
		plan.record = core.Record{Session: session, Seq: state.Seq, Time: now.UnixMilli(), Actor: core.User, Phase: state.IndexPhase()}
		if err := event.Encode(&plan.record); err != nil {
			return nil, err
		}
	}
	plan.Goal = schema.View(state.Goal(), false)
	return plan, nil
}

// Repair applies confirmed, unless the session has changed since that plan was computed.
func Repair(db core.Store, confirmed *RepairPlan, now time.Time) error {
	tx, err := store.Begin(db, true)
	if err != nil {
		return err
	}
	defer tx.Rollback()
	plan, err := planRepair(tx, confirmed.Session, now)
	if err != nil {
		return err
	}
	if plan.Fault == nil || *plan.Fault != *confirmed.Fault || plan.ThroughSeq != confirmed.ThroughSeq {
		return core.Errorf(core.StaleRevision, "the session changed after the plan was shown, so nothing was done; run repair again")
	}
	if err := tx.Append(&plan.record); err != nil {
		return err
	}
	return tx.Commit()
}
