package methods

import (
	"cmp"
	"encoding/base64"
	"maps"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleList(p *schema.ListParams) (*schema.ListResult, error) {
	listPage := r.listByIndex
	if p.Order != nil && *p.Order == schema.ByAttention {
		listPage = r.listByAttention
	}
	page, err := listPage(p)
	if err == nil && p.Detailed {
		err = r.addChangeTimes(page)
	}
	if err != nil || !p.Counted {
		return page, err
	}
	all, err := r.Tx().ListCandidates(core.CandidateQuery{Phases: listIndexedPhases(p.Phase), Limit: schema.MaxListCount})
	page.Count = core.Int(len(all))
	return page, err
}

// addChangeTimes sets ChangedAt of each entry. It needs a separate read, because replay does not load Record.Time.
func (r request) addChangeTimes(page *schema.ListResult) error {
	for i := range page.Sessions {
		entry := &page.Sessions[i]
		latest := core.Query{Session: entry.Session, After: entry.Seq - 1, Through: entry.Seq}
		err := r.Tx().ReadEvents(latest, func(record *core.Record) bool {
			entry.ChangedAt = core.Int(record.Time)
			return false
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// listByIndex returns a page in one of the orders that the store indexes.
func (r request) listByIndex(p *schema.ListParams) (*schema.ListResult, error) {
	page, states, err := r.listGoals(p)
	if err != nil {
		return nil, err
	}
	leases, err := r.loadDriverLeases(slices.Collect(maps.Keys(states))...)
	for i := range page.Sessions {
		entry := &page.Sessions[i]
		entry.Driver = leases[entry.Session].buildStatus(states[entry.Session])
	}
	return page, err
}

// listGoals returns a page without driver statuses, and the state of each session in it.
func (r request) listGoals(p *schema.ListParams) (*schema.ListResult, map[string]*core.State, error) {
	states := map[string]*core.State{}
	limiter := pageLimiter{request: r, limit: p.Size()}
	query, err := buildCandidateQuery(p)
	if err != nil {
		return nil, nil, err
	}
	page := &schema.ListResult{}
	for more := true; more; {
		var candidates []core.Candidate
		candidates, more, err = r.listCandidates(query)
		if err != nil {
			return nil, nil, err
		}
		for _, candidate := range candidates {
			if core.CheckSession("", candidate.Session) != nil {
				query.After = candidate
				continue // Only a manually inserted row can have an invalid session name.
			}
			state, err := r.Load(candidate.Session)
			if err != nil {
				return nil, nil, err
			}
			if matchesPhaseFilter(state, p.Phase) {
				if !limiter.tryAdd(schema.ViewSize(state.Goal()) + len(candidate.Session)) {
					page.Next = new(encodeIndexCursor(query))
					return page, states, nil
				}
				states[candidate.Session] = state
				page.Sessions = append(page.Sessions, r.buildSessionEntry(candidate.Session, state))
			}
			query.After = candidate
		}
	}
	return page, states, nil
}

// matchesPhaseFilter uses a corrupt session's last valid phase, so that a filter does not hide it.
func matchesPhaseFilter(state *core.State, phase *core.Phase) bool {
	if phase != nil {
		return state.IndexPhase() == *phase
	}
	return state.Goal() != nil || state.Fault != nil
}

func (r request) buildSessionEntry(session string, state *core.State) schema.SessionEntry {
	entry := schema.SessionEntry{GoalStatus: schema.GoalStatus{Session: session, Current: r.Current(session, state)}}
	if state.Fault != nil {
		entry.Goal, entry.Fault = nil, state.Fault
	}
	return entry
}

// listCandidates returns the store's next page of candidates, merged with the known corrupt sessions in the same range.
func (r request) listCandidates(query core.CandidateQuery) (found []core.Candidate, more bool, err error) {
	found, err = r.Tx().ListCandidates(query)
	if err != nil {
		return nil, false, err
	}
	order := func(a, b core.Candidate) int {
		if query.Recent {
			return cmp.Compare(b.Position, a.Position)
		}
		return cmp.Compare(a.Session, b.Session)
	}
	more, stored := len(found) == query.Limit, found
	for session, position := range r.Faults() {
		fault := core.Candidate{Session: session, Position: position}
		if order(query.After, fault) < 0 && (!more || order(fault, stored[len(stored)-1]) < 0) &&
			!slices.ContainsFunc(stored, func(c core.Candidate) bool { return c.Session == session }) {
			found = append(found, fault)
		}
	}
	slices.SortFunc(found, order)
	return found, more, nil
}

func buildCandidateQuery(p *schema.ListParams) (core.CandidateQuery, error) {
	query := core.CandidateQuery{
		Phases: listIndexedPhases(p.Phase),
		Recent: p.Order != nil && *p.Order == schema.ByRecent,
		After:  core.Candidate{Position: core.Latest},
		Limit:  p.Size() + 1,
	}
	if p.Cursor == "" {
		return query, nil
	}
	_, key, _ := strings.Cut(p.Cursor, ".")
	if query.Recent {
		query.After.Position, _ = strconv.ParseInt(key, 10, 64)
	} else {
		session, _ := base64.RawURLEncoding.DecodeString(key)
		query.After.Session = string(session)
	}
	if encodeIndexCursor(query) != p.Cursor {
		return query, newInvalidCursorError(p.Cursor)
	}
	return query, nil
}

func newInvalidCursorError(cursor string) error {
	return core.Errorf(core.InvalidParams, "cursor %s is not the next of a page in this order", core.Excerpt(cursor))
}

// listIndexedPhases returns the values of Record.Phase under which a goal in phase may be indexed. A nil phase means any.
func listIndexedPhases(phase *core.Phase) []core.Phase {
	if phase != nil {
		return []core.Phase{core.UnknownPhase, *phase}
	}
	return append([]core.Phase{core.UnknownPhase}, core.Phases...)
}

// CursorBefore returns a pagination cursor, for the order by session, positioned just before the sessions that start with prefix.
func CursorBefore(prefix string) string {
	last, size := utf8.DecodeLastRuneInString(prefix)
	before := prefix[:len(prefix)-size]
	if size > 0 && utf8.ValidRune(last-1) {
		before += string(last-1) + string(utf8.MaxRune)
	}
	return encodeIndexCursor(core.CandidateQuery{After: core.Candidate{Session: before}})
}

func encodeIndexCursor(query core.CandidateQuery) string {
	if query.Recent {
		return "recent." + strconv.FormatInt(query.After.Position, 10)
	}
	return "session." + base64.RawURLEncoding.EncodeToString([]byte(query.After.Session))
}
