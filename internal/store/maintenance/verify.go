// Package maintenance verifies and repairs a store. It is safe to use concurrently with running sidecars, and a repair only appends.
package maintenance

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// SessionFault identifies a corrupt session and its fault.
type SessionFault struct {
	Session string `json:"session"`
	core.Fault
}

// Audit replays complete sessions sequentially, and counts sessions, events and faults.
type Audit struct {
	Sessions int64          `json:"sessions"`
	Events   int64          `json:"events"`
	Faults   []SessionFault `json:"faults"`

	session string
	state   core.State
	event   core.Event
}

// Add replays the next record of a scan.
func (a *Audit) Add(record *core.Record) {
	if record.Session != a.session || a.Events == 0 {
		a.EndSession()
		a.session = record.Session
		a.Sessions++
	}
	a.Events++
	a.state.Replay(record, &a.event)
}

// EndSession must be called after the last record.
func (a *Audit) EndSession() {
	if a.state.Fault != nil {
		a.Faults = append(a.Faults, SessionFault{a.session, *a.state.Fault})
	}
	a.state = core.State{}
}

// Verification is the result of verifying a store.
type Verification struct {
	OK bool `json:"ok"`
	// Problems lists the findings of the store's integrity check.
	Problems []string `json:"problems"`
	Audit
}

// Verify runs the store's integrity check and replays every session. It calls progress after each event.
func Verify(db core.Store, progress func(events int64)) (*Verification, error) {
	tx, err := store.Begin(db, false)
	if err != nil {
		return nil, err
	}
	result := new(Verification)
	scanErr := tx.Scan(func(record *core.Record) bool {
		result.Add(record)
		progress(result.Events)
		return true
	})
	tx.Rollback()
	result.EndSession()
	result.Problems, err = db.CheckIntegrity()
	for _, failure := range []error{scanErr, err} {
		if failure != nil {
			result.Problems = append(result.Problems, failure.Error())
		}
	}
	result.OK = result.Problems == nil && result.Faults == nil
	return result, nil
}
