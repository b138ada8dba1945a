package tests

import (
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/anishathalye/porcupine"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// modelGoal is the goal state that a call observes. Every create uses a unique round cap, which serves as the goal's id.
type modelGoal struct {
	cap, revision, rounds, seq int
	phase                      string
	armed                      bool
}

type modelState struct {
	modelGoal
	driver int
}

type modelCall struct {
	session, action string
	// process uniquely identifies a process. A replacement started after a kill gets a new number.
	process       int
	cap, revision int
	// drive is the drive param of a resume.
	drive bool
}

type modelResult struct {
	// known is false if the process was killed before it responded.
	known   bool
	outcome string
	goal    modelGoal
}

// stepModel is the sequential specification, written independently of the code under test.
func stepModel(s modelState, c modelCall) (modelState, string) {
	armed := s.phase == "active" && s.driver == c.process
	switch {
	case c.action == "get":
		return s, "ok"
	case c.action == "round" && !armed:
		return s, "rejected"
	case c.action == "round":
		s.rounds++
		s.seq++
		return s, "ok"
	case c.action == "create" && s.phase != "":
		return s, "GOAL_ALREADY_EXISTS"
	case c.action == "create":
		s = modelState{modelGoal{cap: c.cap, phase: "active", seq: s.seq}, c.process}
	case s.phase == "":
		return s, "GOAL_NOT_FOUND"
	case s.cap != c.cap || s.revision != c.revision:
		return s, "GOAL_STALE_REVISION"
	case c.action == "pause" && s.phase != "active", c.action == "resume" && armed:
		return s, "GOAL_INVALID_TRANSITION"
	case c.action == "clear":
		return modelState{modelGoal: modelGoal{seq: s.seq + 1}}, "ok"
	case c.action == "pause":
		s.phase = "paused"
	case c.action == "resume":
		s.phase = "active"
		if c.drive {
			s.driver = c.process
		}
	}
	s.revision++
	s.seq++
	return s, "ok"
}

var goalModel = porcupine.Model{
	Init: func() any { return modelState{} },
	Partition: func(history []porcupine.Operation) (parts [][]porcupine.Operation) {
		bySession := map[string][]porcupine.Operation{}
		for _, op := range history {
			session := op.Input.(modelCall).session
			bySession[session] = append(bySession[session], op)
		}
		for _, part := range bySession {
			parts = append(parts, part)
		}
		return parts
	},
	Step: func(state, input, output any) (bool, any) {
		call, result := input.(modelCall), output.(modelResult)
		next, outcome := stepModel(state.(modelState), call)
		observedGoal := next.modelGoal
		observedGoal.armed = next.phase == "active" && next.driver == call.process
		if !result.known {
			return true, next
		}
		// An error has no goal to compare.
		isError := strings.HasPrefix(outcome, "GOAL_")
		return result.outcome == outcome && (isError || result.goal == observedGoal), next
	},
}

func TestConcurrentCalls_AreLinearizable(t *testing.T) {
	for seed := range uint64(testkit.SelectSize(1, 20)) {
		testkit.OnBothStoresAndPooled(t, func(t *testing.T, db string) {
			var mu sync.Mutex
			var history []porcupine.Operation
			var workers sync.WaitGroup
			startTime := time.Now()
			for worker := range 8 {
				workers.Go(func() {
					ops := runRandomCalls(t, db, worker, rand.New(rand.NewPCG(seed, uint64(worker))), startTime)
					mu.Lock()
					defer mu.Unlock()
					history = append(history, ops...)
				})
			}
			workers.Wait()
			admitted, interruptedCount := map[[2]int]bool{}, 0
			for _, op := range history {
				result := op.Output.(modelResult)
				if op.Input.(modelCall).action == "round" && result.outcome == "ok" {
					round := [2]int{result.goal.cap, result.goal.rounds}
					if admitted[round] {
						t.Errorf("round %v was admitted twice", round)
					}
					admitted[round] = true
				} else if !result.known {
					interruptedCount++
				}
			}
			if verdict := porcupine.CheckOperationsTimeout(goalModel, history, testkit.Timeout); verdict != porcupine.Ok || len(admitted) == 0 {
				t.Errorf("%s, with %d rounds", verdict, len(admitted))
			}
			t.Logf("%d calls, %d rounds admitted, %d interrupted by a kill", len(history), len(admitted), interruptedCount)
			testkit.Run(db, "verify").RequireExit(t, 0)
		})
	}
}

// runRandomCalls makes random calls through one sidecar, and occasionally kills it during a call and starts another.
func runRandomCalls(t *testing.T, db string, worker int, random *rand.Rand, startTime time.Time) (ops []porcupine.Operation) {
	actions := []string{"get", "get", "round", "round", "round", "create", "edit", "pause", "resume", "resume", "clear"}
	var c *testkit.Client
	var process int
	lastSeen := map[string]*testkit.Object{}
	for step := range 400 {
		uniqueID := 1_000_000*(worker+1) + step
		if c == nil {
			c, process = testkit.Spawn(t, db), uniqueID
			c.Get("ready")
		}
		call := modelCall{session: fmt.Sprint(random.IntN(6)), action: actions[random.IntN(len(actions))], process: process, drive: random.IntN(3) > 0}
		method, params := call.buildRequest(lastSeen[call.session], uniqueID)
		kill := random.IntN(60) == 0
		if kill {
			osProcess := c.Process.Cmd.Process
			time.AfterFunc(time.Duration(random.IntN(500))*time.Microsecond, func() { _ = osProcess.Kill() })
		}
		// A call with no response may take effect at any later time.
		op := porcupine.Operation{Input: call, Call: int64(time.Since(startTime)), Output: modelResult{}, Return: math.MaxInt64}
		reply, err := c.TryCall(method, params)
		if err == nil {
			op.Return = int64(time.Since(startTime))
			op.Output, lastSeen[call.session] = parseModelResult(method, reply)
		} else if !kill {
			t.Error(err)
		}
		ops = append(ops, op)
		if kill {
			_ = c.Process.Wait()
			c = nil
		}
	}
	return ops
}

// buildRequest fills in c from goal, the caller's last view, and returns the request. A create uses newCap as its round cap.
func (c *modelCall) buildRequest(goal *testkit.Object, newCap int) (method string, params M) {
	params = M{"session": c.session}
	switch {
	case c.action == "round":
		return "goals.startRound", params
	case c.action == "create":
		c.cap = newCap
		return "goals.mutate", testkit.CreateParams(c.session, M{"maxGoalRounds": newCap})
	case c.action == "get" || goal == nil:
		c.action = "get"
		return "goals.get", params
	case c.action == "edit":
		params["objective"] = "x"
	case c.action == "resume":
		params["drive"] = c.drive
	}
	c.cap, c.revision = goal.Number("maxGoalRounds"), goal.Number("revision")
	params["operation"] = c.action
	params["ref"] = M{"id": goal.At("id"), "revision": c.revision}
	return "goals.mutate", params
}

// parseModelResult converts reply to a modelResult, and also returns the goal in reply, if any.
func parseModelResult(method string, reply testkit.Object) (modelResult, *testkit.Object) {
	if reply.At("error") != nil {
		return modelResult{known: true, outcome: reply.Text("error.data.code")}, getOptionalObject(reply, "error.data.goal")
	}
	goal := reply.Object("result.goal")
	phase, _ := goal.At("phase").(string)
	result := modelResult{known: true, outcome: "ok", goal: modelGoal{
		cap: goal.Number("maxGoalRounds"), revision: goal.Number("revision"), rounds: goal.Number("roundsStarted"),
		seq: reply.Number("result.seq"), phase: phase, armed: goal.At("activation") == "armed",
	}}
	if method == "goals.startRound" && reply.At("result.admitted") == false {
		result.outcome = "rejected"
	}
	return result, getOptionalObject(reply, "result.goal")
}

func getOptionalObject(reply testkit.Object, path string) *testkit.Object {
	if reply.At(path) == nil {
		return nil
	}
	return new(reply.Object(path))
}
