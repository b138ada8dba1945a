package methods

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// attentionGroup is one segment of the order by attention. It is a range of the store's index, most
// recent first, so a page reads few more sessions than it returns, regardless of the store's size.
type attentionGroup struct {
	phases []core.Phase
	// filter selects among the sessions in those phases. nil selects all.
	filter func(*schema.SessionEntry) bool
}

var attentionGroups = []attentionGroup{
	// A log that goal-sidecar did not write has no indexed phase, and is the most likely to be corrupt.
	{phases: []core.Phase{core.UnknownPhase}},
	{phases: []core.Phase{core.Blocked}},
	{phases: []core.Phase{core.Active}, filter: func(entry *schema.SessionEntry) bool { return !hasDriver(entry) }},
	{phases: []core.Phase{core.Active}, filter: hasDriver},
	{phases: []core.Phase{core.Paused, core.Complete}},
}

func hasDriver(entry *schema.SessionEntry) bool { return entry.Driver != nil && entry.Driver.Holds }

// attentionCursor is a pagination cursor: an index in attentionGroups, and the position of the last session read in that group.
type attentionCursor struct {
	group    int
	position int64
}

const attentionCursorFormat = "attention.%d.%d"

func (c attentionCursor) encodeCursor() string {
	return fmt.Sprintf(attentionCursorFormat, c.group, c.position)
}

func parseAttentionCursor(encoded string) (attentionCursor, error) {
	cursor := attentionCursor{position: core.Latest}
	if encoded == "" {
		return cursor, nil
	}
	_, err := fmt.Sscanf(encoded, attentionCursorFormat, &cursor.group, &cursor.position)
	if err != nil || cursor.encodeCursor() != encoded || cursor.group < 0 || cursor.group >= len(attentionGroups) {
		return cursor, newInvalidCursorError(encoded)
	}
	return cursor, nil
}

// listByAttention returns a page in which the sessions that need a user's action come first.
func (r request) listByAttention(p *schema.ListParams) (*schema.ListResult, error) {
	cursor, err := parseAttentionCursor(p.Cursor)
	if err != nil {
		return nil, err
	}
	page, limiter := &schema.ListResult{}, pageLimiter{request: r, limit: p.Size()}
	for page.Next == nil && cursor.group < len(attentionGroups) {
		group := attentionGroups[cursor.group]
		candidates, drivers, err := r.listGroupCandidates(group, cursor.position, p)
		if err != nil {
			return nil, err
		}
		for _, candidate := range candidates {
			// Only a manually inserted row can have an invalid session name.
			if core.CheckSession("", candidate.Session) != nil {
				cursor.position = candidate.Position
				continue
			}
			state, err := r.Load(candidate.Session)
			if err != nil {
				return nil, err
			}
			entry := r.buildSessionEntry(candidate.Session, state)
			entry.Driver = drivers[candidate.Session].buildStatus(state)
			if matchesPhaseFilter(state, p.Phase) && (group.filter == nil || group.filter(&entry)) {
				if !limiter.tryAdd(schema.ViewSize(state.Goal()) + len(candidate.Session)) {
					page.Next = new(cursor.encodeCursor())
					break
				}
				page.Sessions = append(page.Sessions, entry)
			}
			cursor.position = candidate.Position
		}
		if len(candidates) <= p.Size() {
			cursor = attentionCursor{group: cursor.group + 1, position: core.Latest}
		}
	}
	slices.SortStableFunc(page.Sessions, func(a, b schema.SessionEntry) int { return cmp.Compare(computeUrgency(&b), computeUrgency(&a)) })
	return page, nil
}

// listGroupCandidates returns up to p.Size()+1 candidates of group whose position is below before, and their driver leases.
func (r request) listGroupCandidates(group attentionGroup, before int64, p *schema.ListParams) ([]core.Candidate, map[string]*driverLease, error) {
	phases := slices.DeleteFunc(listIndexedPhases(p.Phase), func(phase core.Phase) bool { return !slices.Contains(group.phases, phase) })
	if len(phases) == 0 {
		return nil, nil, nil
	}
	query := core.CandidateQuery{Phases: phases, Recent: true, After: core.Candidate{Position: before}, Limit: p.Size() + 1}
	candidates, err := r.Tx().ListCandidates(query)
	if err != nil {
		return nil, nil, err
	}
	var sessions []string
	for _, candidate := range candidates {
		sessions = append(sessions, candidate.Session)
	}
	drivers, err := r.loadDriverLeases(sessions...)
	return candidates, drivers, err
}

// computeUrgency returns the descending sort key within a page. It uses replayed state that the index does not have.
func computeUrgency(entry *schema.SessionEntry) int {
	switch {
	case entry.Fault != nil:
		return 4
	case format.NeedsInput(entry.Goal):
		return 3
	case entry.Goal.Phase == core.Blocked:
		return 2
	case entry.Goal.Phase != core.Active:
		return -1
	case hasDriver(entry):
		return 0
	default:
		return 1
	}
}
