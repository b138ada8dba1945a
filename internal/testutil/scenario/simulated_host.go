package scenario

import (
	"context"
	"crypto/rand"
	"fmt"
	"maps"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/goccy/go-json/jsontext"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// RunSimulated runs a scenario against driver.Run, on a clock that advances whenever all goroutines are blocked.
func RunSimulated(t *testing.T, scenario *Scenario) {
	synctest.Test(t, func(t *testing.T) {
		hosts := 0
		startHost := func(db string) host {
			hosts++
			return newSimulatedHost(t, db, hosts)
		}
		runScenario(t, scenario, environment{
			clock: Simulated, startHost: startHost, waitForIdle: synctest.Wait,
			eventTimeout: 7 * time.Hour, storeTimeout: 100 * time.Millisecond,
		})
	})
}

// simulatedHost simulates a harness, its client and its sidecar. It is the driver.Worker of its runs.
type simulatedHost struct {
	id     int
	store  *remoteStore
	conn   *methods.Conn
	events chan event
	// dead is closed when the harness is killed.
	dead   chan struct{}
	cancel context.CancelCauseFunc
	runs   sync.WaitGroup

	mu sync.Mutex
	// pendingReplies holds a reply channel for each callback that has not returned, oldest first.
	pendingReplies []chan object
	turn           *schema.TurnRequest
	// reported is the turn's latest report, and unconfirmed holds its failed charges. A client includes both in its reply.
	reported    object
	unconfirmed []object
}

func newSimulatedHost(t *testing.T, db string, id int) *simulatedHost {
	h := &simulatedHost{id: id, store: openStore(db), events: make(chan event, 100), dead: make(chan struct{}), cancel: func(error) {}}
	service := methods.New(h.store, methods.Options{})
	h.conn = service.Connect(nil)
	t.Cleanup(func() {
		h.killProcesses(true, false)
		h.runs.Wait()
		testkit.RequireNoError(t, service.Close())
	})
	return h
}

func (h *simulatedHost) getEvents() <-chan event { return h.events }

func (h *simulatedHost) getPID() int { return h.id }

func (h *simulatedHost) killProcesses(harness, sidecar bool) {
	if !harness {
		panic("only a real client can outlive its sidecar")
	}
	select {
	case <-h.dead:
	default:
		h.store.unavailable.Store(sidecar)
		h.cancel(driver.ErrWorkerDisconnected)
		close(h.dead)
	}
}

func (h *simulatedHost) executeCommand(command string, args object) (any, error) {
	if response, known := runSessionCommand(h.conn, command, args); known {
		return response, nil
	}
	h.mu.Lock()
	turn := h.turn
	h.mu.Unlock()
	switch command {
	case "run", "serve":
		h.startRun(args, command == "serve")
	case "cancel":
		h.cancel(nil)
	case "disconnect-store", "reconnect-store":
		h.store.unavailable.Store(command == "disconnect-store")
	case "return":
		h.sendReply(args)
	case "throw":
		if code, ok := args["code"]; ok {
			args["names"] = []any{code}
		}
		h.sendReply(object{"error": args})
	case "tool":
		return callMethod(h.conn, methods.CallTool.Descriptor, args, object{"round": turn.Round}), nil
	case "report":
		h.reported = args
		return callMethod(h.conn, methods.ReportRound.Descriptor, args, object{"goalId": turn.Goal.ID, "round": turn.Round, "attempt": turn.Attempt}), nil
	case "charge":
		params := object{"session": session, "goalId": turn.Goal.ID, "round": turn.Round, "requestId": rand.Text()}
		maps.Copy(params, args)
		response := callMethod(h.conn, methods.Charge.Descriptor, params)
		if getPath(response, "rejected") != nil {
			h.unconfirmed = append(h.unconfirmed, params)
		}
		return response, nil
	default:
		return nil, fmt.Errorf("unknown host command %q", command)
	}
	return nil, nil
}

func (h *simulatedHost) startRun(args object, serve bool) {
	options := driver.Options{OnEnded: func(result *schema.RunResult) { h.events <- event{"result", toWireValue(result)} }}
	if err := core.Decode(encodeJSON(args), &options.RunParams); err != nil {
		panic(err)
	}
	options.Host = "simulated" // No process on this machine has the PID.
	options.Session, options.Serve, options.PID = session, serve, core.Int(h.id)
	ctx, cancel := context.WithCancelCause(context.Background())
	h.cancel = cancel
	h.runs.Go(func() {
		result, err := driver.Run(ctx, h.conn, h, options)
		switch {
		case err != nil:
			h.events <- event{"raised", object{"message": err.Error()}}
		case result.Failure != "":
			h.events <- event{"raised", object{"message": result.Failure}}
		case serve:
			h.events <- event{"served", object{}}
		default:
			h.events <- event{"ended", toWireValue(result)}
		}
	})
}

// sendReply responds to the oldest pending callback.
func (h *simulatedHost) sendReply(args object) {
	h.mu.Lock()
	defer h.mu.Unlock()
	value := object{}
	maps.Copy(value, h.reported)
	maps.Copy(value, args)
	if h.unconfirmed != nil {
		value["charges"] = h.unconfirmed
	}
	h.pendingReplies[0] <- value
	h.pendingReplies, h.reported, h.unconfirmed = h.pendingReplies[1:], nil, nil
}

// handleCallback returns the reply that the scenario provides, or nil if the harness is killed first.
func (h *simulatedHost) handleCallback(ctx context.Context, name string, request any) jsontext.Value {
	reply := make(chan object, 1)
	h.mu.Lock()
	h.pendingReplies = append(h.pendingReplies, reply)
	h.mu.Unlock()
	h.events <- event{name, toWireValue(request)}
	for stop := ctx.Done(); ; stop = nil {
		select {
		case value := <-reply:
			return encodeJSON(value)
		case <-h.dead:
			return nil
		case <-stop:
			h.events <- event{"signal", object{"reason": string(driver.StopReason(ctx))}}
		}
	}
}

func (h *simulatedHost) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	h.mu.Lock()
	h.turn = request
	h.mu.Unlock()
	if reply := h.handleCallback(ctx, "turn", request); reply != nil {
		return driver.ParseTurnReply(reply)
	}
	return nil
}

func (h *simulatedHost) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	if reply := h.handleCallback(ctx, "verify", request); reply != nil {
		return driver.ParseVerifyReply(reply)
	}
	return nil
}

func (h *simulatedHost) BeforeRound(ctx context.Context, request *schema.Callback) *schema.HostError {
	return driver.ParseBeforeRoundReply(h.handleCallback(ctx, "before-round", request))
}
