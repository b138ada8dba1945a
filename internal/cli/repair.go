package cli

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func (a *app) newRepairCommand() *cobra.Command {
	var skipConfirmation bool
	command := a.newSessionCommand("repair SESSION", "Quarantine a session's corrupt events, deleting nothing", 1, 1, func(_ *cobra.Command, args []string) error {
		return a.withStore(store.MustExist, func(store core.Store) error { return a.repairSession(store, args[0], skipConfirmation) })
	})
	command.Flags().BoolVarP(&skipConfirmation, "yes", "y", false, "skip the confirmation prompt")
	return command
}

func (a *app) repairSession(store core.Store, session string, skipConfirmation bool) error {
	plan, err := maintenance.PlanRepair(store, session, time.Now())
	if err != nil {
		return err
	}
	if plan.ThroughSeq == 0 {
		return core.Errorf(core.NotFound, "session %s has no events", core.Excerpt(session))
	}
	hideActivation(plan.Goal)
	result := struct {
		Repaired bool `json:"repaired"`
		*maintenance.RepairPlan
	}{plan.Fault != nil, plan}
	if plan.Fault == nil {
		return a.printResult(result, func(out *render.Screen) {
			out.WriteParagraph("Session %s is intact; there is nothing to repair.", render.EscapeLine(session))
		})
	}
	if err := a.showPlan(plan, skipConfirmation); err != nil {
		return err
	}
	if !skipConfirmation && !promptConfirmation("Repair it? [y/N] ") {
		return errNotConfirmed
	}
	if err := maintenance.Repair(store, plan, time.Now()); err != nil {
		return err
	}
	return a.printResult(result, func(out *render.Screen) { out.WriteParagraph("Repaired. Running sidecars see it at their next call.") })
}

func (a *app) showPlan(plan *maintenance.RepairPlan, skipConfirmation bool) error {
	if a.json && skipConfirmation {
		return nil
	}
	file := os.Stdout
	if a.json {
		file = os.Stderr // Standard output is reserved for the JSON result.
	}
	out := render.New(file)
	setAside := &plan.SetAside
	spend := format.Amounts(func(kind *core.BudgetKind) *core.Int { return kind.Used(&setAside.Spend) })
	out.WriteFault(plan.Session, *plan.Fault)
	out.WriteParagraph("\nA repair sets aside events %d to %d. They stay in the log, and no longer count:", plan.Fault.Seq, plan.ThroughSeq)
	out.WriteField("Changes", render.Plain, core.FormatCount(setAside.Changes))
	out.WriteField("Rounds", render.Plain, core.FormatCount(setAside.Rounds))
	out.WriteField("Spend", render.Plain, cmp.Or(strings.Join(spend, ", "), "none"))
	out.WriteParagraph("\nAfterwards:")
	out.WriteGoal(plan.Session, plan.Goal)
	return out.Flush()
}

var errNotConfirmed = errors.New("nothing was changed; answer y, or pass --yes")

func promptConfirmation(question string) bool {
	fmt.Fprint(os.Stderr, "\n"+question)
	reply, _ := bufio.NewReader(os.Stdin).ReadString('\n') // EOF counts as "no".
	reply = strings.ToLower(core.Trim(reply))
	return reply == "y" || reply == "yes"
}
