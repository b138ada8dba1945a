//go:build linux

package workspace

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestSnapshot_SelectsFiles(t *testing.T) {
	f := newRepository(t, `printf '*.log\nbuild/\n' > .gitignore; echo 1 > tracked.log; git add -f tracked.log; commit
		mkdir -p build .git/info; touch build/out debug.log local global new.txt; mkfifo pipe; rm a.txt
		echo local > .git/info/exclude; echo global > .git/ignore; git config core.excludesFile "$PWD/.git/ignore"`)
	f.requirePaths(f.createCheckpoint(), ".gitignore", "new.txt", "src/b.txt", "tracked.log")

	// A file of the baseline stays recorded when it becomes ignored. A later file does not.
	f.runShell("touch later.txt")
	f.createCheckpoint()
	f.runShell("echo '*.txt' >> .gitignore")
	f.requirePaths(f.createCheckpoint(), ".gitignore", "new.txt", "src/b.txt", "tracked.log")
}

func TestCheckpoint_LeavesRepositoryUntouched(t *testing.T) {
	f := newRepository(t, `echo stashed > a.txt; git -c user.name=A -c user.email=a@b stash -q
		echo staged > a.txt; git add a.txt; echo dirty > a.txt; echo '* filter=spy' > .gitattributes
		mkdir .git/hooks; printf '#!/bin/sh\ntouch "%s/.git/ran"; exit 1\n' "$PWD" > .git/hooks/spy; chmod +x .git/hooks/spy
		for hook in reference-transaction post-index-change pre-commit post-checkout; do cp .git/hooks/spy .git/hooks/$hook; done
		for key in core.fsmonitor filter.spy.clean filter.spy.smudge gpg.program diff.external; do git config $key "$PWD/.git/hooks/spy"; done
		git config filter.spy.required true; git config commit.gpgSign true; touch -d yesterday src/b.txt`)
	readMetadata := func() map[string]string { return readTree(t, f.directory+"/.git", "objects", "goal-sidecar") }
	before := readMetadata()
	// These are set when the command runs from a hook of another repository.
	for _, name := range []string{"GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_OBJECT_DIRECTORY", "GIT_AUTHOR_DATE"} {
		t.Setenv(name, filepath.Join(t.TempDir(), "other"))
	}
	start := f.createCheckpoint()
	f.runShell("echo changed > a.txt")
	testkit.Must(f.ListChanges(t.Context(), start, f.createCheckpoint()))
	f.restoreCheckpoint(start)
	requireFiles(t, readMetadata(), before)
	requireList(t, strings.Fields(f.runShell("cat a.txt; env -i git show "+start+"^:a.txt")), "dirty", "staged")
}

func TestOpen_SelectsRootAndRepository(t *testing.T) {
	f := newRepository(t, "echo scratch > .gitignore; mkdir scratch; touch scratch/c.txt; git worktree add -q .git/linked")
	for directory, expected := range map[string]struct {
		root      string
		isPrivate bool
	}{"src": {"", false}, ".git/linked/src": {".git/linked", false}, "scratch": {"scratch", true}} {
		w := testkit.Must(Open(t.Context(), filepath.Join(f.directory, directory), f.options))
		if w.Root != filepath.Join(f.directory, expected.root) || w.isPrivate() != expected.isPrivate {
			t.Errorf("%s has location %+v", directory, w.Location)
		}
	}
}

func TestOpen_FailsWithoutGit(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	if _, err := Open(t.Context(), t.TempDir(), Options{}); !errors.Is(err, ErrGitNotInstalled) {
		t.Fatal(err)
	}
}

func TestReopen_RetainsPrivateRepositoryAfterGitInit(t *testing.T) {
	f := newFixture(t, "echo a > a.txt")
	f.createCheckpoint()
	f.runShell("git init -q; echo b > b.txt")
	f.Workspace = testkit.Must(Reopen(t.Context(), f.Location, f.options))
	f.restoreCheckpoint(f.start)
	requireList(t, strings.Fields(f.runShell("ls -A")), ".git", "a.txt")
}

func TestSnapshot_OmitsDatabaseAndOwnOutput(t *testing.T) {
	f := newFixture(t, "touch a.txt goals.db goals.db-wal goals.dbx nohup.out")
	f.options = Options{
		DataDirectory: f.directory + "/data", Excluded: []string{f.directory + "/goals.db", f.directory + "/goals.db-wal"},
		OutputFiles: []os.FileInfo{testkit.Must(os.Stat(f.directory + "/nohup.out"))},
	}
	f.requirePaths(f.createCheckpoint(), "a.txt", "goals.dbx")

	// The process that restores does not know the output file.
	f.options.OutputFiles, f.Workspace = nil, nil
	f.openWorkspace()
	requireList(t, f.restoreCheckpoint(f.start).Retained, "nohup.out")
	f.runShell("ls goals.db goals.db-wal nohup.out data")
}

func TestSnapshot_EnforcesLimits(t *testing.T) {
	f := newRepository(t, "head -c 5000 /dev/zero > large")
	for _, options := range []Options{{MaxFiles: 2}, {MaxBytes: 5000}} {
		_, err := testkit.Must(Open(t.Context(), f.directory, options)).TakeSnapshot(t.Context(), "")
		if _, ok := errors.AsType[*TooLargeError](err); !ok {
			t.Fatalf("%+v gives error %v", options, err)
		}
	}
	f.options.MaxBytes = 6000
	f.createCheckpoint()
	f.runShell("head -c 7000 /dev/zero > huge; touch small")
	snapshot := testkit.Must(f.TakeSnapshot(t.Context(), f.start))
	requireList(t, snapshot.Skipped, "huge")
	f.requirePaths(snapshot.Tree, "a.txt", "large", "small", "src/b.txt")
}

// rerunUnprivileged runs the current test in a process without root's access to every file, and reports whether it did.
func rerunUnprivileged(t *testing.T) bool {
	if os.Getuid() != 0 {
		return false
	}
	const nobody = 65534
	cmd := exec.Command("/proc/self/exe", "-test.run=^"+t.Name()+"$")
	cmd.Dir, cmd.Env = "/", []string{"PATH=" + os.Getenv("PATH")}
	cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
	if output, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return true
}

func TestSnapshot_SkipsUnreadableFiles(t *testing.T) {
	if rerunUnprivileged(t) {
		return
	}
	f := newRepository(t, "mkdir volume; echo 1 > volume/data; echo 2 > key; chmod 0 volume key")
	f.requirePaths(f.createCheckpoint(), "a.txt", "src/b.txt")
	f.runShell("chmod 700 volume key; echo changed > a.txt")
	requireList(t, f.restoreCheckpoint(f.start).Retained, "key", "volume/data")

	f.runShell("echo changed > a.txt")
	f.createCheckpoint()
	f.runShell("echo unsaved > a.txt; chmod 0 a.txt src")
	defer f.runShell("chmod 700 src")
	snapshot := testkit.Must(f.TakeSnapshot(t.Context(), f.start))
	f.requirePaths(snapshot.Tree, "a.txt", "key", "src/b.txt", "volume/data")
	_, err := f.Restore(t.Context(), RestoreOptions{Target: f.start, Baseline: f.start})
	if obstructed, ok := errors.AsType[*ObstructedError](err); !ok || obstructed.Obstacle != "a.txt" {
		t.Fatal(err)
	}
}

func TestCheckpoint_RecoversFromDamage(t *testing.T) {
	for name, script := range map[string]string{
		"stale locks":    "touch .git/goal-sidecar/checkpoint-index.lock .git/index.lock .git/" + testRef + ".lock",
		"corrupt index":  "echo garbage > .git/goal-sidecar/checkpoint-index",
		"pruned objects": "git update-ref -d " + testRef + "; git prune --expire=now",
	} {
		t.Run(name, func(t *testing.T) {
			f := newRepository(t, "echo untracked > c.txt; touch -d yesterday c.txt")
			f.createCheckpoint()
			f.runShell(script + "; echo d > d.txt")
			f.createCheckpoint()
			requireList(t, strings.Fields(f.runShell("git show "+testRef+":c.txt "+testRef+":d.txt")), "untracked", "d")
		})
	}
}

func TestCheckpoint_SurvivesKill(t *testing.T) {
	if directory := os.Getenv("CHECKPOINT_DIRECTORY"); directory != "" {
		(&fixture{t: t, directory: directory}).createCheckpoint()
		return
	}
	// The wrapper kills the checkpointing process when it starts a subcommand, which then runs as an orphan or dies with its lock file.
	wrapperDirectory := t.TempDir()
	wrapper := fmt.Sprintf("#!/bin/sh\ncase \"$*\" in *\"$KILL_AT\"*) kill -9 $PPID; eval \"$AFTER_KILL\";; esac\nexec %s \"$@\"\n", testkit.Must(exec.LookPath("git")))
	testkit.RequireNoError(t, os.WriteFile(wrapperDirectory+"/git", []byte(wrapper), 0o700))
	f := newRepository(t, "")
	for _, c := range [][2]string{
		{"init", ""}, {"update-index", "sleep 0.1"}, {"update-index", `touch "$GIT_INDEX_FILE.lock"; kill -9 $$`},
		{"write-tree", ""}, {"commit-tree", ""}, {"update-ref", `touch "$GIT_DIR/` + testRef + `.lock"; kill -9 $$`},
	} {
		f.runShell("echo line >> a.txt")
		cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
		cmd.Env = append(os.Environ(), "PATH="+wrapperDirectory+":"+os.Getenv("PATH"), "CHECKPOINT_DIRECTORY="+f.directory, "KILL_AT="+c[0], "AFTER_KILL="+c[1])
		if err := cmd.Run(); cmd.ProcessState.ExitCode() != -1 {
			t.Fatalf("the process was not killed at %s: %v", c[0], err)
		}
		f.runShell("git show " + f.createCheckpoint() + ":a.txt | cmp - a.txt")
	}
	f.runShell("git gc -q --prune=now; git fsck --strict; git show " + f.start)
}

func TestAcquire_RejectsSecondHolder(t *testing.T) {
	w := newRepository(t, "").openWorkspace()
	testkit.Must(w.Acquire("a much longer name"))()
	release := testkit.Must(w.Acquire("first\nsession"))
	_, err := w.Acquire("second")
	if busy, ok := errors.AsType[*BusyError](err); !ok || busy.Session != "first\nsession" || busy.PID != os.Getpid() {
		t.Fatal(err)
	}
	release()
	testkit.Must(w.Acquire("second"))()
}

func TestBuildRef_IsValidAndDistinct(t *testing.T) {
	seen := map[string]bool{}
	for _, session := range []string{"a", "A", "a/b", "..", "x.lock", "@{", "-", "é😀", "a b\n~^:?*[\\", "\x00", strings.Repeat("ab-", 200)} {
		ref := BuildRef(session, "goal-1")
		if err := exec.Command("git", "check-ref-format", ref).Run(); err != nil || seen[ref] || ref == BuildRef(session, "goal-2") {
			t.Errorf("session %q has ref %q: %v", session, ref, err)
		}
		seen[ref] = true
	}
}

func TestDeleteRef_PrunesPrivateRepository(t *testing.T) {
	f := newFixture(t, "echo shared > a.txt")
	retained := f.createCheckpoint()
	testkit.RequireNoError(t, f.CreateRef(t.Context(), refPrefix+"fork", retained))
	f.runShell("echo secret > b.txt")
	deleted := f.createCheckpoint()
	for range 2 {
		testkit.RequireNoError(t, f.DeleteRef(t.Context(), testRef))
	}
	f.requirePaths(retained, "a.txt")
	if _, err := f.listPaths(t.Context(), deleted); err == nil {
		t.Fatal("the deleted checkpoint is still readable")
	}
}

// BenchmarkCheckpoint compares a checkpoint of 50,000 files, of which ten changed, with git status.
func BenchmarkCheckpoint(b *testing.B) {
	const fileCount, filesPerDirectory, changedCount = 50_000, 50, 10
	f := newFixture(b, "git init -q; git config gc.auto 0")
	getPath := func(i int) string {
		return fmt.Sprintf("%s/module%d/package%d/file%d.go", f.directory, i/1000, i/filesPerDirectory, i)
	}
	for i := range fileCount {
		testkit.RequireNoError(b, writeFile(getPath(i), fmt.Sprintln("package", i)))
	}
	time.Sleep(time.Second) // Git rereads a file that is as new as the index.
	f.runShell("commit")
	startTime := time.Now()
	previous := f.createCheckpoint()
	firstTime := time.Since(startTime)
	var statusTime, checkpointTime time.Duration
	for round := 0; b.Loop(); round++ {
		for i := range changedCount {
			testkit.RequireNoError(b, writeFile(getPath(i*fileCount/changedCount), fmt.Sprintln("round", round)))
		}
		startTime = time.Now()
		f.runShell("exec git --no-optional-locks status --porcelain")
		statusTime += time.Since(startTime)
		startTime = time.Now()
		commit := f.createCheckpoint()
		changes := testkit.Must(f.ListChanges(b.Context(), previous, commit))
		checkpointTime += time.Since(startTime)
		if len(changes) != changedCount {
			b.Fatalf("%d files changed", len(changes))
		}
		previous = commit
	}
	b.ReportMetric(firstTime.Seconds(), "first-s")
	b.ReportMetric(float64(statusTime.Milliseconds())/float64(b.N), "status-ms")
	b.ReportMetric(float64(checkpointTime.Milliseconds())/float64(b.N), "checkpoint-ms")
	b.ReportMetric(float64(checkpointTime)/float64(statusTime), "ratio")
}
