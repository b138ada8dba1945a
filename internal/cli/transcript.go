package cli

import (
	"context"
	"fmt"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// transcriptPollInterval is the interval between reads under --follow. Transcripts are outside the log, so a watch does not report them.
const transcriptPollInterval = 250 * time.Millisecond

func (a *app) newTranscriptCommand() *cobra.Command {
	var round *core.Int
	var follow bool
	command := a.newInspectCommand("transcript [SESSION]", "Show what was said and run in each round", func(_ *cobra.Command, args []string) error {
		printer := &transcriptPrinter{out: render.New(os.Stdout), isJSON: a.json}
		printer.params.Session = args[0]
		if round != nil {
			if *round < 1 {
				return usageError(fmt.Sprintf("--round is %d; the minimum is 1", *round))
			}
			printer.params.Round = *round
		}
		if !follow {
			return a.withConn(store.ReadOnly, nil, printer.printStored)
		}
		ctx := newSignalContext()
		if _, err := a.waitForDatabase(ctx); err != nil || ctx.Err() != nil {
			return err
		}
		return a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error { return printer.followEntries(ctx, conn) })
	})
	addIntFlag(command, &round, "round", "show only round `N`")
	command.Flags().BoolVarP(&follow, "follow", "f", false, "keep printing new entries until interrupted")
	return command
}

// transcriptPrinter prints the transcripts of a session's current goal.
type transcriptPrinter struct {
	params schema.TranscriptParams
	out    *render.Screen
	// text is nil until the session has had a goal.
	text   *render.Transcript
	isJSON bool
}

// transcriptLine is one line of --json output.
type transcriptLine struct {
	GoalID string   `json:"goalId"`
	Round  core.Int `json:"round"`
	schema.TranscriptEntry
}

func (p *transcriptPrinter) printStored(conn *methods.Conn) error {
	goal, err := p.printNewEntries(conn)
	switch {
	case err != nil:
		return err
	case goal == nil:
		return core.Errorf(core.NotFound, "session %s has no goal", core.Excerpt(p.params.Session))
	case p.params.Round > goal.RoundsStarted:
		return fmt.Errorf("--round is %d, but the goal's latest round is %d", p.params.Round, goal.RoundsStarted)
	case p.params.After == 0 && !p.isJSON:
		p.out.WriteParagraph("No transcript is stored. run and acp record one unless --no-transcript is set; a harness has to opt in.")
	}
	return p.endOutput()
}

func (p *transcriptPrinter) followEntries(ctx context.Context, conn *methods.Conn) error {
	for {
		if _, err := p.printNewEntries(conn); err != nil && core.CodeOf(err) != core.StoreBusy {
			return err
		}
		select {
		case <-ctx.Done():
			return p.endOutput()
		case <-time.After(transcriptPollInterval):
		}
	}
}

func (p *transcriptPrinter) endOutput() error {
	if p.text != nil {
		p.text.EndLine()
	}
	return p.out.Flush()
}

// printNewEntries prints the entries after the cursor, which it resets if the goal was replaced. It returns the current goal, or nil.
func (p *transcriptPrinter) printNewEntries(conn *methods.Conn) (*schema.GoalView, error) {
	current, err := getGoal(conn, p.params.Session)
	if err != nil || current.Goal == nil {
		return nil, err
	}
	if current.Goal.ID != p.params.GoalID {
		if err := p.endOutput(); err != nil {
			return nil, err
		}
		p.params.GoalID, p.params.After, p.text = current.Goal.ID, 0, render.NewTranscript(p.out)
	}
	for more := true; more; {
		page, err := methods.Invoke(conn, methods.Transcript, &p.params)
		if err != nil {
			return nil, err
		}
		for i := range page.Rounds {
			if err := p.printRound(&page.Rounds[i]); err != nil {
				return nil, err
			}
		}
		p.params.After, more = page.Cursor, page.More
	}
	return current.Goal, nil
}

func (p *transcriptPrinter) printRound(round *schema.RoundTranscript) error {
	if !p.isJSON {
		p.text.WriteRound(round)
		return p.out.Flush()
	}
	for _, entry := range round.Entries {
		if err := printJSON(transcriptLine{round.GoalID, round.Round, entry}); err != nil {
			return err
		}
	}
	return nil
}
