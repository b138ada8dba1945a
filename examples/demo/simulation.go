package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// simulation makes the calls of one goal's run on a simulated clock, so that hours pass in milliseconds.
// It uses the service's internals, which a harness does not need.
type simulation struct {
	service      *methods.Service
	conn         *methods.Conn
	checkpointer *runner.Checkpointer
	write        schema.Write
	directory    string
	goalID       string
	now          time.Time

	round, attempt core.Int
	attemptStart   time.Time
	callCount      core.Int
}

// startSimulation creates session's goal at startTime, in a new directory that holds files.
func startSimulation(db, session, objective string, costLimit core.Int, startTime time.Time, files map[string]string) *simulation {
	s := &simulation{now: startTime, directory: filepath.Join(filepath.Dir(db), session)}
	var options methods.Options
	options.Now = func() time.Time { return s.now }
	s.service = methods.New(must(backend.Open(db, store.MayCreate)), options)
	s.conn, s.write.Session = s.service.Connect(nil), session
	params := &schema.MutateParams{Write: s.write, Operation: core.Create, Objective: core.NewInput(objective)}
	params.Budget = core.NewInput(core.BudgetPatch{CostMicros: new(costLimit * 1e6), ElapsedMs: new(core.Int(12 * time.Hour.Milliseconds()))})
	params.Completion, params.MaxGoalRounds = new(core.VerifiedCompletion), core.NewInput(core.Int(40))
	s.goalID = must(methods.Invoke(s.conn, methods.Mutate, params)).Goal.ID

	s.writeFiles(files)
	settings := new(runner.CheckpointSettings)
	settings.DataDirectory = db + "-workspaces"
	s.checkpointer = must(runner.OpenCheckpointer(context.Background(), settings, s.conn, session, s.directory))
	s.recordCheckpoint(core.StartCheckpoint)
	return s
}

func (s *simulation) closeService() {
	s.checkpointer.Close()
	panicOnError(s.service.Close())
}

func (s *simulation) writeFiles(files map[string]string) {
	for name, content := range files {
		path := filepath.Join(s.directory, name)
		panicOnError(os.MkdirAll(filepath.Dir(path), 0o777))
		panicOnError(os.WriteFile(path, []byte(content), 0o666))
	}
}

func (s *simulation) recordCheckpoint(kind core.CheckpointKind) {
	ctx, baseline := context.Background(), ""
	if s.checkpointer.Start != nil {
		baseline = s.checkpointer.Start.Commit
	}
	panicOnError(s.checkpointer.Record(ctx, must(s.checkpointer.Workspace.TakeSnapshot(ctx, baseline)), s.goalID, kind, s.round))
}

func (s *simulation) addTranscript(kind schema.TranscriptKind, title, text string) {
	message := schema.TranscriptMessage{Kind: kind, Title: title, Text: text}
	must(methods.Invoke(s.conn, methods.AppendTranscript, &schema.AppendTranscriptParams{Write: s.write, Entries: []schema.TranscriptMessage{message}}))
}

func (s *simulation) startRound() {
	started := must(methods.Invoke(s.conn, methods.StartRound, &schema.StartRoundParams{Write: s.write, WillEnd: true}))
	if !started.Admitted {
		panicOnError(fmt.Errorf("round %d was not admitted: %s", s.round+1, started.Reason))
	}
	s.round, s.attempt, s.attemptStart = started.Round, 1, s.now
	s.addTranscript(schema.TranscriptPrompt, "", started.Prompt)
}

// callModels charges one model call of varying size for each minute.
func (s *simulation) callModels(minuteCount int) {
	for range minuteCount {
		s.now = s.now.Add(time.Minute)
		s.callCount++
		charge := core.Charge{Model: "claude-sonnet-4-5"}
		if s.callCount%5 == 0 {
			charge.Model = "claude-haiku-4-5"
		}
		charge.InputTokens, charge.CachedInputTokens = new(2000+s.callCount*977%5000), new(40_000+s.callCount*7919%30_000)
		charge.OutputTokens = new(300 + s.callCount*613%900*(1+s.round%3))
		must(methods.Invoke(s.conn, methods.Charge, &schema.ChargeParams{Write: s.write, Charge: charge}))
	}
}

func (s *simulation) getElapsedMs() core.Int {
	return core.Int(s.now.Sub(s.attemptStart).Milliseconds())
}

// waitForRateLimit ends the attempt, and starts the next after delay.
func (s *simulation) waitForRateLimit(delay time.Duration) {
	const reason = "The provider's usage limit was reached."
	params := &schema.ReportRoundParams{Write: s.write, GoalID: s.goalID, Round: &s.round, Attempt: s.attempt, Spend: core.Spend{ElapsedMs: s.getElapsedMs()}}
	must(methods.Invoke(s.conn, methods.ReportRound, params))
	s.addTranscript(schema.TranscriptNotice, "", reason)
	until := s.now.Add(delay)
	call := s.conn.NewResetWaitCall(s.write.Session, core.ResetWait{
		GoalID: s.goalID, Round: s.round, Ms: core.Int(delay.Milliseconds()), Until: core.Int(until.UnixMilli()), Reason: reason,
	})
	s.conn.Do([]*methods.Call{call})
	panicOnError(call.Err)
	s.now, s.attemptStart = until, until
	s.attempt++
}

func (s *simulation) editFile(name, content string) {
	s.writeFiles(map[string]string{name: content})
	s.addTranscript(schema.TranscriptTool, "Write "+name, "")
}

func (s *simulation) runCommand(command, output string) {
	s.addTranscript(schema.TranscriptTool, "Bash", command)
	s.addTranscript(schema.TranscriptOutput, "Bash", output)
}

// endRound ends the round with the model's reply, and then sleeps through wait, which may be nil.
func (s *simulation) endRound(reply string, wait *core.WaitRequest) {
	s.addTranscript(schema.TranscriptReply, "", reply)
	s.recordCheckpoint(core.RoundCheckpoint)
	result := core.RoundResult{GoalID: s.goalID, Round: s.round, Attempt: s.attempt, Outcome: core.Done}
	result.ElapsedMs, result.Summary, result.Wait, result.Progressed = new(s.getElapsedMs()), reply, wait, new(true)
	must(methods.Invoke(s.conn, methods.EndRound, &schema.EndRoundParams{Write: s.write, RoundResult: result}))
	if wait != nil {
		s.now = s.now.Add(core.Duration(wait.Ms))
	}
}

func (s *simulation) getRef() *schema.GoalRef {
	return new(schema.GoalRef(must(methods.Invoke(s.conn, methods.Get, &schema.GetParams{Target: s.write.Target})).Goal.Ref()))
}

// claimAndCheck ends the round with a claim, and runs the check, which passes if failure is "".
func (s *simulation) claimAndCheck(evidence, failure string) {
	const duration = 7 * time.Minute
	panicOnError(s.conn.ClaimCompletion(s.write.Session, core.Ref(*s.getRef()), evidence))
	s.endRound(evidence, nil)
	s.now = s.now.Add(duration)
	check := &core.Check{
		GoalID: s.goalID, Round: s.round, Trigger: core.ClaimTrigger, Command: "make test", Status: core.CheckPassed, ElapsedMs: core.Int(duration.Milliseconds()),
	}
	if failure != "" {
		check.Status, check.ExitStatus, check.Output, check.Failure = core.CheckFailed, 2, failure, &core.Failure{Hash: evidence}
	}
	panicOnError(s.conn.AddCheck(s.write.Session, check))
	if failure != "" {
		s.addTranscript(schema.TranscriptCheck, check.Command, failure)
		must(methods.Invoke(s.conn, methods.RejectClaim, &schema.RejectClaimParams{Write: s.write, Ref: s.getRef(), Feedback: failure}))
	}
}

func (s *simulation) blockGoal(code, message string) {
	reason := core.NewInput(core.BlockedReason{Code: code, Message: message})
	must(methods.Invoke(s.conn, methods.Mutate, &schema.MutateParams{Write: s.write, Operation: core.Block, Ref: s.getRef(), Reason: reason}))
}

func (s *simulation) completeGoal() {
	must(methods.Invoke(s.conn, methods.Mutate, &schema.MutateParams{Write: s.write, Operation: core.Finish, Ref: s.getRef()}))
}
