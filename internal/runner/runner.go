// Package runner assembles an agent, a verifier and the driver into one run of a goal.
//
// The run and acp subcommands both use it, and differ only in where the agent's conversation
// comes from and in how progress is displayed.
package runner

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/supervisor"
	"github.com/goal-sidecar/goal-sidecar/internal/driver"
	"github.com/goal-sidecar/goal-sidecar/internal/notify"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Settings hold the flags that run and acp share.
type Settings struct {
	Agent *acp.Agent
	// FallbackAgents take over, in order, while the agents before them are out of quota or unavailable.
	FallbackAgents []*acp.Agent
	// FreshContext starts each round in a new conversation.
	FreshContext bool
	// SilenceTimeout is acp.Options.SilenceTimeout.
	SilenceTimeout time.Duration
	// Allow lists the tool kinds that are approved automatically during a round.
	Allow []string
	Quota acp.QuotaPolicy
	// VerifyCommand is the shell command that checks a claim, or "".
	VerifyCommand string
	VerificationSettings
	// Checkpoints is nil if checkpoints are disabled.
	Checkpoints *CheckpointSettings
	// NoTranscript disables the recording of transcripts.
	NoTranscript bool
	// Deadline is the text of --deadline, or "". Each run resolves it when it starts.
	Deadline string
	// Notifier is nil without --notify.
	Notifier *notify.Notifier
}

// Observer displays the progress of a run. Its methods are called from several goroutines.
type Observer interface {
	OnTurnStart(request *schema.TurnRequest)
	OnDriverState(report schema.DriverReport)
	// OnNotice receives a sentence for the user.
	OnNotice(text string)
	OnVerifyStart()
	OnVerifyOutput(text string)
	// OnClaimRejected is called if the check of a claim fails. Any other rejection is a notice.
	OnClaimRejected(feedback string)
}

// Run is one run of the driver on a session's goal.
type Run struct {
	*Settings
	// Conn is the connection on which the goal is armed.
	Conn    *methods.Conn
	Session string
	// Directory is where the agent works and claims are verified. The default is this process's.
	Directory string
	Observer  Observer
	// Checkpointer is set if the caller has reserved the working tree. Otherwise the first turn reserves it.
	Checkpointer *Checkpointer
	// StartCheck is the result of RunStartCheck, if the caller has run it. Otherwise Drive runs it.
	StartCheck *verifier.Result

	// keepsLease is set if the lease must outlast each drive.
	keepsLease           bool
	needsNewConversation atomic.Bool
	denials              denialLog
	transcript           lazyRecorder
	workspaceSummary     *WorkspaceSummary
}

// NewAgentOptions returns the options of a conversation that works for this run.
func (r *Run) NewAgentOptions() acp.Options {
	return acp.Options{
		Agent: r.Agent, Conn: r.Conn, Allow: r.Allow, Quota: r.Quota, OnNotice: r.Observer.OnNotice, Transcript: r.getRecorder(),
		SilenceTimeout: r.SilenceTimeout, HasFallback: len(r.FallbackAgents) > 0, Redactor: redact.NewForDirectory(r.Directory, r.VerifyCommand),
	}
}

// DriveAgentProcess drives the goal with agent processes that it starts and stops itself.
func (r *Run) DriveAgentProcess(ctx context.Context, options acp.Options) (*schema.RunResult, error) {
	return r.Drive(ctx, func(agent *acp.Agent) supervisor.Backend { return acp.NewWorker(r.NewWorkerOptions(agent, options)) })
}

// Drive runs the driver until the goal stops or ctx is cancelled.
func (r *Run) Drive(ctx context.Context, newBackend func(*acp.Agent) supervisor.Backend) (*schema.RunResult, error) {
	r.denials = denialLog{}
	defer r.flushTranscript()
	for _, agent := range r.ListAgents() {
		r.Observer.OnNotice(agent.DescribePermissions(r.Allow))
	}
	agents := supervisor.New(supervisor.Options{
		Conn: r.Conn, Agents: r.ListAgents(), NewBackend: newBackend, FreshContext: r.FreshContext, OnNotice: r.Observer.OnNotice,
		Redactor: redact.NewForDirectory(r.Directory, r.VerifyCommand),
	})
	defer agents.Close()
	v := &verification{Run: r}
	v.checkpoints = newCheckpointedTurn(r, v.protectTurn(agents.Turn))
	defer v.checkpoints.finishRun()
	w := &worker{verification: v, agents: agents}
	defer w.waitForVerifier()
	options := driver.Options{
		RunParams: schema.RunParams{Target: schema.Target{Session: r.Session}, Verify: r.HasVerifier(), VerifyBlocked: r.Reviewer != nil},
		OnState:   r.Observer.OnDriverState,
	}
	options.VerifyTimeoutMs = new(core.Int(claimTimeout.Milliseconds()))
	if r.RunsStartCheck() {
		options.Prepare = func(ctx context.Context, request *schema.Callback) {
			w.waitForVerifier()
			v.prepareGoal(ctx, request)
		}
	}
	return r.runDriver(ctx, w, options)
}

// worker implements driver.Worker.
type worker struct {
	*verification
	agents *supervisor.Supervisor
	// verifyMu is held while the verifier runs. The driver may abandon that call, but it must not overlap a turn or outlive the run.
	verifyMu sync.Mutex
}

func (w *worker) Turn(ctx context.Context, request *schema.TurnRequest) *schema.TurnReply {
	w.waitForVerifier()
	w.Observer.OnTurnStart(request)
	if len(w.Protect) > 0 && !w.hasRecordedRunStart {
		_ = w.recordRunStartBefore(ctx, request) // runTurn retries the checkpoint, and reports its failure.
	}
	request = w.prepareTurn(request)
	if w.needsNewConversation.Swap(false) {
		w.agents.DiscardConversations()
	}
	reply := w.checkpoints.runTurn(ctx, request)
	w.denials.addTurn(request.Round, reply)
	w.recordTurnFailure(request, reply)
	w.checkAfterTurn(ctx, request, reply)
	return reply
}

func (w *worker) Verify(ctx context.Context, request *schema.Callback) *schema.VerifyReply {
	w.verifyMu.Lock()
	defer w.verifyMu.Unlock()
	return w.verifyClaim(ctx, request)
}

func (*worker) BeforeRound(context.Context, *schema.Callback) *schema.HostError { return nil }

func (w *worker) waitForVerifier() {
	w.verifyMu.Lock()
	defer w.verifyMu.Unlock()
}

type verifierOutput struct{ observer Observer }

func (o verifierOutput) Write(data []byte) (int, error) {
	o.observer.OnVerifyOutput(string(data))
	return len(data), nil
}
