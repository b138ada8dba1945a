package core

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMergeDenials_IsBoundedAndRetainsKindsAndCounts(t *testing.T) {
	var denials []Denial
	for i := range 500 {
		denials = MergeDenials(denials, []Denial{{Kind: "execute", Title: fmt.Sprint(i, strings.Repeat("é", 1000))}})
	}
	denials = MergeDenials(denials, []Denial{{Kind: "fetch", Title: "docs"}, {Kind: "fetch", Title: "docs", Count: 2}, {Title: "permanent"}})
	var total Int
	for _, denial := range denials {
		total += denial.Count
	}
	if len(denials) != maxDistinctDenials+2 || total != 504 || countDenialBytes(denials) > maxDenials*maxDenialTitleBytes {
		t.Fatalf("%d denials of %d bytes count %d requests", len(denials), countDenialBytes(denials), total)
	}
	if kinds := ListDeniedKinds(denials); !slices.Equal(kinds, []string{"execute", "fetch"}) {
		t.Fatalf("the kinds are %v", kinds)
	}
}
