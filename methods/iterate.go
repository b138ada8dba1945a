package methods

import (
	"iter"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// IterateHistoryPages paginates goals.history, starting after params.After.
// params.Limit is the total number of events over all pages; nil means no limit.
// The last page has a non-nil Next if the limit ended the iteration. An error is yielded once, and ends it.
func IterateHistoryPages(conn *Conn, params schema.HistoryParams) iter.Seq2[*schema.HistoryResult, error] {
	return iteratePages(params.Limit, func(previous *schema.HistoryResult, limit core.Int) (*schema.HistoryResult, error) {
		pageParams := params
		pageParams.Limit = &limit
		if previous != nil {
			pageParams.After = core.Int(*previous.Next)
		}
		return Invoke(conn, History, &pageParams)
	}, func(page *schema.HistoryResult) (int, bool) { return len(page.Events), page.Next != nil })
}

// IterateListPages paginates goals.list, starting at params.Cursor. It treats params.Limit and errors as IterateHistoryPages does.
func IterateListPages(conn *Conn, params schema.ListParams) iter.Seq2[*schema.ListResult, error] {
	return iteratePages(params.Limit, func(previous *schema.ListResult, limit core.Int) (*schema.ListResult, error) {
		pageParams := params
		pageParams.Limit = &limit
		if previous != nil {
			pageParams.Cursor = *previous.Next
		}
		return Invoke(conn, List, &pageParams)
	}, func(page *schema.ListResult) (int, bool) { return len(page.Sessions), page.Next != nil })
}

// iteratePages yields pages until the last one, an error, or totalLimit items. fetchPage receives a nil previous for the first page.
func iteratePages[P any](
	totalLimit *core.Int,
	fetchPage func(previous *P, limit core.Int) (*P, error),
	inspectPage func(*P) (itemCount int, hasNext bool),
) iter.Seq2[*P, error] {
	return func(yield func(*P, error) bool) {
		remaining := core.Int(core.MaxInt)
		if totalLimit != nil {
			remaining = *totalLimit
		}
		var previous *P
		for {
			page, err := fetchPage(previous, remaining)
			if err != nil {
				yield(nil, err)
				return
			}
			itemCount, hasNext := inspectPage(page)
			remaining -= core.Int(itemCount)
			if !yield(page, nil) || !hasNext || remaining <= 0 {
				return
			}
			previous = page
		}
	}
}
