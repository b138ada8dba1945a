package dashboard

import (
	"cmp"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// maxSearchedBytes is the length of the prefix of an objective that a search covers.
const maxSearchedBytes = 400

// listGroup is a section of the list, in display order.
type listGroup uint8

const (
	needsOwnerGroup listGroup = iota
	activeGroup
	pausedGroup
	completeGroup
	groupCount
)

// indexEntry is what the list needs to sort, search and total a session.
type indexEntry struct {
	session, searchText string
	seq, changedAt      int64
	group               listGroup
	// urgency orders the entries of needsOwnerGroup, highest first.
	urgency uint8
	spend   core.Spend
}

// sessionIndex summarizes every session that has a goal or a fault. The store indexes neither objectives nor spend,
// so without it each search and each total would replay the whole database.
type sessionIndex struct {
	// entries is nil until the first call of applyUpdates.
	entries map[string]*indexEntry
	// sorted holds the entries in list order if isSorted is set. It may also hold removed ones, whose seq is 0.
	sorted   []*indexEntry
	isSorted bool
	// head is the end of the log as of the last call of applyUpdates.
	head core.Head
	// cursor is the next page of the initial load.
	cursor   string
	isLoaded bool
	// version increases with each change, and resetCount each time that the index is discarded.
	version, resetCount int64
}

// applyUpdates rereads the sessions that were written since its last call. It discards the index if the log was replaced.
func (x *sessionIndex) applyUpdates(tx core.Tx, conn *methods.Conn) error {
	// A bulk write, such as an import, is cheaper to load in the background.
	const maxUpdates = 2000
	from := x.head
	if x.entries == nil {
		from = core.Head{Position: core.Latest}
	}
	updates, err := tx.ListUpdatesSince(from, &core.WatchSet{All: true, Sessions: slices.Values([]string(nil))})
	if err != nil {
		return err
	}
	head := tx.Head()
	if x.entries == nil || head.Generation != x.head.Generation || len(updates) > maxUpdates {
		*x = sessionIndex{entries: map[string]*indexEntry{}, version: x.version + 1, resetCount: x.resetCount + 1}
		updates = nil
	}
	for _, update := range updates {
		if core.CheckSession("", update.Session) != nil {
			continue // Only a manually inserted row can have an invalid session name.
		}
		entry, err := readSession(conn, update.Session)
		if err != nil {
			return err
		}
		latest := core.Query{Session: update.Session, After: max(entry.Seq, update.FirstSeq) - 1, Through: core.Latest, Limit: 1}
		err = conn.ReadStore(func(tx core.Tx) error {
			return tx.ReadEvents(latest, func(record *core.Record) bool {
				entry.Seq, entry.ChangedAt = record.Seq, core.Int(record.Time)
				return false
			})
		})
		if err != nil {
			return err
		}
		x.putEntry(entry)
	}
	x.head = head
	return nil
}

// readSession returns session's goal, or its fault.
func readSession(conn *methods.Conn, session string) (*schema.SessionEntry, error) {
	entry := &schema.SessionEntry{GoalStatus: schema.GoalStatus{Session: session}}
	result, err := methods.Invoke(conn, methods.Get, &schema.GetParams{Target: schema.Target{Session: session}})
	switch {
	case core.CodeOf(err) == core.LogCorrupt:
		entry.Fault = &core.Fault{Reason: err.Error()}
	case err != nil:
		return nil, err
	default:
		entry.Current = result.Current
	}
	return entry, nil
}

// loadPage loads the next page of sessions. Those that need attention come first, so a partial index is already useful.
func (x *sessionIndex) loadPage(conn *methods.Conn) error {
	const pageSize = 100
	if x.isLoaded {
		return nil
	}
	params := &schema.ListParams{Order: new(schema.ByAttention), Cursor: x.cursor, Detailed: true, Page: schema.Page{Limit: new(core.Int(pageSize))}}
	page, err := methods.Invoke(conn, methods.List, params)
	if err != nil {
		return err
	}
	for i := range page.Sessions {
		x.putEntry(&page.Sessions[i])
	}
	x.version++
	if x.isLoaded = page.Next == nil; x.isLoaded {
		x.listEntries() // No request should have to wait for the first sort.
	} else {
		x.cursor = *page.Next
	}
	return nil
}

func (x *sessionIndex) putEntry(session *schema.SessionEntry) {
	x.version++
	x.isSorted = false
	entry, goal := x.entries[session.Session], session.Goal
	if goal == nil && session.Fault == nil {
		if entry != nil {
			entry.seq = 0
			delete(x.entries, session.Session)
		}
		return
	}
	if entry == nil {
		entry = new(indexEntry)
		x.entries[session.Session], x.sorted = entry, append(x.sorted, entry)
	}
	*entry = indexEntry{session: session.Session, searchText: strings.ToLower(session.Session), seq: max(1, session.Seq), changedAt: int64(session.ChangedAt)}
	if goal == nil {
		entry.urgency = 2
		return
	}
	entry.searchText += "\n" + strings.ToLower(goal.Objective[:min(len(goal.Objective), maxSearchedBytes)])
	entry.spend = core.Spend{Tokens: goal.Usage.Tokens, CostMicros: goal.Usage.CostMicros}
	switch goal.Phase {
	case core.Active:
		entry.group = activeGroup
	case core.Paused:
		entry.group = pausedGroup
	case core.Complete:
		entry.group = completeGroup
	default:
		if code := goal.BlockedReason.Code; code == core.NeedsInput || code == core.NeedsReview {
			entry.urgency = 1
		}
	}
}

// listEntries returns every entry in list order.
func (x *sessionIndex) listEntries() []*indexEntry {
	if x.isSorted {
		return x.sorted
	}
	x.sorted = slices.DeleteFunc(x.sorted, func(entry *indexEntry) bool { return entry.seq == 0 })
	slices.SortFunc(x.sorted, func(a, b *indexEntry) int {
		if order := cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(b.urgency, a.urgency), cmp.Compare(b.changedAt, a.changedAt)); order != 0 {
			return order
		}
		return strings.Compare(a.session, b.session)
	})
	x.isSorted = true
	return x.sorted
}

// searchResult is one page of the sessions that match a query, and the totals of all of them.
type searchResult struct {
	page        []indexEntry
	matchCount  int
	groupCounts [groupCount]int
	spend       core.Spend
}

// searchEntries matches the sessions whose name or objective contains every word of query, in any letter case.
func (x *sessionIndex) searchEntries(query string, offset, limit int) searchResult {
	var result searchResult
	words := strings.Fields(strings.ToLower(query))
	for _, entry := range x.listEntries() {
		if slices.ContainsFunc(words, func(word string) bool { return !strings.Contains(entry.searchText, word) }) {
			continue
		}
		if result.matchCount >= offset && len(result.page) < limit {
			result.page = append(result.page, *entry)
		}
		result.matchCount++
		result.groupCounts[entry.group]++
		result.spend.Tokens = min(core.MaxInt, result.spend.Tokens+entry.spend.Tokens)
		result.spend.CostMicros = min(core.MaxInt, result.spend.CostMicros+entry.spend.CostMicros)
	}
	return result
}
