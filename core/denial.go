package core

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// maxDistinctDenials is the number of denials that are listed separately. Later ones are added to the count of one of the same kind.
	maxDistinctDenials = 10
	// maxDenials leaves capacity for one more denial of each tool kind.
	maxDenials          = 2 * maxDistinctDenials
	maxDenialKindBytes  = 64
	maxDenialTitleBytes = 200
)

// Denial is a tool call for which the agent requested permission and did not get it.
type Denial struct {
	// The kind of tool call, as --allow names it. It is absent if no --allow would have approved the call.
	Kind string `json:"kind,omitzero"`
	// The agent's description of the call.
	Title string `json:"title"`
	// The number of denied requests. The default is 1.
	Count Int `json:"count,omitzero"`
}

// MergeDenials returns a bounded list of the denials in lists, in which equal ones are counted together.
func MergeDenials(lists ...[]Denial) []Denial {
	var merged []Denial
	for _, denial := range slices.Concat(lists...) {
		denial = Denial{TruncateMiddle(denial.Kind, maxDenialKindBytes), TruncateMiddle(denial.Title, maxDenialTitleBytes), min(max(denial.Count, 1), MaxInt)}
		index := slices.IndexFunc(merged, func(other Denial) bool { return other.Kind == denial.Kind && other.Title == denial.Title })
		if index < 0 && len(merged) >= maxDistinctDenials {
			index = slices.IndexFunc(merged, func(other Denial) bool { return other.Kind == denial.Kind })
		}
		if index >= 0 {
			merged[index].Count = addSaturating(merged[index].Count, denial.Count)
		} else if len(merged) < maxDenials {
			merged = append(merged, denial)
		}
	}
	return merged
}

// ListDeniedKinds returns the tool kinds that --allow would need in order to approve denials, in sorted order.
func ListDeniedKinds(denials []Denial) []string {
	var kinds []string
	for _, denial := range denials {
		if denial.Kind != "" {
			kinds = append(kinds, denial.Kind)
		}
	}
	slices.Sort(kinds)
	return slices.Compact(kinds)
}

// recordStallCauses retains the denials of the latest round that made progress, and of all rounds since.
func (s *streaks) recordStallCauses(end *End) {
	s.stallHint = end.StallHint
	if end.getProgress() == progressed {
		s.denials = nil
	}
	if end.Denials != nil {
		s.denials = MergeDenials(s.denials, end.Denials)
	}
}

// explainStall adds the known cause to a NoProgress reason. It becomes NeedsInput if progress stopped when a permission was denied.
func (s *streaks) explainStall(reason *BlockedReason) *BlockedReason {
	if reason == nil || reason.Code != NoProgress {
		return reason
	}
	if len(s.denials) == 0 {
		return &BlockedReason{NoProgress, Trim(reason.Message + " " + s.stallHint)}
	}
	hint := "Grant it in the agent's own settings"
	if kinds := ListDeniedKinds(s.denials); kinds != nil {
		hint = "--allow " + strings.Join(kinds, ",") + " would cover it"
	}
	title := cmp.Or(s.denials[len(s.denials)-1].Title, "a tool call")
	return &BlockedReason{NeedsInput, fmt.Sprintf("The agent has made no progress since it was denied a permission. %s: %s", hint, title)}
}

func countDenialBytes(denials []Denial) (size int) {
	for _, denial := range denials {
		size += len(denial.Kind) + len(denial.Title)
	}
	return size
}
