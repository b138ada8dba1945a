package driver_test

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// oracle checks a simulation's log against the documented rules. It uses package core only to decode events.
type oracle struct {
	*simulation
	// These describe the current goal.
	goal          core.Snapshot
	budget        core.Budget
	used          core.Spend
	roundsStarted core.Int
	claimed       bool
	waitUntil     int64
	// idleRounds counts the consecutive idle rounds after round idleAfter.
	idleRounds, idleAfter core.Int
	driver                *faultyStore
	// offered is set while a serving host may acquire the goal, and acquiredBy once one has tried.
	offered    bool
	acquiredBy *faultyStore

	rounds   map[attemptKey]*roundRecord
	attempts map[attemptKey]core.Spend
	// storedCharges holds the charges by cost, and verdictMs the verification time charged to each goal.
	storedCharges map[core.Int][]core.Charge
	verdictMs     map[string]core.Int
	// removedAt is when each earlier goal was cleared or replaced.
	removedAt map[string]time.Time
}

type roundRecord struct {
	startedBy *faultyStore
	startedAt int64
	spent     core.Spend
	endCount  int
	// idleAttempt is the attempt that ended the round as idle, or 0.
	idleAttempt core.Int
}

func (sim *simulation) checkInvariants() {
	var reader *simulatedSidecar
	sim.withLock(func() { reader = sim.newSidecar() })
	var log []core.Record
	tx := testkit.Must(reader.store.Begin(false))
	testkit.RequireNoError(sim.t, tx.Scan(func(record *core.Record) bool {
		log = append(log, *record)
		return true
	}))
	tx.Rollback()

	o := &oracle{
		simulation: sim, rounds: map[attemptKey]*roundRecord{}, attempts: map[attemptKey]core.Spend{},
		storedCharges: map[core.Int][]core.Charge{}, verdictMs: map[string]core.Int{}, removedAt: map[string]time.Time{},
	}
	for i := range log {
		o.applyRecord(&log[i])
	}
	o.checkTurns()
	o.checkVerdicts()
	o.checkCharges()
	o.checkViews(testkit.Must(reader.getGoal()))
	if sim.t.Failed() {
		var text strings.Builder
		for _, r := range log {
			fmt.Fprintf(&text, "\n%d %d %p %s %s %.400s %.200s", r.Seq, r.Time-log[0].Time, sim.writers[r.Position], r.Actor, r.Type, r.Data, r.Meta)
		}
		sim.t.Logf("the log, with each event's seq, time and sidecar:%s", &text)
	}
}

func (o *oracle) applyRecord(record *core.Record) {
	var event core.Event
	testkit.RequireNoError(o.t, event.Decode(record))
	switch record.Type {
	case core.ChangeEvent:
		o.applyChange(record, &event.Change, &event.Meta)
	case core.RoundEvent:
		o.applyRound(record, &event.Round)
	case core.ReportEvent:
		o.applyReport(&event.Report)
	case core.EndEvent:
		o.applyEnd(record, &event.End)
	case core.WaitEvent:
		o.coverage["wait: for a reset"]++
		o.waitUntil = int64(event.ResetWait.Until)
	case core.ChargeEvent:
		charge := event.Charge
		o.addSpend(charge.GoalID, charge.Round, charge.Spend())
		o.verdictMs[charge.GoalID] += charge.Spend().ElapsedMs
		if charge.CostMicros != nil {
			o.storedCharges[*charge.CostMicros] = append(o.storedCharges[*charge.CostMicros], charge)
		}
	}
}

func (o *oracle) applyChange(record *core.Record, change *core.Change, meta *core.Meta) {
	writer, newObjective := o.writers[record.Position], change.Goal.Objective != o.goal.Objective
	switch change.Operation {
	case core.Create:
		o.budget, o.used, o.roundsStarted, o.driver, o.idleRounds, o.idleAfter = core.Budget{IdleRounds: 3}, core.Spend{}, 0, nil, 0, 0
	case core.Resume:
		o.idleRounds, o.idleAfter = 0, o.roundsStarted
	case core.Block:
		o.coverage["blocked: "+change.Goal.BlockedReason.Code]++
	default:
	}
	if change.Operation == core.Resume && meta.Drive == nil {
		o.driver = writer
	}
	if strings.Contains(meta.Note, "serving host") {
		o.coverage["host: acquires a goal"]++
		// A host whose commit was reported as failed may retry, but no other host may.
		if !o.offered || o.acquiredBy != nil && o.acquiredBy != writer {
			o.reportFailuref("seq %d: a serving host armed itself with no user's create or resume to act on", record.Seq)
		}
		o.acquiredBy = writer
	} else if change.Operation != core.Edit {
		o.offered, o.acquiredBy = record.Actor == core.User && meta.Drive != nil, nil
	}
	o.claimed = meta.Claim != nil || o.claimed && !newObjective && meta.Feedback == "" && change.Operation != core.Create
	switch change.Operation {
	case core.Pause, core.Block:
	case core.Resume:
		// A user's resume of an active goal ends the wait only if a driver is live, which the log does not show.
		if o.goal.Phase == core.Active && meta.Drive != nil && !meta.KeepWait {
			o.waitUntil = 0
		} else if record.Time < o.waitUntil {
			o.coverage["wait: continues after a resume"]++
		}
	default:
		if change.Operation != core.Edit || newObjective || meta.Feedback != "" || meta.Claim != nil {
			o.waitUntil = 0
		}
	}
	if meta.Budget != nil {
		o.budget = *meta.Budget
	}
	if change.Operation == core.Clear || change.Operation == core.Create {
		o.removedAt[o.goal.ID] = time.UnixMilli(record.Time)
	}
	o.goal = change.Goal
	if change.Operation == core.Clear {
		o.goal = core.Snapshot{}
	}
}

func (o *oracle) applyRound(record *core.Record, round *core.Round) {
	isExhausted := func(used, limit core.Int) bool { return limit > 0 && used >= limit }
	writer, previous := o.writers[record.Position], o.rounds[attemptKey{goalID: round.GoalID, round: round.Round - 1}]
	for violation, found := range map[string]bool{
		"unarmed":                         writer != o.driver || o.goal.Phase != core.Active || o.goal.ID != round.GoalID,
		"past the round limit":            round.Round > o.goal.MaxGoalRounds,
		"past the token budget":           isExhausted(o.used.Tokens, o.budget.Tokens),
		"past the cost budget":            isExhausted(o.used.CostMicros, o.budget.CostMicros),
		"past the time budget":            isExhausted(o.used.ElapsedMs, o.budget.ElapsedMs),
		"past the idle limit":             isExhausted(o.idleRounds, o.budget.IdleRounds),
		"before a verdict":                o.claimed,
		"in a wait":                       record.Time < o.waitUntil,
		"before the previous round ended": previous != nil && previous.endCount == 0,
	} {
		if found {
			o.reportFailuref("seq %d: a round starts %s", record.Seq, violation)
		}
	}
	o.roundsStarted, o.offered = round.Round, false
	o.rounds[attemptKey{goalID: round.GoalID, round: round.Round}] = &roundRecord{startedBy: writer, startedAt: record.Time}
}

// applyReport counts the highest totals of each attempt.
func (o *oracle) applyReport(report *core.Report) {
	attempt := attemptKey{report.GoalID, report.Round, max(1, report.Attempt)}
	previous := o.attempts[attempt]
	updated := core.Spend{Tokens: max(previous.Tokens, report.Tokens), CostMicros: max(previous.CostMicros, report.CostMicros), ElapsedMs: max(previous.ElapsedMs, report.ElapsedMs)}
	o.attempts[attempt] = updated
	o.addSpend(report.GoalID, report.Round, core.Spend{Tokens: updated.Tokens - previous.Tokens, CostMicros: updated.CostMicros - previous.CostMicros, ElapsedMs: updated.ElapsedMs - previous.ElapsedMs})
}

func (o *oracle) addSpend(goalID string, number core.Int, delta core.Spend) {
	addTo := func(total *core.Spend) {
		total.Tokens += delta.Tokens
		total.CostMicros += delta.CostMicros
		total.ElapsedMs += delta.ElapsedMs
	}
	if goalID == o.goal.ID {
		addTo(&o.used)
	}
	if round := o.rounds[attemptKey{goalID: goalID, round: number}]; round != nil {
		addTo(&round.spent)
	}
}

func (o *oracle) applyEnd(record *core.Record, end *core.End) {
	round := o.rounds[attemptKey{goalID: end.GoalID, round: end.Round}]
	if round == nil {
		o.reportFailuref("seq %d: a round ends that never started", record.Seq)
		return
	}
	o.applyReport(&end.Report)
	round.endCount++
	if end.GoalID != o.goal.ID {
		o.coverage["round: of a cleared goal"]++
		return
	}
	if end.Total != round.spent {
		o.reportFailuref("seq %d: the round's total is %+v, and it had spent %+v", record.Seq, end.Total, round.spent)
	}
	if round.endCount > 1 {
		return
	}
	o.coverage["round: "+string(end.Outcome)]++
	if end.Wait != nil {
		o.coverage["round: waits"]++
		o.waitUntil = int64(end.Wait.Until)
	}
	switch {
	case end.Progressed == nil || end.Round <= o.idleAfter:
	case *end.Progressed:
		o.idleRounds = 0
	default:
		o.idleRounds++
		round.idleAttempt = max(1, end.Attempt)
	}
}

// getMinStoredMs returns the lower bound on the stored time of a call that ran for elapsed.
func (c *callRecord) getMinStoredMs(elapsed time.Duration) core.Int {
	store := c.run.store
	if c.interrupted && store.isKilled() {
		elapsed = min(elapsed, store.killedAt.Sub(c.startTime)) - 10*time.Second
		if !store.lastFailureTime.Before(c.startTime.Add(-time.Second)) {
			elapsed = 0 // The store was failing when the sidecar died, so the unsaved time was lost.
		}
	}
	return core.Int(max(0, elapsed).Milliseconds())
}

func (c *callRecord) getMaxStoredMs() core.Int {
	return core.Int(c.endTime.Sub(c.startTime).Milliseconds() + 1)
}

func (o *oracle) checkTurns() {
	worked := map[attemptKey]bool{}
	for _, call := range o.calls {
		if call.number == 0 {
			continue
		}
		round, stored := o.rounds[attemptKey{goalID: call.goalID, round: call.round}], o.attempts[call.attemptKey]
		if round == nil || round.startedBy != call.run.store || round.startedAt > call.startTime.UnixMilli() || worked[call.attemptKey] {
			o.reportFailuref("a turn started for %v, which was not admitted for it", call.attemptKey)
			continue
		}
		worked[call.attemptKey] = true
		// The bounds differ only if the host was killed with an unacknowledged total.
		minSpend, maxSpend := call.confirmed, call.sent
		if stored.Tokens < minSpend.Tokens || stored.Tokens > maxSpend.Tokens || stored.CostMicros < minSpend.CostMicros || stored.CostMicros > maxSpend.CostMicros {
			o.reportFailuref("%v spent from %+v to %+v, and %+v is stored", call.attemptKey, minSpend, maxSpend, stored)
		}
		elapsed := call.endTime.Sub(call.startTime)
		if removedAt, removed := o.removedAt[call.goalID]; removed && call.interrupted {
			elapsed = min(elapsed, removedAt.Sub(call.startTime)) // From then on, the time is stored only with the round's end.
		}
		if minMs := call.getMinStoredMs(elapsed); stored.ElapsedMs < minMs || stored.ElapsedMs > call.getMaxStoredMs() {
			o.reportFailuref("%v took from %d to %d ms, and %d is stored", call.attemptKey, minMs, call.getMaxStoredMs(), stored.ElapsedMs)
		}
		if round.endCount == 0 {
			o.reportFailuref("%v had a turn, and has no end", call.attemptKey)
		}
		if call.isFailed && round.idleAttempt == call.number {
			o.reportFailuref("%v failed, and was counted as idle", call.attemptKey)
		}
		if call.number == 2 {
			o.coverage["round: retried"]++
		}
		if call.interrupted {
			o.coverage["host: forwards an interrupted reply"]++
		}
	}
	for attempt, stored := range o.attempts {
		if !worked[attempt] && stored.Tokens+stored.CostMicros > 0 {
			o.reportFailuref("%v had no turn, and %+v is stored", attempt, stored)
		}
	}
	for name, round := range o.rounds {
		if round.endCount == 0 && !round.startedBy.isKilled() {
			o.reportFailuref("%v has no end record, although its sidecar was not killed", name)
		}
	}
}

func (o *oracle) checkVerdicts() {
	minMs, maxMs := map[string]core.Int{}, map[string]core.Int{}
	for _, call := range o.calls {
		if call.number != 0 {
			continue
		}
		minMs[call.goalID] += call.getMinStoredMs(call.timeUntilStop)
		maxMs[call.goalID] += call.getMaxStoredMs()
		// A host forwards only its latest reply, so an abandoned verdict is lost with the sidecar.
		abandoned := call.endTime.Sub(call.startTime).Milliseconds() > int64(*call.run.params.VerifyTimeoutMs)
		if abandoned && call.run.store.isKilled() && !call.interrupted {
			call.charges[0].confirmed = false
		}
	}
	for goalID := range maxMs {
		if stored := o.verdictMs[goalID]; stored < minMs[goalID] || stored > maxMs[goalID] {
			o.reportFailuref("the verdicts on %s took from %d to %d ms, and %d is stored", goalID, minMs[goalID], maxMs[goalID], stored)
		}
	}
}

func (o *oracle) checkCharges() {
	for _, charge := range o.charges {
		stored := o.storedCharges[charge.cost]
		delete(o.storedCharges, charge.cost)
		if !charge.confirmed {
			o.coverage["charge: in doubt, because its sender or its sidecar died"]++
			if len(stored) == 0 {
				continue
			}
		} else {
			o.coverage["charge: stored once"]++
		}
		if len(stored) != 1 || stored[0].Spend().Tokens != charge.tokens || charge.goalID != "" && stored[0].GoalID != charge.goalID {
			o.reportFailuref("the charge %+v is stored %d times, or with incorrect values", charge, len(stored))
		}
	}
	if len(o.storedCharges) > 0 {
		o.reportFailuref("stored charges were never sent: %v", o.storedCharges)
	}
}

// checkViews compares the goal that a new process replays with the oracle's sums, and with each live sidecar's cached view.
func (o *oracle) checkViews(replayed *schema.GoalView) {
	if replayed != nil {
		usage := replayed.Usage
		if (core.Spend{Tokens: usage.Tokens, CostMicros: usage.CostMicros, ElapsedMs: usage.ElapsedMs}) != o.used || usage.IdleRounds != o.idleRounds {
			o.reportFailuref("the goal's usage is %+v, and its log adds up to %+v with %d idle rounds", usage, o.used, o.idleRounds)
		}
	}
	for _, sidecar := range o.sidecars {
		if sidecar.store.isKilled() {
			continue
		}
		if live := testkit.Must(sidecar.getGoal()); !reflect.DeepEqual(live, replayed) {
			o.reportFailuref("live %+v, replayed %+v", live, replayed)
		}
	}
}
