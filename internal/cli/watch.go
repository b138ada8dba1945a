package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// changeQueue is the methods.Peer of the watch command. It queues changes, so that slow output puts no backpressure on the service.
type changeQueue struct {
	changes chan schema.GoalChanged
	drop    context.CancelCauseFunc
	// overflowed is set once the queue has been full. No later change is queued, or the output would have a gap.
	overflowed bool
}

func (*changeQueue) QueueResponse(*methods.Call) {}
func (*changeQueue) ScheduleFlush()              {}
func (q *changeQueue) Drop(reason error)         { q.drop(reason) }

func (q *changeQueue) Notify(_ string, params any, _ int) {
	var change schema.GoalChanged
	switch p := params.(type) {
	case *schema.GoalChanged:
		change = *p
	case *schema.GoalStatus:
		change.GoalStatus = *p
	}
	if len(q.changes) == cap(q.changes) {
		q.overflowed = true
	}
	if q.overflowed {
		q.drop(fmt.Errorf("the output is too slow: the queue of %d changes overflowed", cap(q.changes)))
		return
	}
	q.changes <- change
}

func (a *app) newWatchCommand() *cobra.Command {
	return a.newSessionCommand("watch [SESSION]", "Follow changes as they happen, or see a live board of every goal", 0, 1, func(_ *cobra.Command, args []string) error {
		signalCtx := newSignalContext()
		waited, err := a.waitForDatabase(signalCtx)
		switch {
		case err != nil || signalCtx.Err() != nil:
			return err
		case len(args) == 0 && !a.json && render.CanShowBoard(os.Stdout):
			return a.runBoard(signalCtx)
		default:
			return a.watchChanges(signalCtx, getOptionalSession(args), waited)
		}
	})
}

// waitForDatabase blocks until the database exists or ctx is cancelled, and reports whether it had to wait.
func (a *app) waitForDatabase(ctx context.Context) (waited bool, err error) {
	// A database that another process is creating can briefly be locked, or have no tables.
	const creationTimeout = 2 * time.Second
	deadline := time.Now().Add(creationTimeout)
	for {
		err := a.withStore(store.ReadOnly, backend.Probe)
		_, isMissing := errors.AsType[store.NotCreatedError](err)
		code := core.CodeOf(err)
		switch {
		case isMissing:
			if !waited {
				printNotice("The database does not exist yet. Waiting for it; Ctrl-C stops.")
			}
			waited, deadline = true, time.Now().Add(creationTimeout)
		case code == core.StoreBusy && waited:
		case code != core.StoreBusy && code != core.StoreFailed || time.Now().After(deadline):
			return waited, err
		}
		select {
		case <-ctx.Done():
			return waited, nil
		case <-time.After(250 * time.Millisecond):
		}
	}
}

// watchChanges prints the changes of one session, or of all if session is "", until signalCtx is cancelled.
// isNew is true if the database was created while the command waited.
func (a *app) watchChanges(signalCtx context.Context, session string, isNew bool) error {
	const queueSize = 16384
	dropped, drop := context.WithCancelCause(context.Background())
	defer drop(nil)
	peer := &changeQueue{changes: make(chan schema.GoalChanged, queueSize), drop: drop}
	return a.withConn(store.ReadOnly, peer, func(conn *methods.Conn) error {
		if err := a.startWatch(conn, session); err != nil {
			return err
		}
		// The change that created the database was committed before the subscription started.
		if isNew && session == "" {
			if err := a.printGoals(conn); err != nil {
				return err
			}
		}
		printer := changePrinter{conn: conn, out: render.New(os.Stdout), json: a.json, showSession: session == ""}
		for {
			select {
			case change := <-peer.changes:
				if err := printer.printChange(&change); err != nil {
					return err
				}
			case <-signalCtx.Done():
				return nil
			case <-dropped.Done():
				return context.Cause(dropped)
			}
		}
	})
}

// startWatch subscribes to changes. For a single session, it also prints the current goal.
func (a *app) startWatch(conn *methods.Conn, session string) error {
	var params schema.WatchParams
	if session != "" {
		params.Session = &session
	}
	current, err := methods.Invoke(conn, methods.Watch, &params)
	if err != nil {
		return err
	}
	if session != "" {
		err = a.printStatus(schema.GoalStatus{Session: session, Current: schema.Current{Goal: *current.Goal, Seq: *current.Seq}})
	}
	if render.IsTerminal(os.Stderr) {
		printNotice("Watching for changes. Ctrl-C stops.")
	}
	return err
}

// printGoals prints the current goal of every session.
func (a *app) printGoals(conn *methods.Conn) error {
	for page, err := range methods.IterateListPages(conn, schema.ListParams{}) {
		if err != nil {
			return err
		}
		for _, entry := range page.Sessions {
			if err := a.printStatus(entry.GoalStatus); err != nil {
				return err
			}
		}
	}
	return nil
}

func (a *app) printStatus(status schema.GoalStatus) error {
	hideActivation(status.Goal)
	return a.printResult(status, func(out *render.Screen) { out.WriteGoal(status.Session, status.Goal) })
}

type changePrinter struct {
	conn *methods.Conn
	out  *render.Screen
	json bool
	// showSession is set if each line must include the session name.
	showSession bool
}

func (p *changePrinter) printChange(change *schema.GoalChanged) error {
	hideActivation(change.Goal)
	switch {
	case !p.json:
		return p.printAsText(change)
	case change.Operation == "":
		return printJSON(change.GoalStatus)
	default:
		return printJSON(change)
	}
}

func (p *changePrinter) printAsText(change *schema.GoalChanged) error {
	timeline := render.NewTimeline(p.out)
	event, err := readEventAt(p.conn, timeline, change.Session, change.Seq)
	if core.CodeOf(err) == core.LogCorrupt {
		return nil // One corrupt session must not end the watch of the others.
	}
	if err != nil || event == nil {
		return err
	}
	session := ""
	if p.showSession {
		session = change.Session
	}
	// A change event whose notification has no operation was copied by a fork or an import.
	if change.Operation == "" && event.Type == core.ChangeEvent {
		timeline.WriteLiveCopy(change.Seq, session, time.Now())
	} else {
		timeline.WriteLive(event, session, time.Now())
	}
	return p.out.Flush()
}
