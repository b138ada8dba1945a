package cli

import (
	"fmt"
	"os"

	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// printResult writes value as JSON under --json, and otherwise the output of draw.
func (a *app) printResult(value any, draw func(*render.Screen)) error {
	if a.json {
		return printJSON(value)
	}
	out := render.New(os.Stdout)
	draw(out)
	return out.Flush()
}

func printJSON(value any) error { return render.WriteJSON(os.Stdout, value) }

// printNotice writes a human-readable line to standard error.
func printNotice(format string, args ...any) { fmt.Fprintf(os.Stderr, format+"\n", args...) }

// hideActivation clears goal.Activation, because this process cannot know whether another is driving the goal.
func hideActivation(goal *schema.GoalView) {
	if goal != nil {
		goal.Activation = ""
	}
}

func drawFaults(out *render.Screen, faults []maintenance.SessionFault) {
	for _, fault := range faults {
		out.WriteFault(fault.Session, fault.Fault)
	}
}
