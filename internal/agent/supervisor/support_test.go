package supervisor_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// simulation runs the real driver, supervisor, ACP conversation and store on a simulated clock. Only the agents' processes are scripted.
type simulation struct {
	t *testing.T
	// scripts holds each agent's behaviours, one for each prompt. The last repeats.
	agentNames   []string
	scripts      map[string][]behavior
	freshContext bool

	conn      *methods.Conn
	startTime time.Time
	prompts   []promptRecord
	goal      *schema.GoalView
	// runningCount is the number of agents whose process is running.
	runningCount int
	// storedOwner is the agent that can load the goal's one stored conversation, or nil.
	storedOwner *scriptedAgent
}

// promptRecord is one prompt. opening is how its conversation was opened for it: new, load, or "" if it was open.
type promptRecord struct {
	agent, opening, text string
	round                core.Int
	elapsed              time.Duration
}

// behavior handles one prompt, and returns the JSON of its result.
type behavior func(a *scriptedAgent) (string, error)

func newSimulation(t *testing.T, agentName string, script ...behavior) *simulation {
	return (&simulation{t: t, scripts: map[string][]behavior{}}).addAgent(agentName, script...)
}

func (s *simulation) addAgent(name string, script ...behavior) *simulation {
	s.agentNames, s.scripts[name] = append(s.agentNames, name), script
	return s
}

// runGoal drives a new goal until it stops.
func (s *simulation) runGoal() *simulation {
	// A database on tmpfs avoids the cost of an fsync for each heartbeat.
	directory, err := os.MkdirTemp("/dev/shm", "goal-supervisor-") //nolint:usetesting // t.TempDir cannot be put there.
	if err != nil {
		directory = s.t.TempDir()
	}
	defer os.RemoveAll(directory)
	synctest.Test(s.t, func(t *testing.T) {
		database := testkit.Must(sqlite.New(filepath.Join(directory, "goals.db"), sqlite.Options{Mode: store.MayCreate}))
		service := methods.New(unpolledStore{database}, methods.Options{})
		defer func() { testkit.RequireNoError(t, service.Close()) }()
		s.conn, s.startTime = service.Connect(nil), time.Now()
		defer s.conn.Close()
		target := schema.Target{Session: "s"}
		testkit.Must(methods.Invoke(s.conn, methods.Mutate, &schema.MutateParams{
			Write: schema.Write{Target: target}, Operation: core.Create, Objective: core.NewInput("Ship it"),
			GoalLimits: schema.GoalLimits{
				Completion: new(core.VerifiedCompletion),
				Budget:     core.NewInput(core.BudgetPatch{ElapsedMs: new(core.Int(1000 * time.Hour / time.Millisecond))}),
			},
		}))
		options := supervisor.Options{Conn: s.conn, FreshContext: s.freshContext, OnNotice: func(string) {}}
		options.NewBackend = func(agent *acp.Agent) supervisor.Backend { return &scriptedAgent{simulation: s, agent: agent} }
		for _, name := range s.agentNames {
			agent, err := acp.FindAgent(name)
			if err != nil {
				agent = acp.NewCustomAgent([]string{name})
			}
			options.Agents = append(options.Agents, agent)
		}
		agents := supervisor.New(options)
		defer agents.Close()
		params := schema.RunParams{Target: target, Verify: true}
		s.goal = testkit.Must(driver.Run(t.Context(), s.conn, acceptingWorker{Supervisor: agents}, driver.Options{RunParams: params})).Goal
	})
	if s.runningCount != 0 {
		s.t.Errorf("%d agents are still running", s.runningCount)
	}
	return s
}

// unpolledStore does not poll for other processes' writes. There are none, and polling would dominate the real time.
type unpolledStore struct{ core.Store }

func (unpolledStore) Watch(context.Context, func()) {}

// acceptingWorker accepts every claim.
type acceptingWorker struct{ *supervisor.Supervisor }

func (acceptingWorker) Verify(context.Context, *schema.Callback) *schema.VerifyReply {
	return &schema.VerifyReply{Complete: true}
}

func (acceptingWorker) BeforeRound(context.Context, *schema.Callback) *schema.HostError { return nil }

// requirePrompts checks the prompts, each written as its round and opening, after its agent if there are several.
func (s *simulation) requirePrompts(expected string) *simulation {
	s.t.Helper()
	var actual []string
	for _, prompt := range s.prompts {
		text := strings.TrimSpace(fmt.Sprint(prompt.round, " ", prompt.opening))
		if len(s.agentNames) > 1 {
			text = prompt.agent + " " + text
		}
		actual = append(actual, text)
	}
	if joined := strings.Join(actual, ", "); joined != expected {
		s.t.Errorf("the prompts were %q, expected %q", joined, expected)
	}
	return s
}

func (s *simulation) requireComplete() *simulation {
	s.t.Helper()
	if s.goal.Phase != core.Complete {
		s.t.Fatalf("the goal is %s with the reason %+v, expected complete", s.goal.Phase, s.goal.BlockedReason)
	}
	return s
}

func (s *simulation) requireBlocked(code string, messageParts ...string) *simulation {
	s.t.Helper()
	if s.goal.BlockedReason == nil || s.goal.BlockedReason.Code != code {
		s.t.Fatalf("the goal is %s with the reason %+v, expected %s", s.goal.Phase, s.goal.BlockedReason, code)
	}
	testkit.RequireContains(s.t, s.goal.BlockedReason.Message, messageParts...)
	return s
}

// requirePromptTime checks that the prompt at index was sent within 70 seconds after expected.
func (s *simulation) requirePromptTime(index int, expected time.Duration) *simulation {
	s.t.Helper()
	if actual := s.prompts[index].elapsed; actual < expected || actual > expected+70*time.Second {
		s.t.Errorf("prompt %d was sent after %s, expected %s", index, actual, expected)
	}
	return s
}

// scriptedAgent is a supervisor.Backend, and the agent at the other end of its conversation.
type scriptedAgent struct {
	*simulation
	agent        *acp.Agent
	conversation *acp.Conversation
	request      *schema.TurnRequest
	opening      string
	promptCount  int
	// quota is the result of quota/status.
	quota string

	// cancelled is closed by session/cancel, and killed when the prompt's call is abandoned.
	mu        sync.Mutex
	cancelled chan struct{}
	killed    <-chan struct{}
}

func (a *scriptedAgent) RunTurn(ctx context.Context, request *schema.TurnRequest) *acp.TurnResult {
	a.request, a.opening = request, ""
	if a.conversation == nil {
		if a.runningCount++; a.runningCount > 1 {
			a.t.Error("two agents are running")
		}
		a.conversation, a.opening = acp.NewConversation(agentConn{a}, "c", acp.Options{Agent: a.agent, Conn: a.conn, HasFallback: len(a.agentNames) > 1}), "new"
		if a.storedOwner == a {
			a.opening = "load"
			a.conversation.MarkHistory()
		}
		a.storedOwner = a
	}
	result := a.conversation.RunTurn(ctx, request)
	// The goroutine of an abandoned prompt must finish before the next turn changes the agent.
	synctest.Wait()
	return result
}

func (a *scriptedAgent) Restart() { a.Close() }

func (a *scriptedAgent) DiscardConversation() {
	a.Close()
	if a.storedOwner == a {
		a.storedOwner = nil
	}
}

func (a *scriptedAgent) Close() {
	if a.conversation != nil {
		a.conversation = nil
		a.runningCount--
	}
}

// agentConn is the jsonrpc2.JSONRPC2 to a scriptedAgent.
type agentConn struct{ a *scriptedAgent }

func (c agentConn) Call(ctx context.Context, method string, params, result any, _ ...jsonrpc2.CallOption) error {
	a := c.a
	if method == "quota/status" && a.quota != "" {
		return json.Unmarshal([]byte(a.quota), result)
	}
	if method != "session/prompt" {
		return &jsonrpc2.Error{Code: jsonrpc2.CodeMethodNotFound}
	}
	a.mu.Lock()
	a.cancelled, a.killed = make(chan struct{}), ctx.Done()
	a.prompts = append(a.prompts, promptRecord{a.agent.Name, a.opening, fmt.Sprint(params), a.request.Round, time.Since(a.startTime)})
	script := a.scripts[a.agent.Name]
	handle := script[min(a.promptCount, len(script)-1)]
	a.promptCount++
	a.mu.Unlock()
	response, err := handle(a)
	if err != nil {
		return err
	}
	return json.Unmarshal([]byte(response), result)
}

func (c agentConn) Notify(context.Context, string, any, ...jsonrpc2.CallOption) error {
	c.a.mu.Lock()
	defer c.a.mu.Unlock()
	select {
	case <-c.a.cancelled:
	default:
		close(c.a.cancelled)
	}
	return nil
}

func (agentConn) Close() error { return nil }

func (a *scriptedAgent) sendUpdate(format string, args ...any) {
	a.conversation.Observe(&acp.ParseNotification([]byte(`{"update":` + fmt.Sprintf(format, args...) + `}`)).Update)
}

func (a *scriptedAgent) sendText(text string) {
	a.sendUpdate(`{"sessionUpdate":"agent_message_chunk","content":{"type":"text","text":%s}}`, testkit.Must(json.Marshal(text)))
}

// sendToolCall reports a call that differs from every earlier one.
func (a *scriptedAgent) sendToolCall(status string) {
	a.sendUpdate(`{"sessionUpdate":"tool_call","toolCallId":"%d","kind":"edit","status":%q,"rawInput":{"part":%[1]d}}`, len(a.prompts), status)
}

// updateGoal calls update_goal, without reporting the call.
func (a *scriptedAgent) updateGoal(action, textField string) {
	conn := a.conn.ConnectSibling(nil)
	defer conn.Close()
	goal := a.request.Goal
	arguments := fmt.Appendf(nil, `{"goal_id":%q,"revision":%d,"action":%q,%q:"Done."}`, goal.ID, goal.Revision, action, textField)
	params := &schema.CallToolParams{Write: schema.Write{Target: schema.Target{Session: "s"}}, Name: "update_goal", Arguments: arguments, Round: &a.request.Round}
	testkit.Must(methods.Invoke(conn, methods.CallTool, params))
}

// sleepUnlessCancelled reports whether duration passed before the prompt was cancelled.
func (a *scriptedAgent) sleepUnlessCancelled(duration time.Duration) bool {
	select {
	case <-time.After(duration):
		return true
	case <-a.cancelled:
		return false
	}
}

const (
	billedTurn    = `{"stopReason":"end_turn","usage":{"inputTokens":900,"outputTokens":100,"totalTokens":1000}}`
	unbilledTurn  = `{"stopReason":"end_turn"}`
	cancelledTurn = `{"stopReason":"cancelled"}`
)

func makeProgress(a *scriptedAgent) (string, error) {
	a.sendToolCall("completed")
	return billedTurn, nil
}

func claimCompletion(a *scriptedAgent) (string, error) {
	a.updateGoal("complete", "evidence")
	return billedTurn, nil
}

func endEmptyTurn(*scriptedAgent) (string, error) { return unbilledTurn, nil }

func exitProcess(*scriptedAgent) (string, error) { return "", jsonrpc2.ErrClosed }

func hangUntilCancelled(a *scriptedAgent) (string, error) {
	<-a.cancelled
	return cancelledTurn, nil
}

func hangUntilKilled(a *scriptedAgent) (string, error) {
	a.mu.Lock()
	killed := a.killed
	a.mu.Unlock()
	<-killed
	return "", errors.New("the process was killed")
}

// failWith returns a behavior that responds with the JSON-RPC error in response.
func failWith(response string) behavior {
	return func(a *scriptedAgent) (string, error) {
		failure := new(jsonrpc2.Error)
		testkit.RequireNoError(a.t, json.Unmarshal([]byte(response), failure))
		return "", failure
	}
}

// replyWith returns a behavior that sends each chunk, and then result.
func replyWith(result string, chunks ...string) behavior {
	return func(a *scriptedAgent) (string, error) {
		for _, chunk := range chunks {
			a.sendText(chunk)
		}
		return result, nil
	}
}

// failLikeCodex returns a behavior that marks the turn as failed, sends each chunk, and ends the turn normally.
func failLikeCodex(chunks ...string) behavior {
	return func(a *scriptedAgent) (string, error) {
		a.sendUpdate(`{"sessionUpdate":"session_info_update","_meta":{"codex":{"threadStatus":{"type":"systemError"}}}}`)
		return replyWith(unbilledTurn, chunks...)(a)
	}
}

// runInOrder returns a behavior that runs each of behaviors, and has the result of the last.
func runInOrder(behaviors ...behavior) behavior {
	return func(a *scriptedAgent) (result string, err error) {
		for _, handle := range behaviors {
			result, err = handle(a)
		}
		return result, err
	}
}
