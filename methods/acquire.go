package methods

import (
	"cmp"
	"fmt"
	"os"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// An acquire checks the lease, creates or resumes the goal, and writes the lease, in one transaction.
//
// On SQLite the transaction excludes other writers. On PostgreSQL it is optimistic, and the lease is no
// precondition of the commit. But every acquire appends an event, and reads the lease after the session's
// log. So either it sees a rival's lease, or its event conflicts with the rival's and it runs again.

// Acquirer describes a process that asks to become a goal's driver.
type Acquirer struct {
	// Host and PID identify the process in the lease. The defaults are this process's.
	Host string
	PID  core.Int
	// TakeOver admits the acquirer even if a live driver holds the goal.
	TakeOver bool
	// Directory is the absolute path at which the acquirer works on the goal, or "" if it has none.
	Directory string
	// ChangeDirectory allows a Directory that differs from the goal's, and replaces the goal's.
	ChangeDirectory bool
	// Provider identifies the acquirer's agent. A wait for the reset of a different provider ends.
	Provider string
}

// HeldError rejects an acquire because a live driver holds the goal.
type HeldError struct{ Driver *schema.DriverStatus }

func (e *HeldError) Error() string {
	return fmt.Sprintf("process %d on %s is driving this goal, and is in round %d", e.Driver.PID, core.Excerpt(e.Driver.Host), e.Driver.Round)
}

// Unwrap gives the error the code AlreadyRunning.
func (e *HeldError) Unwrap() error { return core.Errorf(core.AlreadyRunning, "%s", e.Error()) }

// DirectoryError rejects an acquire from a directory other than the goal's.
type DirectoryError struct{ GoalDirectory, Requested string }

func (e *DirectoryError) Error() string {
	return fmt.Sprintf("the goal's directory is %q, not %q", e.GoalDirectory, e.Requested)
}

// Unwrap gives the error the code InvalidTransition.
func (e *DirectoryError) Unwrap() error { return core.Errorf(core.InvalidTransition, "%s", e.Error()) }

// AcquirePlan holds the changes that an acquire makes before its connection becomes the driver.
type AcquirePlan struct {
	// Objective is required if the session has no unfinished goal. Otherwise, if set, it replaces the goal's.
	Objective core.Input[string]
	// Limits are the limits of a new goal, or those to change before the resume.
	Limits schema.GoalLimits
}

// AcquireParams are the params of Conn.Acquire.
type AcquireParams struct {
	Acquirer
	Session string
	Actor   core.Actor
	Note    string
	// Plan receives the session's current goal, or nil, and returns the changes to make or an error that rejects the acquire.
	// It runs inside the transaction, possibly several times, so it must not block or call the service.
	Plan func(goal *schema.GoalView) (AcquirePlan, error)
}

// Acquire creates or resumes a session's goal, and makes c its driver and the holder of its lease.
// Of several concurrent acquires without TakeOver, exactly one succeeds. A rejected acquire stores nothing.
func (c *Conn) Acquire(params *AcquireParams) (*schema.GoalResult, error) {
	call := PendingCall[schema.GoalResult]{engine.Call{Access: engine.Writes}}
	call.Run = func(r *engine.Request) (any, error) { return request{r, c.service}.handleAcquire(params) }
	return runAsAcquirer(c, &params.Acquirer, &call)
}

// InvokeAsAcquirer is Invoke for a method that may create or resume a goal, such as Command or Tell.
// If the call makes c the driver, it does so as an acquire.
func InvokeAsAcquirer[P schema.Params, R any](c *Conn, acquirer *Acquirer, method Method[P, R], params P) (*R, error) {
	return runAsAcquirer(c, acquirer, NewCall(c, method, params))
}

func runAsAcquirer[R any](c *Conn, acquirer *Acquirer, call *PendingCall[R]) (*R, error) {
	call.Value = acquirer
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}

// getAcquirer returns the caller's Acquirer, or nil if the call is not an acquire.
func (r request) getAcquirer() *Acquirer {
	acquirer, _ := r.GetValue().(*Acquirer)
	return acquirer
}

func (r request) handleAcquire(p *AcquireParams) (*schema.GoalResult, error) {
	if err := core.CheckSession("session", p.Session); err != nil {
		return nil, err
	}
	w, err := r.newWriter(&schema.Write{Target: schema.Target{Session: p.Session}}, cmp.Or(p.Actor, core.Host), p.Note)
	if err != nil {
		return nil, err
	}
	view := w.buildGoalResult().Goal
	if view != nil {
		view.Directory = w.state.Goal().GetDirectory()
	}
	plan, err := p.Plan(view)
	if err != nil {
		return nil, err
	}
	mutation := &core.Mutation{Operation: core.Create, Objective: plan.Objective}
	plan.Limits.Limit(mutation)
	if goal := w.state.Goal(); goal == nil || goal.Phase == core.Complete {
		_, err = w.applyMutation(mutation)
	} else {
		mutation.Operation, mutation.Ref = core.Edit, goal.Ref()
		err = w.editAndResume(mutation, nil)
	}
	return new(w.buildGoalResult()), err
}

// editAndResume applies both edit and a resume, or neither. An edit that sets nothing is skipped.
func (w *writer) editAndResume(edit *core.Mutation, drive *bool) error {
	resume := &core.Mutation{Operation: core.Resume, Ref: edit.Ref, Drive: drive}
	if edit.HasEdits() {
		if err := w.state.CheckResumeAfter(edit); err != nil {
			return w.wrapConflict(err)
		}
		if err := w.checkAcquire(resume); err != nil {
			return err
		}
		if _, err := w.newIntermediateWriter().applyMutation(edit); err != nil {
			return err
		}
		resume.Ref = w.state.Goal().Ref()
		if w.IsArmed(w.session, w.state) {
			return nil
		}
	}
	_, err := w.applyMutation(resume)
	return err
}

// isAcquire reports whether m makes the caller the driver on behalf of an Acquirer.
func (w *writer) isAcquire(m *core.Mutation) bool {
	return w.getAcquirer() != nil && (m.Operation == core.Create || m.Operation == core.Resume) && core.ShouldDrive(m.Drive)
}

// checkAcquire returns HeldError or DirectoryError if m is an acquire that must be rejected.
func (w *writer) checkAcquire(m *core.Mutation) error {
	goal, acquirer := w.state.Goal(), w.getAcquirer()
	if !w.isAcquire(m) {
		return nil
	}
	if m.Operation == core.Create {
		return acquirer.CheckDirectory(m.Directory)
	}
	if !acquirer.TakeOver {
		holder, err := w.findHolder()
		if err != nil {
			return err
		}
		if holder != nil && holder.Connection != w.ConnectionID() {
			return &HeldError{holder.buildStatus(w.state)}
		}
	}
	return acquirer.CheckDirectory(goal.GetDirectory())
}

// findHolder returns the lease of the goal's live driver, or nil.
func (w *writer) findHolder() (*driverLease, error) {
	leases, err := w.loadDriverLeases(w.session)
	if lease := leases[w.session]; lease != nil && lease.buildStatus(w.state).Holds {
		return lease, err
	}
	return nil, err
}

// CheckDirectory returns a DirectoryError if a may not work on a goal whose directory is goalDirectory.
func (a *Acquirer) CheckDirectory(goalDirectory string) error {
	if a.Directory == "" || goalDirectory == "" || a.ChangeDirectory || isSameDirectory(goalDirectory, a.Directory) {
		return nil
	}
	return &DirectoryError{GoalDirectory: goalDirectory, Requested: a.Directory}
}

// selectDirectory returns the directory to store. It retains the path of an unchanged directory, because agents find their conversations by path.
func (a *Acquirer) selectDirectory(goalDirectory string) string {
	if a.Directory == "" || isSameDirectory(goalDirectory, a.Directory) {
		return goalDirectory
	}
	return sanitizePath(a.Directory)
}

// isSameDirectory also compares file identity, which covers symbolic links, bind mounts and case-insensitive file systems.
func isSameDirectory(stored, requested string) bool {
	if stored == sanitizePath(requested) {
		return true
	}
	storedInfo, storedErr := os.Stat(stored)
	requestedInfo, requestedErr := os.Stat(requested)
	return storedErr == nil && requestedErr == nil && os.SameFile(storedInfo, requestedInfo)
}

func sanitizePath(path string) string { return strings.ToValidUTF8(path, "\ufffd") }

// setRunSettings sets the directory and the retention of the wait on event, which was proposed for m.
func (w *writer) setRunSettings(m *core.Mutation, event *core.Event) (err error) {
	if w.isAcquire(m) {
		goalDirectory := m.Directory
		if m.Operation == core.Resume {
			goalDirectory = w.state.Goal().GetDirectory()
		}
		event.Meta.Directory = w.getAcquirer().selectDirectory(goalDirectory)
	}
	event.Meta.KeepWait, err = w.shouldKeepWait(m)
	return err
}

// shouldKeepWait reports whether the goal's wait continues after m. Stopping and restarting a goal, or moving it
// to another driver, does not end a wait. A resume of a goal that is already running can mean nothing else, so it does.
func (w *writer) shouldKeepWait(m *core.Mutation) (bool, error) {
	goal := w.state.Goal()
	switch {
	case goal == nil || !goal.IsWaiting(w.Now()):
		return false, nil
	case m.Operation != core.Resume:
		return m.Operation == core.Pause || m.Operation == core.Block, nil
	case w.isAcquire(m):
		return goal.Wait.Provider == "" || goal.Wait.Provider == w.getAcquirer().Provider, nil
	case core.ShouldDrive(m.Drive):
		return goal.Wait.Provider == "", nil
	case goal.Phase != core.Active:
		return true, nil
	}
	holder, err := w.findHolder()
	return holder == nil, err
}

// writeAcquiredLease stores the acquirer's first heartbeat.
func (w *writer) writeAcquiredLease() error {
	acquirer := w.getAcquirer()
	report := schema.DriverReport{State: schema.Idle, Reason: "starting", Since: w.Now()}
	report.Host, report.PID = IdentifyDriver(acquirer.Host, acquirer.PID)
	return w.writeLease(w.session, w.state, &report)
}

// IdentifyDriver returns host and pid, with this process's as their defaults.
func IdentifyDriver(host string, pid core.Int) (string, core.Int) {
	if host == "" {
		hostname, _ := os.Hostname() // Without a hostname, the lease lasts until its TTL if the process is killed.
		host = core.TruncateMiddle(hostname, core.MaxNameBytes)
	}
	return host, cmp.Or(pid, core.Int(os.Getpid()))
}
