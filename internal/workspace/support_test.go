//go:build unix

package workspace

import (
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// TestMain hides the developer's git configuration, so no test has a user.name.
func TestMain(m *testing.M) {
	for _, name := range []string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"} {
		if err := os.Setenv(name, os.DevNull); err != nil {
			panic(err)
		}
	}
	os.Exit(m.Run())
}

const testRef = refPrefix + "test"

// fixture is a directory with a workspace.
type fixture struct {
	*Workspace
	t         testing.TB
	directory string
	options   Options
	// start is the first checkpoint.
	start string
}

// newFixture runs script in a new directory. The workspace is opened by the first checkpoint.
func newFixture(t testing.TB, script string) *fixture {
	f := &fixture{t: t, directory: t.TempDir(), options: Options{DataDirectory: filepath.Join(t.TempDir(), "data")}}
	f.runShell(script)
	return f
}

// newRepository returns a repository in which a.txt and src/b.txt are committed, after running script in it.
func newRepository(t testing.TB, script string) *fixture {
	return newFixture(t, "git init -q -b main --template=; mkdir src; echo a > a.txt; echo b > src/b.txt; commit\n"+script)
}

// runShell runs script, in which `commit` commits everything, and returns its output.
func (f *fixture) runShell(script string) string {
	f.t.Helper()
	const prelude = "commit() { git add -A; git -c user.name=Ann -c user.email=ann@example.com commit -q --allow-empty -m Work; }\n"
	cmd := exec.Command("sh", "-ec", prelude+script)
	cmd.Dir = f.directory
	output, err := cmd.CombinedOutput()
	if err != nil {
		f.t.Fatalf("%s: %v\n%s", script, err, output)
	}
	return string(output)
}

func (f *fixture) openWorkspace() *Workspace {
	if f.Workspace == nil {
		f.Workspace = testkit.Must(Open(f.t.Context(), f.directory, f.options))
	}
	return f.Workspace
}

func (f *fixture) createCheckpoint() string {
	f.t.Helper()
	snapshot, err := f.openWorkspace().TakeSnapshot(f.t.Context(), f.start)
	testkit.RequireNoError(f.t, err)
	return f.commitSnapshot(snapshot)
}

func (f *fixture) commitSnapshot(snapshot *Snapshot) string {
	f.t.Helper()
	commit, err := f.Commit(f.t.Context(), snapshot, CommitOptions{Ref: testRef, Subject: "Test", IsBaseline: f.start == ""})
	testkit.RequireNoError(f.t, err)
	if f.start == "" {
		f.start = commit
	}
	return commit
}

func (f *fixture) restoreCheckpoint(target string) *RestorePlan {
	f.t.Helper()
	plan, err := f.Restore(f.t.Context(), RestoreOptions{Target: target, Baseline: f.start})
	testkit.RequireNoError(f.t, err)
	return plan
}

func (f *fixture) requirePaths(revision string, expected ...string) {
	f.t.Helper()
	requireList(f.t, testkit.Must(f.listPaths(f.t.Context(), revision)), expected...)
}

func requireList(t testing.TB, actual []string, expected ...string) {
	t.Helper()
	if !slices.Equal(actual, expected) {
		t.Fatalf("got %q, expected %q", actual, expected)
	}
}

// readTree returns the type, executable bit and content of each file below root, without using git.
// It omits the files and directories named in omitted.
func readTree(t testing.TB, root string, omitted ...string) map[string]string {
	files := map[string]string{}
	testkit.RequireNoError(t, filepath.WalkDir(root, func(name string, entry fs.DirEntry, err error) error {
		relative := strings.TrimPrefix(name, root+"/")
		switch {
		case err != nil:
			return err
		case slices.Contains(omitted, entry.Name()) && entry.IsDir():
			return fs.SkipDir
		case slices.Contains(omitted, entry.Name()):
		case entry.Type() == fs.ModeSymlink:
			files[relative] = "symlink " + testkit.Must(os.Readlink(name))
		case entry.Type().IsRegular():
			files[relative] = fmt.Sprintf("%o %s", testkit.Must(entry.Info()).Mode()&0o100, testkit.Must(os.ReadFile(name)))
		}
		return nil
	}))
	return files
}

func (f *fixture) readFiles() map[string]string { return readTree(f.t, f.Root, ".git") }

func requireFiles(t testing.TB, actual, expected map[string]string) {
	t.Helper()
	all := maps.Clone(actual)
	maps.Copy(all, expected)
	for name := range all {
		if actual[name] != expected[name] {
			t.Errorf("%q is %.200q, expected %.200q", name, actual[name], expected[name])
		}
	}
	if t.Failed() {
		t.FailNow()
	}
}
