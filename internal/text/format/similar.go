package format

import (
	"cmp"
	"slices"
	"strings"
)

// FindSimilar returns up to limit names that are similar to input, closest first. A name is similar if its edit
// distance is at most 2 (less for short input), or if it contains input. Case is ignored, and ties keep their order.
func FindSimilar(input string, names []string, limit int) []string {
	type match struct {
		name     string
		distance int
	}
	input = strings.ToLower(input)
	runes := []rune(input)
	maxDistance := min(2, len(runes)/3)
	var matches []match
	for _, name := range names {
		lower := strings.ToLower(name)
		distance := computeEditDistance(runes, []rune(lower), maxDistance)
		if distance <= maxDistance || len(runes) >= 3 && strings.Contains(lower, input) {
			matches = append(matches, match{name, distance})
		}
	}
	slices.SortStableFunc(matches, func(a, b match) int { return cmp.Compare(a.distance, b.distance) })
	var similar []string
	for _, found := range matches[:min(limit, len(matches))] {
		similar = append(similar, found.name)
	}
	return similar
}

// computeEditDistance returns the edit distance of a and b, counting insertions, deletions, substitutions and adjacent
// transpositions. The result is capped at maxDistance+1, which keeps a search of many names fast.
func computeEditDistance(a, b []rune, maxDistance int) int {
	for len(a) > 0 && len(b) > 0 && a[0] == b[0] {
		a, b = a[1:], b[1:]
	}
	switch {
	case len(a) == 0 || len(b) == 0:
		return min(len(a)+len(b), maxDistance+1)
	case maxDistance == 0 || len(a) > len(b)+maxDistance || len(b) > len(a)+maxDistance:
		return maxDistance + 1
	}
	remaining := maxDistance - 1
	rest := min(computeEditDistance(a[1:], b, remaining), computeEditDistance(a, b[1:], remaining), computeEditDistance(a[1:], b[1:], remaining))
	if len(a) > 1 && len(b) > 1 && a[0] == b[1] && a[1] == b[0] {
		rest = min(rest, computeEditDistance(a[2:], b[2:], remaining))
	}
	return 1 + rest
}
