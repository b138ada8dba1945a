package methods

import (
	"os"
	"strings"
	"testing"
)

// Released versions stored the hashes in testdata/request_hashes.txt, whose lines are "HASH METHOD PARAMS".
// Never edit a line: a changed hash turns an idempotent retry across an upgrade into GOAL_REQUEST_CONFLICT.
// A new params field keeps the hashes if it is tagged omitzero.
func TestRequestHash_MatchesReleasedVersions(t *testing.T) {
	golden, err := os.ReadFile("testdata/request_hashes.txt")
	if err != nil {
		t.Fatal(err)
	}
	pinnedMethods := map[string]bool{}
	for line := range strings.Lines(string(golden)) {
		fields := strings.SplitN(strings.TrimSpace(line), " ", 3)
		expected, method, rawParams := fields[0], fields[1], fields[2]
		params, err := Lookup(method).Decode([]byte(rawParams))
		if err != nil {
			t.Fatalf("%s %s: %v", method, rawParams, err)
		}
		if actual, err := hashRequest(params.(writeParams)); err != nil || actual != expected {
			t.Errorf("%s %s: hash = %s, %v; expected %s", method, rawParams, actual, err, expected)
		}
		pinnedMethods[method] = true
	}
	for _, descriptor := range ListDescriptors() {
		if _, takesRequestID := descriptor.NewParams().(writeParams); takesRequestID && !pinnedMethods[descriptor.Name] {
			t.Errorf("%s takes a requestId but has no golden hash", descriptor.Name)
		}
	}
}
