package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/errorclass"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/pricing"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// The values of doctorCheck.Status. Only checkFailed affects the exit status.
const (
	checkPassed  = "ok"
	checkWarning = "warning"
	checkFailed  = "failed"
	checkSkipped = "skipped"
)

// doctorCheck is the result of one check. Subject is an agent's name, or goal-sidecar.
type doctorCheck struct {
	Subject string `json:"subject"`
	Name    string `json:"name"`
	Status  string `json:"status"`
	Detail  string `json:"detail"`
}

// doctorReport is the output of the doctor subcommand.
type doctorReport struct {
	OK     bool          `json:"ok"`
	Checks []doctorCheck `json:"checks"`

	// subject is the subject of the checks that are being added.
	subject  string
	redactor *redact.Redactor
}

func (a *app) newDoctorCommand() *cobra.Command {
	var agentName, model string
	command := &cobra.Command{
		Use: "doctor [--agent NAME | -- COMMAND...]", Short: "Check that a run can start here, with no model call",
		Example: "  goal-sidecar doctor --agent claude", DisableFlagsInUseLine: true, ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(command *cobra.Command, args []string) error {
			if len(args) > 0 && (command.ArgsLenAtDash() != 0 || agentName != "") {
				return usageError("doctor takes either --agent NAME or a command after --")
			}
			agents, err := selectAgentsToCheck(agentName, args, model)
			if err != nil {
				return usageError(err.Error())
			}
			return a.runDoctor(agents)
		},
	}
	command.Flags().StringVar(&agentName, "agent", "", "check only this agent: "+strings.Join(acp.AgentNames(), ", "))
	_ = command.RegisterFlagCompletionFunc("agent", cobra.FixedCompletions(acp.AgentNames(), cobra.ShellCompDirectiveNoFileComp)) // This fails only for an unknown flag.
	command.Flags().StringVar(&model, "model", "", "check this `model` instead of the agent's default")
	return command
}

func selectAgentsToCheck(name string, argv []string, model string) ([]*acp.Agent, error) {
	if name == "" && len(argv) == 0 {
		if model != "" {
			return nil, errors.New("--model needs --agent, or a command after --")
		}
		return acp.BuiltinAgents(), nil
	}
	agent, err := (&agentFlags{name: name, argv: argv}).findAgent()
	if err != nil {
		return nil, err
	}
	agent.Model = model
	return []*acp.Agent{agent}, nil
}

func (a *app) runDoctor(agents []*acp.Agent) error {
	directory, err := os.Getwd()
	if err != nil {
		return err
	}
	location, err := a.resolveLocation()
	if err != nil {
		return err
	}
	subprocess.WithholdEnv(listOwnSecrets(location, os.Environ()))
	ctx := newSignalContext()
	report := &doctorReport{OK: true, subject: "goal-sidecar", redactor: redact.NewForProcess()}
	report.checkDatabase(location)
	catalog := new(pricing.Catalog)
	if _, err := catalog.Config.Load(); err != nil {
		report.addCheck("config", checkFailed, err.Error())
	}
	// With no agent selected, one that is missing is no failure unless all are.
	missingStatus := checkFailed
	for _, agent := range agents {
		if agent.CheckInstalled() == nil {
			missingStatus = checkSkipped
		}
	}
	for _, agent := range agents {
		report.subject = agent.Name
		if err := agent.CheckInstalled(); err != nil {
			report.addCheck("program", missingStatus, err.Error())
		} else {
			report.checkAgent(ctx, agent, directory, catalog)
		}
		if ctx.Err() != nil {
			return errors.New("interrupted")
		}
	}
	if err := a.printResult(report, report.writeChecks); err != nil || report.OK {
		return err
	}
	return errReported
}

func (r *doctorReport) addCheck(name, status, detail string) {
	r.Checks = append(r.Checks, doctorCheck{r.subject, name, status, r.redactor.Redact(detail)})
	r.OK = r.OK && status != checkFailed
}

// checkDatabase creates and migrates nothing.
func (r *doctorReport) checkDatabase(location string) {
	if _, err := os.Stat(location); !postgres.IsURL(location) && errors.Is(err, fs.ErrNotExist) {
		r.addCheck("database", checkPassed, location+" does not exist yet. The first goal creates it.")
		return
	}
	db, err := backend.Open(location, store.ReadOnly)
	if err == nil {
		err = errors.Join(backend.Probe(db), db.Close())
	}
	if err == nil && !postgres.IsURL(location) {
		err = checkWritable(location)
	}
	switch {
	case err == nil:
		r.addCheck("database", checkPassed, location)
	case core.CodeOf(err) == core.StoreBusy:
		r.addCheck("database", checkWarning, err.Error())
	default:
		r.addCheck("database", checkFailed, err.Error())
	}
}

// checkWritable must not be called while this process has the database open, since closing the file would release its locks.
func checkWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	return file.Close()
}

func (r *doctorReport) checkAgent(ctx context.Context, agent *acp.Agent, directory string, catalog *pricing.Catalog) {
	path, _ := exec.LookPath(agent.Command[0]) // CheckInstalled has found it.
	r.addCheck("program", checkPassed, path)
	diagnosis := agent.Diagnose(ctx, directory)
	if diagnosis.Version != "" {
		r.addCheck("version", checkPassed, diagnosis.Version)
	} else if diagnosis.Failure == nil {
		r.addCheck("version", checkSkipped, "The agent reports no version.")
	}
	if failure := diagnosis.Failure; failure != nil && failure.Class != errorclass.Authentication {
		r.addCheck("start", checkFailed, failure.Message)
		return
	}
	r.checkLogin(agent, diagnosis)
	if diagnosis.Failure != nil {
		return
	}
	if diagnosis.HasTools {
		r.addCheck("tools", checkPassed, "The agent connected to the goal's tools.")
	} else {
		r.addCheck("tools", checkFailed, "The agent did not connect to the goal's tools. "+diagnosis.ToolsHint)
	}
	if diagnosis.IsMeteredByCall {
		r.addCheck("metering", checkPassed, "Each model call is charged from the agent's telemetry.")
	} else {
		r.addCheck("metering", checkWarning, "The agent is metered by turn, because "+cmp.Or(diagnosis.ByTurnReason, "it has no known telemetry")+".")
	}
	r.checkPrice(diagnosis.Model, catalog)
}

func (r *doctorReport) checkLogin(agent *acp.Agent, diagnosis *acp.Diagnosis) {
	switch {
	case diagnosis.Failure != nil || diagnosis.LoginState == acp.LoggedOut:
		r.addCheck("login", checkFailed, "The agent is not logged in. Log in with: "+cmp.Or(agent.LoginCommand, "its own login command"))
	case diagnosis.LoginState == acp.LoggedIn:
		r.addCheck("login", checkPassed, cmp.Or(diagnosis.Account, "The agent is logged in."))
	default:
		r.addCheck("login", checkPassed, "The agent opened a conversation. It does not report its login.")
	}
}

func (r *doctorReport) checkPrice(model string, catalog *pricing.Catalog) {
	if model == "" {
		r.addCheck("price", checkSkipped, "The agent does not name its model before the first call.")
		return
	}
	price, err := catalog.FindPrice(model, "", time.Now())
	switch {
	case err != nil && !strings.ContainsAny(model, "-/0123456789"):
		r.addCheck("price", checkSkipped, fmt.Sprintf("%q is an alias, which the agent resolves at its first call.", model))
	case err != nil:
		r.addCheck("price", checkWarning, err.Error())
	case price.IsListPrice():
		r.addCheck("price", checkPassed, fmt.Sprintf("%s has a list price in %s.", model, catalog.DescribeTable()))
	default:
		r.addCheck("price", checkPassed, fmt.Sprintf("%s has a price in %s.", model, catalog.Config.DescribePath()))
	}
}

func (r *doctorReport) writeChecks(out *render.Screen) {
	for index, check := range r.Checks {
		if index == 0 || check.Subject != r.Checks[index-1].Subject {
			out.WriteParagraph("%s", check.Subject)
		}
		style := render.Plain
		if check.Status == checkFailed {
			style = render.Bold
		}
		out.WriteField("  "+check.Name, style, check.Status+": "+render.EscapeLine(check.Detail))
	}
}
