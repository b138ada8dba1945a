package runner

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/notify"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// NotifyOutcome sends the notification, if any, for work that stopped with goal and failure. Either may be nil.
func (r *Run) NotifyOutcome(goal *schema.GoalView, failure error) {
	message := ""
	if failure != nil {
		message = failure.Error()
	}
	r.Notifier.Send(notify.NewOutcomeEvent(r.Session, goal, message), r.Observer.OnNotice)
}

// addWaitNotifications returns a driver.Options.OnState that calls onState, and sends one notification for each long wait.
func (r *Run) addWaitNotifications(onState func(schema.DriverReport)) func(schema.DriverReport) {
	if r.Notifier == nil {
		return onState
	}
	minWaitMs := core.Int(notify.MinWait.Milliseconds())
	var notifiedUntil core.Int
	return func(report schema.DriverReport) {
		onState(report)
		// The driver can report one wait several times, with end times that differ by rounding.
		const toleranceMs = 1000
		isRepeated := max(report.Until-notifiedUntil, notifiedUntil-report.Until) < toleranceMs
		if isRepeated || report.Until-report.Since+toleranceMs < minWaitMs {
			return
		}
		notifiedUntil = report.Until
		goal, _ := r.readGoalView() // The notification is useful without the goal's details.
		r.Notifier.Send(notify.NewWaitEvent(r.Session, goal, report), r.Observer.OnNotice)
	}
}

func (r *Run) readGoalView() (*schema.GoalView, error) {
	conn := r.Conn.ConnectSibling(nil)
	defer conn.Close()
	current, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: r.Session}})
	if err != nil {
		return nil, err
	}
	return current.Goal, nil
}
