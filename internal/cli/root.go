// Package cli implements the goal-sidecar command, with one file for each subcommand.
package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/rpc"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Nonzero exit statuses.
const (
	exitFailure = 1
	exitUsage   = 2
)

// app holds the global flags and state that all subcommands share.
type app struct {
	db                  string
	defaultMaxRounds    int64
	json                bool
	logLevel, logFormat string
	// guardedSession and guardedDatabaseHash are set if an agent or a verifier started this process.
	guardedSession, guardedDatabaseHash string
	// argumentsAccepted is set once flags and arguments are validated. Any earlier error is a usage error.
	argumentsAccepted bool
}

// usageError is an invalid command line. The process exits with exitUsage.
type usageError string

func (e usageError) Error() string { return string(e) }

// errReported is a failure whose details have already been printed.
var errReported = errors.New("see above")

// Main runs the command line in os.Args and returns the exit status.
func Main() int {
	exitWithLauncher()
	a := &app{guardedSession: os.Getenv(subprocess.AgentSessionEnv), guardedDatabaseHash: os.Getenv(subprocess.AgentDatabaseEnv)}
	command, err := a.newRootCommand().ExecuteC()
	logging.Flush()
	if err != nil {
		return a.reportError(command, err)
	}
	return 0
}

func (a *app) newRootCommand() *cobra.Command {
	root := a.newServeCommand()
	root.Version = schema.Version
	// reportError prints errors instead of cobra.
	root.SilenceErrors = true
	root.SilenceUsage = true
	// Cobra registers these two flags lazily, and until then would parse the next argument as their value.
	root.InitDefaultVersionFlag()
	root.InitDefaultHelpFlag()
	flags := root.PersistentFlags()
	flags.StringVar(&a.db, "db", "", "SQLite file or postgres:// URL (default $GOAL_SIDECAR_DB, then the user's state directory)")
	flags.Int64Var(&a.defaultMaxRounds, "default-max-goal-rounds", core.DefaultMaxGoalRounds, "round cap if a goal has none")
	flags.BoolVar(&a.json, "json", false, "print JSON")
	flags.StringVar(&a.logLevel, "log-level", "", "log to standard error from this `level`: debug, info, warn, error or off (default off, or warn with --listen)")
	flags.StringVar(&a.logFormat, "log-format", "text", "log `format`: text or json")
	root.PersistentPreRunE = a.checkFlags
	addGroup := func(title string, commands ...*cobra.Command) {
		root.AddGroup(&cobra.Group{ID: title, Title: title})
		for _, command := range commands {
			command.GroupID = title
			root.AddCommand(command)
		}
	}
	cobra.EnableCommandSorting = false
	addGroup("Work on a goal:", a.newRunCommand(), a.newDiffCommand(), a.newRollbackCommand(), a.newDoctorCommand())
	addGroup("Inspect goals:", a.newListCommand(), a.newShowCommand(), a.newReportCommand(), a.newRoundsCommand(), a.newHistoryCommand(), a.newTranscriptCommand(),
		a.withSuggestions(a.newWatchCommand()), a.newDashboardCommand(), a.newWaitCommand(), a.newPricesCommand())
	addGroup("Change a goal:", a.newCreateCommand(), a.newEditCommand(), a.newPauseCommand(), a.newResumeCommand(), a.newCompleteCommand(),
		a.newBlockCommand(), a.newClearCommand(), a.newTellCommand(), a.newReopenCommand(), a.withSuggestions(a.newForkCommand()))
	addGroup("Maintain the database:", a.newExportCommand(), a.newImportCommand(), a.newBackupCommand(), a.newRestoreCommand(),
		a.newVerifyCommand(), a.newRepairCommand(), a.newDeleteCommand(), a.newPruneCommand())
	addGroup("Integrate:", a.newACPCommand(), a.newMCPCommand(), newSchemaCommand())
	help := root.HelpFunc()
	root.SetHelpFunc(func(command *cobra.Command, args []string) {
		const usageWidth = 42 // 80 columns, minus the width of the longest flag.
		command.Flags().VisitAll(func(flag *pflag.Flag) { flag.Usage = strings.Join(render.Wrap(flag.Usage, usageWidth), "\n") })
		help(command, args)
	})
	return root
}

func (a *app) checkFlags(command *cobra.Command, _ []string) error {
	if err := core.CheckMaxGoalRounds(core.NewInput(core.Int(a.defaultMaxRounds))); err != nil {
		return fmt.Errorf("--default-max-goal-rounds: %w", err)
	}
	if command.Flags().Changed("db") && a.db == "" {
		return usageError("--db is empty")
	}
	// Cobra would validate these after this hook, when an error no longer counts as a usage error.
	if err := errors.Join(command.ValidateRequiredFlags(), command.ValidateFlagGroups()); err != nil {
		return err
	}
	defaultLogLevel := logging.LevelOff
	if command.Flags().Changed("listen") {
		defaultLogLevel = "warn"
	}
	if err := logging.Configure(os.Stderr, cmp.Or(a.logLevel, defaultLogLevel), a.logFormat); err != nil {
		return err
	}
	logging.Logger().Info("process started", "command", command.Name(), "version", schema.Version, "pid", os.Getpid())
	a.argumentsAccepted = true
	return nil
}

// reportError prints err and returns the exit status.
func (a *app) reportError(command *cobra.Command, err error) int {
	if errors.Is(err, errReported) {
		return exitFailure
	}
	// Redact passwords: an error may quote a misplaced argument, which may be a database URL.
	message := regexp.MustCompile(`(://[^:/\s]*:)\S*@|(password=)[^&\s"]*`).ReplaceAllString(err.Error(), "$1$2***")
	message = strings.TrimSpace(strings.ReplaceAll(message, "\t", "  "))
	code := core.CodeOf(err)
	_, badUsage := errors.AsType[usageError](err)
	_, badListen := errors.AsType[rpc.ConfigError](err)
	if !a.argumentsAccepted || badUsage || badListen || code == core.InvalidParams {
		printNotice("goal-sidecar: %s\nSee %s --help.", format.EscapeControls(message), command.CommandPath())
		return exitUsage
	}
	if code == core.NotFound && strings.Contains(command.Use, "SESSION") {
		if suggestion := a.suggestSession(command.Flags().Arg(0)); suggestion != "" {
			message += "; " + suggestion
		}
	}
	// For these commands standard output carries a protocol or an export, so the error must not be written there.
	outputIsData := !command.HasParent() || command.Name() == "export" || command.Name() == "mcp" || command.Name() == "acp"
	if a.json && !outputIsData {
		type failure struct {
			Code    core.Code `json:"code,omitzero"`
			Message string    `json:"message"`
		}
		_ = printJSON(map[string]failure{"error": {code, message}}) // If this fails, standard error still has the message.
	}
	if code != "" {
		// Later lines may end with a command, which must remain valid when it is copied.
		firstLine, _, _ := strings.Cut(message, "\n")
		message = firstLine + " (" + string(code) + ")" + message[len(firstLine):]
	}
	printNotice("goal-sidecar: %s", format.EscapeControls(message))
	return exitFailure
}

// duplicateSignalWindow is the period in which a further signal counts as a duplicate of the first.
// A launcher such as npx forwards a Ctrl-C that this process has also received directly.
const duplicateSignalWindow = 500 * time.Millisecond

// newSignalContext returns a context that SIGINT and SIGTERM cancel. A later signal terminates the process immediately.
func newSignalContext() context.Context {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, func() { time.AfterFunc(duplicateSignalWindow, stop) })
	return ctx
}
