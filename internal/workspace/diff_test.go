//go:build unix

package workspace

import (
	"fmt"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestListChanges_ComparesWithWorkingTree(t *testing.T) {
	f := newRepository(t, "echo '* -diff' > .gitattributes")
	f.createCheckpoint()
	f.runShell(`seq 3 > a.txt; rm src/b.txt; printf '\0' > ':tab	bed'`)
	var actual []string
	for _, c := range testkit.Must(f.ListChanges(t.Context(), f.start, testkit.Must(f.TakeSnapshot(t.Context(), f.start)).Tree)) {
		actual = append(actual, fmt.Sprint(c.Path, " ", c.Status, " ", c.Insertions, c.Deletions, c.IsBinary))
	}
	requireList(t, actual, ":tab\tbed added 0 0 true", "a.txt modified 3 1 false", "src/b.txt deleted 0 1 false")
}

func TestReadDiff_TruncatesAndRestrictsPaths(t *testing.T) {
	f := newRepository(t, "")
	f.createCheckpoint()
	f.runShell("seq 100000 > a.txt; echo star > '*'")
	end := f.createCheckpoint()
	text, isTruncated, err := f.ReadDiff(t.Context(), f.start, end, 1000)
	if err != nil || !isTruncated || len(text) > 1000 || !strings.HasSuffix(text, "\n") || !strings.Contains(text, "-a\n+1\n") {
		t.Fatal(text, isTruncated, err)
	}
	text, isTruncated, err = f.ReadDiff(t.Context(), f.start, end, 1000, "*")
	if err != nil || isTruncated || !strings.HasSuffix(text, "+star\n") {
		t.Fatal(text, isTruncated, err)
	}
}

func TestListDiscarded(t *testing.T) {
	const dirty = "seq 10 >> a.txt; seq 100 120 > notes.txt; "
	for _, c := range []struct{ name, setup, agent, expected string }{
		{"reset and clean", dirty, "git reset -q --hard; git clean -fdq", "a.txt notes.txt"},
		{"reset and then edited", dirty, "git reset -q --hard; echo agent >> a.txt", "a.txt"},
		{"overwritten", dirty, "echo agent > notes.txt", "notes.txt"},
		{"reset with CRLF", "git config core.autocrlf true; " + dirty, "git reset -q --hard", "a.txt"},
		{"extended and committed", dirty, "echo agent >> a.txt; sed -i 's/^/  /; 1d' notes.txt; commit", ""},
		{"renamed", dirty, "mv notes.txt src/", ""},
		{"committed file deleted", dirty, "rm src/b.txt", ""},
		{"nested repository", "git init -q inner; cd inner; touch x y; commit; echo 1 > x", "cd inner; git reset -q --hard; rm y", "inner/x"},
		{"no repository", "rm -rf .git", "rm a.txt; echo agent > src/b.txt", "a.txt"},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newRepository(t, c.setup)
			f.createCheckpoint()
			f.runShell(c.agent)
			requireList(t, testkit.Must(f.ListDiscarded(t.Context(), f.start, f.createCheckpoint())), strings.Fields(c.expected)...)
		})
	}
}
