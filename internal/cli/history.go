package cli

import (
	"errors"
	"os"
	"strconv"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (a *app) newHistoryCommand() *cobra.Command {
	var after, limit *core.Int
	command := a.newInspectCommand("history [SESSION]", "Show a session's events, oldest first", func(_ *cobra.Command, args []string) error {
		params := schema.HistoryParams{Target: schema.Target{Session: args[0]}, Page: schema.Page{Limit: limit}}
		if after != nil {
			params.After = *after
		}
		return a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error { return a.printHistory(conn, params) })
	})
	addIntFlag(command, &after, "after", "start after event `SEQ`")
	addIntFlag(command, &limit, "limit", "show at most `N` events")
	return command
}

func (a *app) printHistory(conn *methods.Conn, params schema.HistoryParams) error {
	current, err := getGoal(conn, params.Session)
	if err != nil {
		return err
	}
	if a.json {
		return printHistoryAsJSON(conn, params)
	}
	out := render.New(os.Stdout)
	timeline := render.NewTimeline(out)
	after := int64(params.After)
	if after >= current.Seq {
		out.WriteParagraph("No events.")
	} else if after > 0 {
		// Earlier events only add detail to the description of an edit, so a read error is ignored.
		_, _ = readEventAt(conn, timeline, params.Session, after+1)
	}
	seqWidth := len(strconv.FormatInt(current.Seq, 10))
	for page, err := range methods.IterateHistoryPages(conn, params) {
		if err != nil {
			return err
		}
		for i := range page.Events {
			timeline.WriteGrouped(&page.Events[i], seqWidth)
		}
	}
	timeline.FlushGroup(seqWidth)
	return out.Flush()
}

func printHistoryAsJSON(conn *methods.Conn, params schema.HistoryParams) error {
	out := render.New(os.Stdout)
	list := render.NewJSONList(out, "events")
	var next *int64
	for page, err := range methods.IterateHistoryPages(conn, params) {
		if err != nil {
			return err
		}
		for i := range page.Events {
			if err := list.Add(&page.Events[i]); err != nil {
				return err
			}
		}
		next = page.Next
	}
	return errors.Join(list.End(next), out.Flush())
}

// readEventAt returns the event at seq, or nil if there is none. It passes the preceding events
// (up to contextEventCount) to timeline, which needs them to describe what an edit changed.
func readEventAt(conn *methods.Conn, timeline *render.Timeline, session string, seq int64) (*schema.HistoryEvent, error) {
	const contextEventCount = 32
	params := schema.HistoryParams{Target: schema.Target{Session: session}, After: core.Int(max(0, seq-contextEventCount))}
	params.Limit = new(core.Int(seq) - params.After)
	for page, err := range methods.IterateHistoryPages(conn, params) {
		if err != nil {
			return nil, err
		}
		for i := range page.Events {
			event := &page.Events[i]
			if event.Seq >= seq {
				return event, nil
			}
			timeline.Skip(event)
		}
	}
	return nil, nil
}
