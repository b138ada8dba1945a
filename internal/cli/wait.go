package cli

import (
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	// waitPollInterval is the polling interval. A watch is insufficient, because a driver that crashes sends no notification.
	waitPollInterval = 250 * time.Millisecond
	// defaultWaitTimeout is the default of --patience. It allows a manual loop a long turn without writes.
	defaultWaitTimeout = 10 * time.Minute
	// driverGracePeriod is the time allowed for a driver to appear after the wait starts or the previous driver disappears.
	driverGracePeriod = 15 * time.Second
)

// waitResult is the output of the wait subcommand.
type waitResult struct {
	Session string `json:"session"`
	// Reason is the goal's phase, or one of cleared, damaged, no-goal and no-driver.
	Reason  string           `json:"reason"`
	Message string           `json:"message"`
	Goal    *schema.GoalView `json:"goal"`
}

// waiter polls one session until its goal is complete or needs user attention.
type waiter struct {
	app       *app
	session   string
	timeout   time.Duration
	startTime time.Time
	// lastRead is the time of the last successful read, and lastDriverSeen the last time that a driver held the goal.
	lastRead, lastDriverSeen time.Time
}

func (a *app) newWaitCommand() *cobra.Command {
	w := &waiter{app: a, timeout: defaultWaitTimeout}
	command := a.newSessionCommand("wait [SESSION]", "Exit when the goal is complete (0) or needs attention (1)", 0, 1, func(_ *cobra.Command, args []string) error {
		w.session = getOptionalSession(args)
		result, err := w.waitWithRetry()
		if err != nil {
			return err
		}
		err = a.printResult(result, func(out *render.Screen) { out.WriteSingleLine(result.Session + ": " + result.Message) })
		if err == nil && result.Reason != string(core.Complete) {
			return errReported
		}
		return err
	})
	command.Flags().Func("patience", "the timeout: exit if the goal has no driver and no write for this `time` (default 10m)", func(value string) error {
		ms, err := quantity.Parse(core.Milliseconds, value)
		w.timeout = core.Duration(ms)
		return err
	})
	return a.withSuggestions(command)
}

// waitWithRetry polls until there is a result. It retries transient errors, such as a missing or unavailable database, until w.timeout.
func (w *waiter) waitWithRetry() (*waitResult, error) {
	w.startTime = time.Now()
	w.lastRead = w.startTime
	for noticePrinted := false; ; noticePrinted = true {
		result, err := w.pollUntilDone()
		code := core.CodeOf(err)
		if code == core.LogCorrupt {
			return &waitResult{w.session, "damaged", err.Error(), nil}, nil
		}
		isTransient := code == core.StoreFailed || code == core.StoreBusy || errors.Is(err, errNoSession)
		if !isTransient || time.Since(w.lastRead) >= w.timeout {
			return result, err
		}
		if !noticePrinted {
			printNotice("goal-sidecar: no goal can be read yet; trying for %s", format.Duration(w.timeout))
		}
		time.Sleep(waitPollInterval)
	}
}

func (w *waiter) pollUntilDone() (result *waitResult, err error) {
	if w.session == "" {
		w.session, err = w.app.findOnlySession()
		if err != nil {
			return nil, err
		}
	}
	err = w.app.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error {
		for {
			result, err = w.checkGoal(conn)
			if result != nil || err != nil {
				return err
			}
			w.lastRead = time.Now()
			time.Sleep(waitPollInterval)
		}
	})
	return result, err
}

// checkGoal checks the goal once, and returns a nil result if the wait should continue.
func (w *waiter) checkGoal(conn *methods.Conn) (*waitResult, error) {
	current, err := getGoal(conn, w.session)
	if err != nil {
		return nil, err
	}
	goal := current.Goal
	switch {
	case current.Seq == 0 && time.Since(w.startTime) < w.timeout:
		return nil, nil
	case current.Seq == 0:
		return &waitResult{w.session, "no-goal", "no goal was created", nil}, nil
	case goal == nil:
		return &waitResult{w.session, "cleared", "cleared", nil}, nil
	case goal.Phase == core.Complete:
		return w.checkCompleteGoal(conn, current)
	case goal.Phase != core.Active:
		return &waitResult{w.session, string(goal.Phase), format.DescribeActivity(goal, nil, time.Now()), goal}, nil
	}
	return w.checkActiveGoal(conn, current)
}

// checkCompleteGoal waits for the turn that completed the goal to end, so that the result has the final spend.
func (w *waiter) checkCompleteGoal(conn *methods.Conn, current *schema.GoalResult) (*waitResult, error) {
	driver, err := getLiveDriver(conn, w.session)
	if err != nil || driver != nil && driver.State == schema.Working {
		return nil, err
	}
	// The turn may have ended between the two reads.
	latest, err := getGoal(conn, w.session)
	if err != nil {
		return nil, err
	}
	goal := current.Goal
	if latest.Goal != nil && latest.Goal.Ref() == goal.Ref() {
		goal = latest.Goal
	}
	return &waitResult{w.session, string(goal.Phase), "complete after " + format.CountWithNoun(goal.RoundsStarted, "round"), goal}, nil
}

func (w *waiter) checkActiveGoal(conn *methods.Conn, current *schema.GoalResult) (*waitResult, error) {
	driver, err := getLiveDriver(conn, w.session)
	if err != nil {
		return nil, err
	}
	if driver != nil && driver.Holds {
		w.lastDriverSeen = time.Now()
		return nil, nil
	}
	page, err := methods.Invoke(conn, methods.History, &schema.HistoryParams{Target: schema.Target{Session: w.session}, After: core.Int(current.Seq - 1)})
	if err != nil || len(page.Events) != 1 {
		return nil, err // With more events, the goal has changed since it was read.
	}
	goal, idleSince := current.Goal, time.UnixMilli(page.Events[0].Time)
	grace := min(driverGracePeriod, w.timeout)
	// A write over a second after the driver was last seen is from another writer, so the full timeout applies.
	if !w.lastDriverSeen.IsZero() && idleSince.Before(w.lastDriverSeen.Add(time.Second)) {
		if time.Since(w.lastDriverSeen) < grace {
			return nil, nil
		}
		return &waitResult{w.session, "no-driver", "no one driving: its loop has gone", goal}, nil
	}
	if goal.Wait != nil && int64(goal.Wait.Until) > idleSince.UnixMilli() {
		idleSince = time.UnixMilli(int64(goal.Wait.Until)) // A manual loop writes nothing while it waits.
	}
	if time.Since(w.startTime) < grace || time.Since(idleSince) < w.timeout {
		return nil, nil
	}
	message := fmt.Sprintf("no one driving: nothing has happened for %s", format.Duration(time.Since(idleSince)))
	return &waitResult{w.session, "no-driver", message, goal}, nil
}
