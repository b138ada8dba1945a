package scenario

import (
	"errors"
	"fmt"
	"maps"
	"strings"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// session is the name of every scenario's session.
const session = "scenario"

// commandExecutor executes a command and returns its response.
type commandExecutor interface {
	executeCommand(command string, arguments object) (any, error)
}

// host is a harness that the interpreter controls. internal/driver/testdata/hosts/README.md lists its commands and events.
type host interface {
	commandExecutor
	getEvents() <-chan event
	// killProcesses abruptly terminates the harness, its sidecar or both.
	killProcesses(harness, sidecar bool)
	getPID() int
}

// event is something that a host reports, such as a callback or a stop signal.
type event struct {
	name  string
	value any
}

// environment holds what differs between the two clocks.
type environment struct {
	clock     Clock
	startHost func(db string) host
	// waitForIdle returns once all goroutines are blocked. It does nothing on the real clock.
	waitForIdle func()
	// eventTimeout limits the wait for a host's event, and storeTimeout the wait for a change to appear in the store.
	eventTimeout, storeTimeout time.Duration
}

// hostState is a host with the interpreter's state for it.
type hostState struct {
	host
	// peeked holds the events that have been read but not yet consumed by a step.
	peeked []event
	// roundGoal is the goal that the latest turn received, whose id and revision a model would pass to tools.
	roundGoal any
}

// interpreter runs one scenario.
type interpreter struct {
	environment
	db         string
	store      *observer
	hosts      map[string]*hostState
	timerStart time.Time
}

func runScenario(t *testing.T, scenario *Scenario, env environment) {
	db := testkit.NewDB(t)
	p := &interpreter{environment: env, db: db, store: newObserver(t, db), hosts: map[string]*hostState{}}
	defer p.store.unlockStore()
	for _, step := range scenario.steps {
		if err := p.runStep(parseStatement(step.text, p.clock)); err != nil {
			t.Fatalf("line %d: %.200s\n%v", step.line, step.text, err)
		}
	}
	for name, a := range p.hosts {
		if err := p.expectNoEvents(a); err != nil {
			t.Errorf("at the end, host %s: %v", name, err)
		}
	}
}

func (in *interpreter) runStep(s statement) error {
	if clockTag, hasClockTag := strings.CutSuffix(s.keywords[0], ":"); hasClockTag {
		if clockTag != string(Simulated) && clockTag != string(Real) {
			return fmt.Errorf("unknown clock %q", clockTag)
		}
		if Clock(clockTag) != in.clock {
			return nil
		}
		s.keywords = s.keywords[1:]
	}
	in.waitForIdle()
	switch first := s.keywords[0]; first {
	case "sleep":
		time.Sleep(testkit.Must(time.ParseDuration(s.keywords[1])))
	case "start-timer":
		in.timerStart = time.Now()
	case "elapsed":
		return checkClauses(object{"time": float64(time.Since(in.timerStart).Milliseconds())}, s.clauses, in.clock)
	case "lock":
		return in.store.lockStore()
	case "unlock":
		in.store.unlockStore()
	case "goal", "driver", "round", "stored", "log":
		return in.retryUntilSuccess(func() error { return checkClauses(in.readSubject(s.keywords), s.clauses, in.clock) })
	case "user":
		return in.runCommand(in.store, nil, s.keywords[1], s)
	default:
		if len(first) != 1 || len(s.keywords) < 2 {
			return fmt.Errorf("unknown step %q", first)
		}
		return in.runHostStep(first, s)
	}
	return nil
}

// readSubject returns the stored state that a step asserts on. For the driver, it adds hostLabel and duration.
func (in *interpreter) readSubject(keywords []string) any {
	value := in.store.readSubject(keywords)
	if driver, ok := value.(object); ok && keywords[0] == "driver" {
		for name, a := range in.hosts {
			if driver["pid"] == float64(a.getPID()) {
				driver["hostLabel"] = name
			}
		}
		if until, ok := driver["until"].(float64); ok {
			driver["duration"] = until - driver["since"].(float64)
		}
	}
	return value
}

func (in *interpreter) retryUntilSuccess(check func() error) error {
	deadline := time.Now().Add(in.storeTimeout)
	for delay := 5 * time.Millisecond; ; delay = min(2*delay, 200*time.Millisecond) {
		err := check()
		if err == nil || time.Now().After(deadline) {
			return err
		}
		time.Sleep(delay)
		in.waitForIdle()
	}
}

func (in *interpreter) runHostStep(name string, s statement) error {
	if s.keywords[1] == "receives-first" {
		return in.labelFirstReceiver(name, s)
	}
	if in.hosts[name] == nil {
		in.hosts[name] = &hostState{host: in.startHost(in.db)}
	}
	a := in.hosts[name]
	switch verb := s.keywords[1]; verb {
	case "receives":
		return in.expectEvent(a, s.keywords[2], s.clauses)
	case "receives-unordered":
		if in.peekEvent(a, 0).name != s.keywords[2] && in.peekEvent(a, 1).name == s.keywords[2] {
			a.peeked[0], a.peeked[1] = a.peeked[1], a.peeked[0]
		}
		return in.expectEvent(a, s.keywords[2], s.clauses)
	case "no-events":
		return in.expectNoEvents(a)
	case "each-turn":
		return in.replyToEachTurn(a, s.keywords[2], s)
	case "kill-harness", "kill-both":
		a.killProcesses(true, verb == "kill-both")
		delete(in.hosts, name)
	case "kill-sidecar":
		a.killProcesses(false, true)
	default:
		return in.runCommand(a, a.roundGoal, verb, s)
	}
	return nil
}

// labelFirstReceiver assigns name to the first host that receives an event. It is for a race that any host may win.
func (in *interpreter) labelFirstReceiver(name string, s statement) error {
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(10 * time.Millisecond) {
		for oldName, a := range in.hosts {
			if len(a.getEvents()) > 0 {
				delete(in.hosts, oldName)
				in.hosts[name] = a
				return in.expectEvent(a, s.keywords[2], s.clauses)
			}
		}
	}
	return errors.New("no host received an event within 1 minute")
}

// peekEvent returns the host's queued event at index, without consuming it.
func (in *interpreter) peekEvent(a *hostState, index int) event {
	for len(a.peeked) <= index {
		select {
		case next := <-a.getEvents():
			a.peeked = append(a.peeked, next)
		case <-time.After(in.eventTimeout):
			a.peeked = append(a.peeked, event{name: "nothing"})
		}
	}
	return a.peeked[index]
}

// expectEvent consumes the host's next event. No event is skipped, so a signal or turn that the scenario omits is a failure.
func (in *interpreter) expectEvent(a *hostState, name string, clauses []clause) error {
	next := in.peekEvent(a, 0)
	a.peeked = a.peeked[1:]
	if next.name != name {
		return fmt.Errorf("the host received %s %.1500s", next.name, encodeJSON(next.value))
	}
	if name == "turn" {
		a.roundGoal = getPath(next.value, "goal")
	}
	return checkClauses(next.value, clauses, in.clock)
}

func (in *interpreter) expectNoEvents(a *hostState) error {
	in.waitForIdle()
	if len(a.peeked) == 0 && len(a.getEvents()) == 0 {
		return nil
	}
	return in.expectEvent(a, "nothing", nil)
}

// replyToEachTurn responds to every turn with the same command, until the host receives another kind of event.
func (in *interpreter) replyToEachTurn(a *hostState, command string, s statement) error {
	const maxTurns = 100
	for range maxTurns {
		if in.peekEvent(a, 0).name != "turn" {
			return nil
		}
		if err := errors.Join(in.expectEvent(a, "turn", nil), in.runCommand(a, a.roundGoal, command, s)); err != nil {
			return err
		}
	}
	return fmt.Errorf("the host received %d turns and no other event", maxTurns)
}

// runCommand sends a command and checks the response. Unless the step has an arrow, the command must succeed.
func (in *interpreter) runCommand(executor commandExecutor, roundGoal any, verb string, s statement) error {
	response, err := executor.executeCommand(in.expandCommand(verb, buildArguments(s.clauses), roundGoal))
	if err != nil {
		return err
	}
	if s.responseClauses == nil && (getPath(response, "rejected") != nil || getPath(response, "isError") == true) {
		return fmt.Errorf("the command was rejected: %s", encodeJSON(response))
	}
	return checkClauses(response, s.responseClauses, in.clock)
}

// expandCommand fills in the ids and revisions that the scenario text omits.
func (in *interpreter) expandCommand(verb string, args object, roundGoal any) (string, object) {
	switch core.Operation(verb) {
	case core.Create:
		params := object{"session": session, "operation": verb, "objective": "Ship it"}
		maps.Copy(params, args)
		return "mutate", params
	case core.Edit, core.Pause, core.Resume, core.Finish, core.Block, core.Clear:
		goal := in.store.getGoal()
		args["session"], args["operation"] = session, verb
		args["ref"] = object{"id": getPath(goal, "id"), "revision": getPath(goal, "revision")}
		return "mutate", args
	}
	switch verb {
	case "tool":
		return verb, buildToolCall(args, roundGoal)
	case "human-tool":
		return verb, buildToolCall(args, in.store.getGoal())
	}
	return verb, args
}

// buildToolCall separates the model's arguments from the host's settings.
func buildToolCall(args object, goal any) object {
	call := object{"name": "update_goal", "arguments": args}
	for _, key := range []string{"name", "limits", "drive"} {
		if value, ok := args[key]; ok {
			call[key] = value
			delete(args, key)
		}
	}
	if args["action"] != nil {
		args["goal_id"], args["revision"] = getPath(goal, "id"), getPath(goal, "revision")
	}
	return call
}
