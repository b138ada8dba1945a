package acp_test

import (
	"cmp"
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sourcegraph/jsonrpc2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// newLaunch returns the launch of a built-in agent with an empty home and working directory, and only the variables in env.
func newLaunch(t testing.TB, agent string, env ...string) *acp.Launch {
	launch := testkit.Must(acp.FindAgent(agent)).NewLaunch("s", t.TempDir())
	launch.Env = append([]string{"HOME=" + t.TempDir(), "CODEX_PATH=codex"}, env...)
	return launch
}

func findReceiverURL(launch *acp.Launch) string {
	return regexp.MustCompile(`http://127\.0\.0\.1:\d+/[A-Z2-7]{26}`).FindString(strings.Join(launch.Env, " "))
}

// exporter is a real meter, and the client side of its receiver.
type exporter struct {
	t          testing.TB
	meter      *acp.Meter
	closeMeter func()
	url        string
	notices    noticeLog
}

type noticeLog struct {
	mu    sync.Mutex
	texts []string
}

func (l *noticeLog) add(text string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.texts = append(l.texts, text)
}

func (l *noticeLog) countMatches(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(strings.Join(l.texts, "\n"), text)
}

func startExporter(t testing.TB, agent string) *exporter {
	launch := newLaunch(t, agent)
	meter, _, closeMeter := acp.StartMeter(launch)
	t.Cleanup(closeMeter)
	return &exporter{t: t, meter: meter, closeMeter: closeMeter, url: findReceiverURL(launch)}
}

func (e *exporter) getOptions() acp.Options {
	return acp.Options{Meter: e.meter, OnNotice: e.notices.add}
}

func (e *exporter) post(signal, body string) {
	request := testkit.Must(http.NewRequestWithContext(e.t.Context(), http.MethodPost, e.url+"/v1/"+signal, strings.NewReader(body)))
	request.Header.Set("Content-Type", "application/json")
	response := testkit.Must(http.DefaultClient.Do(request))
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		e.t.Errorf("the export got status %d", response.StatusCode)
	}
}

// encodeAttributes encodes space-separated key=value pairs.
func encodeAttributes(pairs string) string {
	var encoded []string
	for pair := range strings.FieldsSeq(pairs) {
		key, value, _ := strings.Cut(pair, "=")
		encoded = append(encoded, fmt.Sprintf(`{"key":%q,"value":{"stringValue":%q}}`, key, value))
	}
	return "[" + strings.Join(encoded, ",") + "]"
}

// sendLog exports one log record of the process pid.
func (e *exporter) sendLog(pid int, at time.Time, attributes string) {
	e.post("logs", fmt.Sprintf(`{"resourceLogs":[{"resource":{"attributes":%s},"scopeLogs":[{"logRecords":[`+
		`{"observedTimeUnixNano":"%d","body":{"stringValue":"claude_code.event"},"attributes":%s}]}]}]}`,
		encodeAttributes(fmt.Sprint("process.pid=", pid)), at.UnixNano(), encodeAttributes(attributes)))
}

// sendCodexCall exports a call of 1,000 counted tokens, which costs 2,125 micros.
func (e *exporter) sendCodexCall(conversation string, at time.Time) {
	e.sendLog(1, at, "event.name=codex.sse_event event.kind=response.completed model=gpt-5 "+
		"input_token_count=900 output_token_count=100 conversation.id="+conversation)
}

func (e *exporter) sendCodexSpawn(parent, child string) {
	e.sendLog(1, time.Now(), "event.name=codex.agent_communication kind=spawn sender_thread_id="+parent+" receiver_thread_id="+child)
}

// endTurnAfter returns the result of a prompt that made callCount calls of 1,000 tokens.
func endTurnAfter(callCount int) string {
	return fmt.Sprintf(`{"stopReason":"end_turn","usage":{"inputTokens":%d,"outputTokens":%d}}`, 900*callCount, 100*callCount)
}

func (f *fixture) listCharges(session string) (charges []core.Charge) {
	conn := f.conn.ConnectSibling(nil)
	defer conn.Close()
	history := testkit.Must(methods.Invoke(conn, methods.History, &schema.HistoryParams{Target: schema.Target{Session: session}}))
	for _, event := range history.Events {
		if event.Type == string(core.ChargeEvent) {
			var charge core.Charge
			testkit.RequireNoError(f.t, json.Unmarshal(event.Data, &charge))
			charges = append(charges, charge)
		}
	}
	return charges
}

func TestMeter_ChargesEachCallOnce(t *testing.T) {
	f, e := newFixture(t, 1, core.BudgetPatch{}), startExporter(t, "codex")
	fake := f.newFakeAgent("codex", e.getOptions(), func(*fakeAgent) (string, error) {
		now := time.Now()
		e.sendCodexCall("c", now)
		e.sendCodexCall("c", now) // An exporter repeats a request whose response it missed.
		e.sendCodexSpawn("c", "child")
		e.sendCodexSpawn("child", "grandchild")
		e.sendCodexCall("grandchild", now)
		e.sendCodexCall("title", now)
		return endTurnAfter(1), nil
	})
	if usage := f.runUntilBlocked("s", fake, core.RoundLimit).Usage; usage.Tokens != 3000 || usage.CostMicros != 3*2125 {
		t.Errorf("%+v", usage)
	}
	var sources []string
	for _, charge := range f.listCharges("s") {
		sources = append(sources, fmt.Sprint(charge.Source, " ", charge.Model, " ", charge.Round, " ", charge.Reconciled))
	}
	if actual := strings.Join(sources, "; "); actual != "codex gpt-5 1 false; codex subagent gpt-5 1 false; codex gpt-5 1 false" {
		t.Error(actual)
	}
}

func TestMeter_SeparatesConversationsOfOneProcess(t *testing.T) {
	f, e := newFixture(t, 1, core.BudgetPatch{}), startExporter(t, "codex")
	f.mutateGoal("other", &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship more")})
	first := f.newFakeAgent("codex", e.getOptions(), nil)
	options := e.getOptions()
	options.Conn, options.Agent = f.conn, testkit.Must(acp.FindAgent("codex"))
	first.conversation.BeginUserTurn("s", f.getGoal("s"))
	acp.NewConversation(first, "d", options).BeginUserTurn("other", f.getGoal("other"))
	acp.NewConversation(first, "no-goal", options).BeginUserTurn("none", nil)

	e.sendLog(1, time.Now(), "event.name=codex.user_prompt conversation.id=c")
	e.sendLog(1, time.Now(), "event.name=codex.conversation_starts conversation.id=title")
	e.sendCodexSpawn("d", "child")
	for _, conversation := range []string{"d", "no-goal", "title", "child", "d", "c"} {
		e.sendCodexCall(conversation, time.Now())
	}
	e.closeMeter()
	if first, second := f.getGoal("s").Usage.Tokens, f.getGoal("other").Usage.Tokens; first != 2000 || second != 3000 {
		t.Fatalf("the goals have %d and %d tokens, expected 2000 and 3000", first, second)
	}
}

func TestMeter_ChargesTitlesOfSimultaneousTurnsToTheirConversations(t *testing.T) {
	for name, c := range map[string]struct {
		delay                         time.Duration
		expectedFirst, expectedSecond core.Int
	}{
		"titles":                            {0, 1000, 2000},
		"reviews after the title's timeout": {time.Minute, 0, 3000},
	} {
		t.Run(name, func(t *testing.T) {
			f, e := newFixture(t, 1, core.BudgetPatch{}), startExporter(t, "codex")
			f.mutateGoal("other", &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship more")})
			first := f.newFakeAgent("codex", e.getOptions(), nil)
			options := e.getOptions()
			options.Conn, options.Agent = f.conn, testkit.Must(acp.FindAgent("codex"))
			first.conversation.BeginUserTurn("s", f.getGoal("s"))
			acp.NewConversation(first, "d", options).BeginUserTurn("other", f.getGoal("other"))

			e.sendLog(1, time.Now(), "event.name=codex.user_prompt conversation.id=c")
			e.sendLog(1, time.Now(), "event.name=codex.user_prompt conversation.id=d")
			e.sendLog(1, time.Now(), "event.name=codex.conversation_starts conversation.id=new-session")
			for _, conversation := range []string{"first", "second"} {
				e.sendLog(1, time.Now().Add(c.delay), "event.name=codex.conversation_starts conversation.id="+conversation)
				e.sendLog(1, time.Now().Add(c.delay), "event.name=codex.user_prompt conversation.id="+conversation)
			}
			for _, conversation := range []string{"second", "first", "second"} {
				e.sendCodexCall(conversation, time.Now())
			}
			e.closeMeter()
			if first, second := f.getGoal("s").Usage.Tokens, f.getGoal("other").Usage.Tokens; first != c.expectedFirst || second != c.expectedSecond {
				t.Fatalf("the goals have %d and %d tokens, expected %d and %d", first, second, c.expectedFirst, c.expectedSecond)
			}
		})
	}
}

func TestMeter_IgnoresProgramThatInheritedURL(t *testing.T) {
	f, e := newFixture(t, 1, core.BudgetPatch{}), startExporter(t, "gemini")
	const call = "event.name=gemini_cli.api_response model=gemini-2.5-pro role=main input_token_count=900 output_token_count=100 session.id="
	fake := f.newFakeAgent("gemini", e.getOptions(), func(*fakeAgent) (string, error) {
		e.sendLog(2, time.Now(), call+"nested")
		e.sendLog(1, time.Now(), call+"internal")
		e.sendLog(1, time.Now(), call+"c")
		e.sendLog(2, time.Now(), call+"another")
		e.sendCodexCall("c", time.Now())
		return endTurnAfter(2), nil
	})
	if tokens := f.runUntilBlocked("s", fake, core.RoundLimit).Usage.Tokens; tokens != 2000 || len(f.listCharges("s")) != 2 {
		t.Fatalf("%d tokens in %+v", tokens, f.listCharges("s"))
	}
}

func TestMeter_ReconcilesMissingCallsWithoutChargingThemTwice(t *testing.T) {
	f, e := newFixture(t, 3, core.BudgetPatch{}), startExporter(t, "codex")
	var callTimes []time.Time
	fake := f.newFakeAgent("codex", e.getOptions(), func(fake *fakeAgent) (string, error) {
		callTimes = append(callTimes, time.Now())
		if fake.promptCount == 3 {
			for _, at := range callTimes {
				e.sendCodexCall("c", at)
			}
		}
		return endTurnAfter(1), nil
	})
	tokens := f.runUntilBlocked("s", fake, core.RoundLimit).Usage.Tokens
	charges := f.listCharges("s")
	if tokens != 3000 || len(charges) != 3 || !charges[0].Reconciled || !charges[1].Reconciled || charges[2].Reconciled {
		t.Errorf("%d tokens in %+v", tokens, charges)
	}
	if count := e.notices.countMatches("marked as reconciled"); count != 1 {
		t.Errorf("%d notices, expected 1", count)
	}
}

func TestMeter_CancelsTurnOnlyAtItsLimit(t *testing.T) {
	f, e := newFixture(t, 5, core.BudgetPatch{Tokens: new(core.Int(5000))}), startExporter(t, "codex")
	fake := f.newFakeAgent("codex", e.getOptions(), func(fake *fakeAgent) (string, error) {
		for count := 1; count <= 5; count++ {
			if fake.cancelled.Load() {
				t.Errorf("the turn was cancelled before call %d", count)
			}
			e.sendCodexCall("c", time.Now())
			fake.sendModelCalls(1, 100_000)
			testkit.WaitUntil(t, "the call is charged", func() bool { return int(f.getGoal("s").Usage.Tokens) == 1000*count })
		}
		<-fake.cancels
		return strings.Replace(endTurnAfter(5), "end_turn", "cancelled", 1), nil
	})
	if goal := f.runUntilBlocked("s", fake, core.TokenBudget); goal.Usage.Tokens != 5000 || fake.promptCount != 1 {
		t.Fatalf("%d tokens in %d prompts", goal.Usage.Tokens, fake.promptCount)
	}
}

func TestMeter_StopsProcessThatCallsModelAfterStop(t *testing.T) {
	f, e := newFixture(t, 5, core.BudgetPatch{Tokens: new(core.Int(1000))}), startExporter(t, "codex")
	var stopCount atomic.Int64
	e.meter.SetStopFunc(func() { stopCount.Add(1) })
	var duringTurn time.Time
	fake := f.newFakeAgent("codex", e.getOptions(), func(*fakeAgent) (string, error) {
		e.sendCodexSpawn("c", "child")
		e.sendCodexCall("c", time.Now())
		duringTurn = time.Now()
		return endTurnAfter(1), nil
	})
	f.runUntilBlocked("s", fake, core.TokenBudget)
	afterStop := time.Now().Add(time.Second)
	e.sendCodexCall("child", duringTurn)
	e.sendCodexCall("title", afterStop)
	testkit.WaitUntil(t, "both calls are charged", func() bool { return f.getGoal("s").Usage.Tokens == 3000 })
	if e.notices.countMatches("kept calling") > 0 {
		t.Fatal("a late export or a title call stopped the process")
	}
	e.sendCodexCall("child", afterStop)
	testkit.WaitUntil(t, "the process is stopped", func() bool { return stopCount.Load() == 1 })
}

func TestMeter_RetainsLatestFailedCall(t *testing.T) {
	f, e := newFixture(t, 5, core.BudgetPatch{}), startExporter(t, "codex")
	fake := f.newFakeAgent("codex", e.getOptions(), nil)
	fake.conversation.BeginUserTurn("s", nil)
	e.sendLog(1, time.Now(), "event.name=codex.api_request conversation.id=c http.response.status_code=429 error.message=slow")
	e.sendLog(1, time.Now(), "event.name=codex.api_request conversation.id=title http.response.status_code=404")
	if failure := fake.conversation.GetLastFailedCall(); failure == nil || failure.Status != 429 || failure.Message != "slow" {
		t.Fatalf("%+v", failure)
	}
	before := time.Now()
	e.sendCodexCall("c", time.Now())
	if failure, lastCall := fake.conversation.GetLastFailedCall(), fake.conversation.GetLastCallTime(); failure != nil || lastCall.Before(before) {
		t.Fatalf("after a response, the failure is %+v and the last call was at %s", failure, lastCall)
	}
}

func TestMeter_ChargesCallsOfFailedPrompt(t *testing.T) {
	f, e := newFixture(t, 5, core.BudgetPatch{}), startExporter(t, "claude")
	fake := f.newFakeAgent("claude", e.getOptions(), func(*fakeAgent) (string, error) {
		e.sendLog(1, time.Now(), "event.name=api_request session.id=c query_source=sdk model=claude-next input_tokens=10 output_tokens=20 "+
			"cache_read_tokens=300 cache_creation_tokens=40 cache_creation_1h_tokens=15 cost_usd_micros=777")
		return "", &jsonrpc2.Error{Code: -32603, Message: "no such model"}
	})
	usage := f.runUntilBlocked("s", fake, "turn-failed").Usage
	if usage.Tokens != 70 || usage.CachedInputTokens != 300 || usage.CostMicros != 777 || *cmp.Or(f.listCharges("s")[0].CacheWrite1hTokens, new(core.Int)) != 15 {
		t.Fatalf("%+v", usage)
	}
}
