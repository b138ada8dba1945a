package cli

import (
	"context"
	"errors"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/report"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// runCommand holds the state of one invocation of the run subcommand.
type runCommand struct {
	app           *app
	flags         agentFlags
	objectiveFile string
	takeOver      bool
	directoryFlag string
	runWorkspace
	// startCheck is the check that preceded a new goal, or nil.
	startCheck *verifier.Result
	runSettings
	waitForInput bool

	session string
	// directory is the absolute path of the goal's directory.
	directory string
	// objective is nil if none was provided.
	objective *string
	agent     *acp.Agent
	// createsGoal is false if the run resumes an existing goal.
	createsGoal bool
	// hasAcquiredGoal is set once the goal has the limits of the command line.
	hasAcquiredGoal bool
	// blockedByModel is set if the run ended on a question from the model.
	blockedByModel bool
	// isLogReplaced is set if the database was restored or replaced during the run.
	isLogReplaced bool
	// denials lists the permissions that the agent was denied in this run.
	denials []core.Denial
	// report is set when a run without --json has ended.
	report *report.Report
}

func (a *app) newRunCommand() *cobra.Command {
	r := &runCommand{app: a}
	command := &cobra.Command{
		Use: "run SESSION [OBJECTIVE|-] [--agent NAME | -- COMMAND...]", Short: "Have a coding agent work on a goal until it is done",
		Example:           `  goal-sidecar run billing "Move to the new API" --agent claude \` + "\n" + `    --verify "make test" --cost 20 --time 8h --allow edit,execute`,
		ValidArgsFunction: a.completeSession, DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if err := r.readArguments(command, args); err != nil {
				return err
			}
			storeMode := store.MustExist
			if r.objective != nil {
				storeMode = store.MayCreate
			}
			return a.withRunConn(storeMode, r.runGoal)
		},
	}
	r.flags.addFlags(command)
	command.Flags().StringVarP(&r.objectiveFile, "file", "f", "", "read the objective from this file")
	command.Flags().StringVar(&r.directoryFlag, "directory", "", "work in this `directory`, and move the goal to it (default: the current one)")
	_ = command.MarkFlagDirname("directory") // This fails only for an unknown flag.
	command.Flags().BoolVar(&r.useWorktree, "worktree", false, "work on a new branch in its own git worktree, with a commit for each round")
	command.MarkFlagsMutuallyExclusive("worktree", "no-checkpoints")
	command.Flags().BoolVar(&r.takeOver, "take-over", false, "take over the goal from the process that is driving it")
	command.Flags().BoolVar(&r.waitForInput, "wait-for-input", false, "keep running while the goal is blocked or paused, and go on after an answer, a resume or a higher limit")
	command.Flags().BoolVar(&r.resetSettings, "reset-settings", false, "ignore the flags of the session's last run")
	return command
}

func (r *runCommand) readArguments(command *cobra.Command, args []string) error {
	if err := r.applySavedSettings(command, args); err != nil {
		return err
	}
	args, err := r.flags.splitArgs(command, args)
	switch {
	case err != nil:
		return err
	case len(args) == 0:
		return usageError("SESSION is required, as in: goal-sidecar run billing \"Move to the new API\" --agent claude")
	case len(args) > 2:
		return usageError("too many arguments for run; quote arguments that contain spaces")
	}
	r.session = args[0]
	if err := core.CheckSession("SESSION", r.session); err != nil {
		return err
	}
	if command.Flags().Changed("directory") && r.directoryFlag == "" {
		return usageError("--directory is empty")
	}
	r.directory, err = resolveDirectory(r.directoryFlag)
	if err != nil {
		return err
	}
	r.agent, err = r.flags.resolveAgent()
	if err != nil {
		return err
	}
	r.objective, err = loadObjective(args[1:], r.objectiveFile)
	if err != nil {
		return err
	}
	return checkSelections(append([]*acp.Agent{r.agent}, r.flags.listOtherAgents()...), r.directory)
}

func (r *runCommand) runGoal(conn *methods.Conn) error {
	// Install the handlers before arming the goal, because from then on a signal must pause it.
	ctx, interrupt := newInterruptContext()
	defer interrupt()
	settings, err := r.flags.buildSettings(r.app, r.agent)
	if err != nil {
		return err
	}
	goal, err := r.acquireWorkspaceAndGoal(ctx, conn, settings)
	defer r.releaseWorkspace()
	completed, isComplete := errors.AsType[alreadyCompleteError](err)
	if err != nil && !isComplete {
		return err
	}
	if !isComplete {
		r.saveSettings()
	}
	live := render.NewLive(os.Stdout, r.app.json, func(error) { interrupt() })
	var result *schema.RunResult
	if isComplete {
		result, err = r.checkFinalTree(ctx, conn, completed.goal, settings, live)
	} else {
		r.showDefaultBudget(live, goal)
		r.showKeptWait(live, goal)
		result, err = r.driveGoal(ctx, conn, settings, live)
	}
	if !isComplete && err == nil && isStoppedByDeadline(result.Goal) {
		r.flags.deadline = "" // The next run must not repeat it.
		r.saveSettings()
	}
	settings.Notifier.Flush()
	if err == nil && !r.app.json {
		r.report = report.ReadAfterRun(conn, r.session, result.Goal, r.workspaceSummary, r.denials)
		if r.flags.verify != "" && isComplete {
			r.report.Verification.Check = nil // The check of the final tree supersedes the stored one.
		}
	}
	return r.finishOutput(live, result, err)
}

// checkFinalTree runs --verify for a goal that was complete at the start.
func (r *runCommand) checkFinalTree(ctx context.Context, conn *methods.Conn, goal *schema.GoalView, settings *runner.Settings, live *render.Live) (*schema.RunResult, error) {
	if err := r.app.guardDatabase(); err != nil {
		return nil, err
	}
	run := &runner.Run{Settings: settings, Conn: conn, Session: r.session, Directory: r.directory, Observer: &liveObserver{live: live}}
	return run.CheckCompletedGoal(ctx, goal)
}

func (r *runCommand) showKeptWait(live *render.Live, goal *schema.GoalView) {
	if goal.Wait != nil {
		text := "The goal is still in a wait. To end it, run: " + r.formatCommand("resume")
		live.Show(render.LiveEvent{Type: render.LiveNotice, Text: text})
	}
}

func (r *runCommand) driveGoal(ctx context.Context, conn *methods.Conn, settings *runner.Settings, live *render.Live) (*schema.RunResult, error) {
	if err := r.app.guardDatabase(); err != nil {
		return nil, err
	}
	follower := &goalWatcher{live: live, changed: make(chan struct{}, 1), dropped: make(chan struct{})}
	watching := conn.ConnectSibling(follower)
	defer watching.Close()
	if _, err := methods.Invoke(watching, methods.Watch, &schema.WatchParams{Session: &r.session}); err != nil {
		return nil, err
	}
	observer := &liveObserver{live: live}
	run := &runner.Run{Settings: settings, Conn: conn, Session: r.session, Directory: r.directory, Observer: observer, Checkpointer: r.checkpointer, StartCheck: r.startCheck}
	options := run.NewAgentOptions()
	options.OnText, options.OnTool = observer.showText, observer.showTool
	var prompter *terminalPrompter
	if !r.app.json && render.IsTerminal(os.Stdin) && render.IsTerminal(os.Stdout) {
		prompter = &terminalPrompter{live: live, alwaysAllowed: map[string]bool{}}
		options.PromptUser = prompter.requestPermission
	}
	result, err := run.DriveWithInput(ctx, options, r.newInputOptions(follower, prompter))
	r.summarizeWorkspace()
	r.denials = run.ListDenials()
	r.blockedByModel = follower.modelBlocked.Load()
	r.isLogReplaced = follower.isDropped.Load()
	return result, err
}

// newInterruptContext returns a context that is cancelled by SIGINT, SIGTSTP, SIGTERM or SIGHUP.
// A later SIGINT or SIGTERM terminates the process immediately.
func newInterruptContext() (context.Context, context.CancelFunc) {
	// A closed output must cause a write error, not termination. The agent's commands would inherit signal.Ignore.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, append([]os.Signal{os.Interrupt, syscall.SIGTERM}, suspendSignals...)...)
	if !signal.Ignored(syscall.SIGHUP) { // Under nohup, the run must survive a terminal hangup.
		signal.Notify(signals, syscall.SIGHUP)
	}
	ctx, cancel := context.WithCancel(context.Background())
	go func() {
		<-signals
		cancel()
		time.Sleep(duplicateSignalWindow)
		signal.Reset(os.Interrupt, syscall.SIGTERM)
	}()
	return ctx, cancel
}
