package core

import (
	"fmt"

	json "github.com/goccy/go-json/v2"
)

// Repair quarantines ("sets aside") every event from seq QuarantineFrom up to the repair event.
type Repair struct {
	QuarantineFrom Int `json:"setAsideFrom"`
	// Revision is the goal's revision after the repair, if there is a goal.
	Revision   Int    `json:"revision"`
	RepairedAt Int    `json:"repairedAt"`
	Reason     string `json:"reason"`
}

// seqRange is an inclusive range of seqs.
type seqRange struct{ first, last int64 }

// IsQuarantined reports whether a repair has quarantined the event at seq.
func (s *State) IsQuarantined(seq int64) bool {
	for _, tail := range s.quarantined {
		if tail.first <= seq && seq <= tail.last {
			return true
		}
	}
	return false
}

// FirstQuarantinedSeq returns the lowest seq that a repair has quarantined, or 0.
func (s *State) FirstQuarantinedSeq() int64 {
	if len(s.quarantined) == 0 {
		return 0
	}
	return s.quarantined[0].first
}

// minSafeRevision returns a revision above any that the corrupt tail could have issued, at one revision per event.
func (s *State) minSafeRevision() Int {
	return max(s.goal.Revision+Int(s.Seq-s.Fault.Seq)+2, Int(s.Seq)+1)
}

func (s *State) stepRepair(event *Event) error {
	repair := &event.Repair
	switch {
	case s.Fault == nil || s.Fault.Seq != int64(repair.QuarantineFrom):
		return fmt.Errorf("the repair's setAsideFrom %d is not the seq of the first invalid event", repair.QuarantineFrom)
	case repair.Revision < s.minSafeRevision():
		return fmt.Errorf("the repair's revision %d may have been issued by the invalid events; the minimum is %d", repair.Revision, s.minSafeRevision())
	case repair.RepairedAt < s.goal.UpdatedAt || repair.Reason == "":
		return fmt.Errorf("a repair requires a non-empty reason, and repairedAt of at least %d", s.goal.UpdatedAt)
	}
	s.quarantined = append(s.quarantined, seqRange{s.Fault.Seq, s.Seq})
	s.Fault, s.DriveSeq = nil, s.Seq+1
	if goal := s.Goal(); goal != nil {
		goal.Revision, goal.UpdatedAt = repair.Revision, repair.RepairedAt
		goal.ChangedRevision, goal.Wait = repair.Revision, nil
		if goal.Phase == Active {
			goal.Phase, goal.PauseNote = Paused, "The log was repaired."
		}
	}
	return nil
}

// TailSummary summarizes the events that a repair would quarantine, as far as they can be decoded.
type TailSummary struct {
	Events  int64 `json:"events"`
	Changes int64 `json:"changes"`
	Rounds  int64 `json:"rounds"`
	// Spend is the spend that the tail's reports and charges add. IdleRounds is not set.
	Spend Usage `json:"spend"`

	revision Int
	reported map[attemptKey]Spend
}

// AddToTail adds record, whose seq is at least s.Fault.Seq, to tail.
func (s *State) AddToTail(tail *TailSummary, record *Record) {
	var payload struct {
		Report
		Revision Int `json:"revision"`
		Goal     Ref `json:"goal"`
		Cleared  Ref `json:"cleared"`
	}
	_ = json.Unmarshal(record.Data, &payload) // The record may be corrupt; use the fields that do decode.
	tail.Events++
	// A revision of MaxInt/2 or more cannot have been issued, and adopting it could exhaust the goal's revisions.
	if revision := max(payload.Revision, payload.Goal.Revision, payload.Cleared.Revision); revision < MaxInt/2 {
		tail.revision = max(tail.revision, revision)
	}
	switch record.Type {
	case ChangeEvent:
		tail.Changes++
	case RoundEvent:
		tail.Rounds++
	case ReportEvent, EndEvent:
		s.addReportToTail(tail, &payload.Report)
	case ChargeEvent:
		tail.Spend.addSpend(Spend{}.computeIncrease(payload.Spend))
	}
}

func (s *State) addReportToTail(tail *TailSummary, report *Report) {
	if tail.reported == nil {
		tail.reported = map[attemptKey]Spend{}
	}
	maxReported, seen := tail.reported[report.getAttemptKey()]
	if !seen && report.GoalID == s.goal.ID {
		maxReported = s.ledger.getReportedSpend(report)
	}
	increase := maxReported.computeIncrease(report.Spend)
	maxReported.Add(increase)
	tail.reported[report.getAttemptKey()] = maxReported
	tail.Spend.addSpend(increase)
}

// ProposeRepair returns the event that quarantines the tail of a corrupt session.
func (s *State) ProposeRepair(tail *TailSummary, now Int) Event {
	return Event{Type: RepairEvent, Repair: Repair{
		QuarantineFrom: Int(s.Fault.Seq),
		Revision:       max(s.minSafeRevision(), tail.revision+1),
		RepairedAt:     max(now, s.goal.UpdatedAt),
		Reason:         s.Fault.Reason,
	}}
}
