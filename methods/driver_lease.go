package methods

import (
	"time"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/liveness"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// DriverLeaseTTL is the time after a heartbeat at which the driver's lease expires, and the driver is considered dead.
const DriverLeaseTTL = 15 * time.Second

// driverLease is the JSON stored in core.DriverRecord.Data.
type driverLease struct {
	schema.DriverReport
	SeenAt core.Int `json:"seenAt"`
	// Connection is the ID of the connection that holds the lease.
	Connection string `json:"connection"`
	// DriveSeq is the seq of the event that made the connection the driver, or 0. It is only used to compute DriverStatus.Holds.
	DriveSeq int64 `json:"driveSeq,omitzero"`
	// Namespace is the PID namespace of the process that wrote the lease.
	Namespace string `json:"namespace,omitzero"`
}

// decodeLiveLease returns the lease in record, or nil if it cannot be decoded or its process has exited on this machine.
func decodeLiveLease(record core.DriverRecord) *driverLease {
	lease := new(driverLease)
	if json.Unmarshal(record.Data, lease) != nil || liveness.HasExited(lease.Host, lease.Namespace, int64(lease.PID)) {
		return nil
	}
	return lease
}

// DecodeDriverReport returns the report in record, for a caller that reads the store directly. It returns nil unless the driver is live.
func DecodeDriverReport(record core.DriverRecord) *schema.DriverReport {
	if lease := decodeLiveLease(record); lease != nil {
		return &lease.DriverReport
	}
	return nil
}

func (d *driverLease) buildStatus(state *core.State) *schema.DriverStatus {
	if d == nil {
		return nil
	}
	status := &schema.DriverStatus{DriverReport: d.DriverReport, SeenAt: d.SeenAt}
	if goal := state.Goal(); goal != nil {
		status.Round, status.Holds = goal.RoundsStarted, d.DriveSeq == state.DriveSeq
	}
	return status
}

// loadDriverLeases returns the lease of each session that has a live driver.
func (r request) loadDriverLeases(sessions ...string) (map[string]*driverLease, error) {
	records, err := r.Tx().ListDrivers(sessions)
	leases := map[string]*driverLease{}
	for _, record := range records {
		if lease := decodeLiveLease(record); lease != nil {
			leases[record.Session] = lease
		}
	}
	return leases, err
}

func (r request) handleDriver(p *schema.DriverParams) (*schema.DriverResult, error) {
	state, err := r.LoadValid(p.Session)
	if err != nil {
		return nil, err
	}
	leases, err := r.loadDriverLeases(p.Session)
	return &schema.DriverResult{Driver: leases[p.Session].buildStatus(state)}, err
}

// isLeasedElsewhere reports whether another connection has an unexpired lease on session.
func (r request) isLeasedElsewhere(session string) (bool, error) {
	leases, err := r.loadDriverLeases(session)
	return leases[session] != nil && leases[session].Connection != r.ConnectionID(), err
}

// handleReportDriver renews or releases the session's single lease. The goal's driver always acquires it;
// a standby driver acquires it only if no other connection has it.
func (r request) handleReportDriver(p *schema.ReportDriverParams) (*schema.EmptyResult, error) {
	state, err := r.LoadValid(p.Session)
	if err != nil {
		return nil, err
	}
	drives := r.IsDriver(p.Session, state)
	if !drives || p.Driver == nil {
		if elsewhere, err := r.isLeasedElsewhere(p.Session); err != nil || elsewhere {
			return &schema.EmptyResult{}, err
		}
	}
	if p.Driver == nil {
		return &schema.EmptyResult{}, r.SetDriver(core.DriverRecord{Session: p.Session})
	}
	return &schema.EmptyResult{}, r.writeLease(p.Session, state, p.Driver)
}

func (r request) writeLease(session string, state *core.State, report *schema.DriverReport) error {
	lease := driverLease{DriverReport: *report, SeenAt: r.Now(), Connection: r.ConnectionID(), Namespace: liveness.GetNamespace()}
	if r.IsDriver(session, state) {
		lease.DriveSeq = state.DriveSeq
	}
	data, err := json.Marshal(&lease)
	if err != nil {
		return core.Errorf(core.InvalidParams, "text must be valid UTF-8: %v", err)
	}
	return r.SetDriver(core.DriverRecord{Session: session, Data: data, TTL: DriverLeaseTTL})
}
