package cli

import (
	"errors"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const defaultListSize = 50

func (a *app) newListCommand() *cobra.Command {
	var params schema.ListParams
	var all bool
	command := &cobra.Command{
		Use: "list", Short: "List sessions with a goal, those that need attention first", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			if params.Order == nil {
				params.Order = new(a.getDefaultOrder(params.Cursor))
			}
			if !all && params.Limit == nil {
				params.Limit = new(core.Int(defaultListSize))
			}
			return a.withConn(store.ReadOnly, nil, func(conn *methods.Conn) error {
				if a.json {
					return listAsJSON(conn, params)
				}
				return listAsTable(conn, params)
			})
		},
	}
	addEnumFlag(command, &params.Phase, "phase", "only goals in this `phase`", core.Phases...)
	addEnumFlag(command, &params.Order, "order", "the `order`", schema.Orders...)
	addIntFlag(command, &params.Limit, "limit", "show at most `N` sessions (default 50)")
	command.Flags().StringVar(&params.Cursor, "cursor", "", "the pagination cursor from a previous page")
	command.Flags().BoolVar(&all, "all", false, "show every session")
	command.MarkFlagsMutuallyExclusive("all", "limit")
	return command
}

// getDefaultOrder returns the order encoded in cursor. Without one, it returns ByRecent for --json and ByAttention otherwise.
func (a *app) getDefaultOrder(cursor string) schema.Order {
	for _, order := range schema.Orders {
		if strings.HasPrefix(cursor, string(order)+".") {
			return order
		}
	}
	if a.json {
		return schema.ByRecent
	}
	return schema.ByAttention
}

func listAsTable(conn *methods.Conn, params schema.ListParams) error {
	params.Detailed = true
	out := render.New(os.Stdout)
	table := render.NewSessionTable(out)
	var next *string
	for page, err := range methods.IterateListPages(conn, params) {
		if err != nil {
			return err
		}
		table.Add(page.Sessions)
		next = page.Next
	}
	table.WriteTotals()
	if next != nil {
		out.WriteParagraph("There are more. Add --all, or --cursor %s", *next)
	} else if table.IsEmpty() {
		out.WriteParagraph("No goals.")
	}
	return out.Flush()
}

func listAsJSON(conn *methods.Conn, params schema.ListParams) error {
	out := render.New(os.Stdout)
	list := render.NewJSONList(out, "sessions")
	var next *string
	for page, err := range methods.IterateListPages(conn, params) {
		if err != nil {
			return err
		}
		for i := range page.Sessions {
			hideActivation(page.Sessions[i].Goal)
			if err := list.Add(&page.Sessions[i]); err != nil {
				return err
			}
		}
		next = page.Next
	}
	return errors.Join(list.End(next), out.Flush())
}
