package schema

import (
	"cmp"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// ChargeParams are the params of goals.charge. Charges are increments, so a retry is idempotent only with a requestId.
type ChargeParams struct {
	Write
	core.Charge
}

// Check implements Params.
func (p *ChargeParams) Check() error { return cmp.Or(p.Write.Check(), p.CheckCall()) }

// EndRoundParams are the params of goals.endRound. Its amounts are cumulative totals, so the call is idempotent.
type EndRoundParams struct {
	Write
	core.RoundResult
}

// Check implements Params.
func (p *EndRoundParams) Check() error {
	var waitMs *core.Int
	if p.Wait != nil {
		waitMs = &p.Wait.Ms
	}
	return cmp.Or(p.Write.Check(), requireMember("goalId", p.GoalID != ""), checkMinimum("round", &p.Round, 1), checkMinimum("attempt", &p.Attempt, 0),
		checkChoice("outcome", &p.Outcome, core.Outcomes...), p.Measurements.Check(), checkMinimum("wait.ms", waitMs, 0))
}

// RejectClaimParams are the params of goals.rejectClaim.
type RejectClaimParams struct {
	Write
	Ref *GoalRef `json:"ref"`
	// Why the claim is rejected. Text over the size limit is truncated in the middle.
	Feedback string `json:"feedback,omitzero"`
}

// Check implements Params.
func (p *RejectClaimParams) Check() error {
	return cmp.Or(p.Write.Check(), requireMember("ref", p.Ref != nil), p.Ref.checkID())
}

// TellParams are the params of goals.tell.
type TellParams struct {
	Write
	// The user's feedback, or reply to the model's question.
	Text string `json:"text"`
	// Whether this connection becomes the driver if the call resumes the goal. The default is true, unless another connection has a driver lease on the session.
	Drive *bool `json:"drive,omitzero"`
}

// Check implements Params.
func (p *TellParams) Check() error {
	return cmp.Or(p.Write.Check(), requireMember("text", p.Text != ""))
}

// DriverState is a driver's current activity.
type DriverState string

// The states.
const (
	Working   DriverState = "working"
	Verifying DriverState = "verifying"
	Waiting   DriverState = "waiting"
	Retrying  DriverState = "retrying"
	Idle      DriverState = "idle"
)

// DriverStates lists every state.
var DriverStates = []DriverState{Working, Verifying, Waiting, Retrying, Idle}

// DriverReport is the status that a driver sends with each heartbeat.
type DriverReport struct {
	State DriverState `json:"state"`
	// When the driver entered the state, in milliseconds since the Unix epoch.
	Since core.Int `json:"since"`
	// When the wait or retry backoff ends, in milliseconds since the Unix epoch.
	Until core.Int `json:"until,omitzero"`
	// What the driver is waiting for, the error that it is retrying, or why it is idle.
	Reason string `json:"reason,omitzero"`
	// The machine name and process id of the process that runs the turns.
	Host string   `json:"host,omitzero"`
	PID  core.Int `json:"pid,omitzero"`
}

// DriverStatus is the status of a driver with an unexpired lease, visible to every process. It is advisory: it affects neither activation nor the admission of rounds.
type DriverStatus struct {
	DriverReport
	// The goal's latest round, or 0.
	Round core.Int `json:"round"`
	// True if the reporting connection is the goal's driver, and false if it is on standby.
	Holds bool `json:"holds"`
	// The time of the latest heartbeat, by the reporting process's clock.
	SeenAt core.Int `json:"seenAt"`
}

// DriverParams are the params of goals.driver.
type DriverParams struct{ Target }

// DriverResult holds the status of the session's driver, or null if there is no unexpired lease.
type DriverResult struct {
	Driver *DriverStatus `json:"driver" jsonschema:"nullable"`
}

// ReportDriverParams are the params of goals.reportDriver.
type ReportDriverParams struct {
	Target
	// The driver's status. If absent, the connection releases its lease.
	Driver *DriverReport `json:"driver,omitzero"`
}

// Check implements Params.
func (p *ReportDriverParams) Check() error {
	if p.Driver == nil {
		return p.Target.Check()
	}
	return cmp.Or(p.Target.Check(), checkChoice("driver.state", &p.Driver.State, DriverStates...),
		core.CheckSize("driver.reason", p.Driver.Reason, core.MaxNoteBytes), core.CheckSize("driver.host", p.Driver.Host, core.MaxNameBytes))
}
