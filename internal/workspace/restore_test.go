//go:build unix

package workspace

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestRestore_RoundTrips(t *testing.T) {
	const submodule = `git init -q .git/origin; (cd .git/origin; echo lib > lib.c; echo '*.o' > .gitignore; commit)
		git -c protocol.file.allow=always submodule -q add "$PWD/.git/origin" vendor; commit; `
	for _, c := range []struct{ name, setup, subdirectory, agent string }{
		{name: "reset and clean", setup: "echo staged > a.txt; git add a.txt; echo dirty >> src/b.txt; mkdir notes; echo n > notes/n", agent: "git reset -q --hard; git clean -fdq"},
		{name: "unborn branch", setup: "rm -rf .git; git init -q; git add a.txt", agent: "rm a.txt; echo c > c.txt; commit"},
		{name: "no repository", setup: "rm -rf .git", agent: "rm -r src; echo c > c.txt"},
		{name: "empty directory", setup: "rm -rf .git a.txt src", agent: "echo c > c.txt"},
		{name: "SHA-256", setup: "rm -rf .git; git init -q --object-format=sha256; commit; echo 1 > a.txt; git add .; echo 2 > a.txt", agent: "git reset -q --hard"},
		{name: "subdirectory", setup: "echo dirty > a.txt", subdirectory: "src", agent: "git reset -q --hard; echo c > c.txt"},
		{name: "linked worktree", setup: "git worktree add -q .git/linked; echo dirty > .git/linked/a.txt", subdirectory: ".git/linked", agent: "git reset -q --hard"},
		{name: "submodule", setup: submodule + "echo dirty > vendor/lib.c; touch vendor/new.c vendor/lib.o", agent: "cd vendor; git reset -q --hard; git clean -fdq; touch other.c"},
		{name: "nested repositories", setup: "git init -q inner; echo i > inner/i; mkdir -p fake/.git; echo f > fake/f; git init -q corrupt; (cd corrupt; commit; rm -r .git/objects/??)", agent: "rm inner/i fake/f; git init -q new; echo n > new/n"},
		{name: "merge conflict", setup: "git checkout -qb other; echo 1 > a.txt; commit; git checkout -q main; echo 2 > a.txt; commit; ! git -c user.name=A -c user.email=a@b merge other", agent: "git merge --abort"},
		{name: "sparse checkout", setup: "git sparse-checkout set --sparse-index docs", agent: "git sparse-checkout disable; echo c > src/c.txt"},
		{name: "assume unchanged", setup: "git update-index --assume-unchanged a.txt; git update-index --skip-worktree src/b.txt", agent: "echo 1 > a.txt; echo 2 > src/b.txt"},
		{name: "file mode off", setup: "git config core.fileMode false", agent: "chmod +x a.txt"},
		{name: "file and directory swap", agent: "rm -r a.txt src; mkdir -p a.txt/empty; echo x > a.txt/x; echo y > src"},
		{name: "directory becomes symlink", setup: "mkdir other; echo other > other/b.txt; ln -s nowhere dangling", agent: "rm -r src dangling; ln -s other src"},
		{name: "agent ignores a file", setup: "echo notes > notes.txt", agent: "echo notes.txt > .gitignore; echo overwritten > notes.txt"},
		{name: "tracked and ignored", setup: "echo '*.txt' > .gitignore", agent: "rm a.txt; echo 2 > src/b.txt"},
		{name: "conversions", agent: "rm crlf.txt id.c utf16.md; echo 2 > large.bin", setup: `git config core.autocrlf true; git config filter.lfs.clean 'echo pointer'; git config filter.lfs.smudge 'echo content'
			printf '*.txt text eol=crlf\n*.c ident\n*.bin filter=lfs -text\n*.md working-tree-encoding=UTF-16\n' > .gitattributes
			printf 'a\r\nb\nc\r' > crlf.txt; echo '$Id: x $' > id.c; echo 1 > large.bin; echo odd! > utf16.md`},
	} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			f := newRepository(t, c.setup)
			f.directory = filepath.Join(f.directory, c.subdirectory)
			f.createCheckpoint()
			before := f.readFiles()
			f.runShell(c.agent)
			after := f.readFiles()
			plan := f.restoreCheckpoint(f.start)
			requireFiles(t, f.readFiles(), before)
			if len(plan.Changes) == 0 {
				t.Fatal("the restore changed nothing")
			}
			f.restoreCheckpoint(f.commitSnapshot(plan.Backup))
			requireFiles(t, f.readFiles(), after)
		})
	}
}

func TestRestore_RetainsIgnoredFiles(t *testing.T) {
	f := newRepository(t, `printf '.env\nbuild/\n' > .gitignore; echo cache > src/.gitignore; mkdir build; touch .env build/out src/cache`)
	f.createCheckpoint()
	// The agent exposes the ignored files, commits them, and ignores a file of its own.
	f.runShell("rm src/.gitignore; echo '*.tmp' > .gitignore; mkdir new; touch new/a.tmp new/b.txt; commit")
	f.createCheckpoint()
	requireList(t, f.restoreCheckpoint(f.start).Retained, ".env", "build/out", "src/cache")
	f.runShell("ls .env build/out src/cache src/.gitignore new/a.tmp; test ! -e new/b.txt")
}

func TestRestore_BacksUpIgnoredFileThatItOverwrites(t *testing.T) {
	f := newRepository(t, "")
	f.createCheckpoint()
	f.runShell("echo first > settings")
	target := f.createCheckpoint()
	f.runShell("echo settings > .gitignore; echo second > settings")
	f.restoreCheckpoint(f.commitSnapshot(f.restoreCheckpoint(target).Backup))
	requireList(t, strings.Fields(f.runShell("cat settings")), "second")
}

func TestRestore_RejectsObstacleBeforeAnyChange(t *testing.T) {
	for obstacle, script := range map[string]string{
		"a.txt/x.o": "rm a.txt; mkdir a.txt; touch a.txt/x.o",
		"src":       "git rm -qr src; touch src; echo src >> .gitignore",
	} {
		f := newRepository(t, "echo '*.o' > .gitignore")
		f.createCheckpoint()
		f.runShell(script + "; touch new.txt")
		before := f.readFiles()
		_, err := f.Restore(t.Context(), RestoreOptions{Target: f.start, Baseline: f.start})
		if obstructed, ok := errors.AsType[*ObstructedError](err); !ok || obstructed.Obstacle != obstacle {
			t.Fatalf("expected obstacle %s, got %v", obstacle, err)
		}
		requireFiles(t, f.readFiles(), before)
	}
}

func TestRestore_MatchesPathsAndRetainsPermissions(t *testing.T) {
	f := newRepository(t, "chmod 600 src/b.txt")
	f.createCheckpoint()
	f.runShell("echo 1 > a.txt; echo 2 > src/b.txt; mkdir src/new; touch src/new/c.txt")
	testkit.Must(f.Restore(t.Context(), RestoreOptions{Target: f.start, Baseline: f.start, Match: func(name string) bool { return strings.HasPrefix(name, "src/") }}))
	requireList(t, strings.Fields(f.runShell("cat a.txt src/b.txt; ls src; stat -c %a src/b.txt")), "1", "b", "b.txt", "600")
}

// mutateRandomly creates, replaces or deletes one path below root. Names collide often, so files, links and directories replace each other.
func mutateRandomly(t *testing.T, random *rand.Rand, root string) {
	names := []string{"a", "A", "b.txt", "-rf", ":(top)x", "*", "sp ace ", "new\nline", "tab\t\"q\"", "é😀", "\xff\xfe", "back\\slash", "git~1", "CON", ".hidden"}
	name := root
	for range 1 + random.IntN(3) {
		if info, err := os.Lstat(name); err != nil || !info.IsDir() {
			testkit.RequireNoError(t, errors.Join(os.RemoveAll(name), os.Mkdir(name, 0o755)))
		}
		name += "/" + names[random.IntN(len(names))]
	}
	testkit.RequireNoError(t, os.RemoveAll(name))
	switch random.IntN(6) {
	case 0:
	case 1:
		testkit.RequireNoError(t, os.Symlink([]string{"a", "..", "nowhere"}[random.IntN(3)], name))
	default:
		var content []byte
		for range random.IntN(6) {
			content = append(content, []string{"\r\n", "\n", "\x00", "$Id$", "\xef\xbb\xbf", "x", strings.Repeat("long", 20_000)}[random.IntN(7)]...)
		}
		testkit.RequireNoError(t, os.WriteFile(name, content, []os.FileMode{0o644, 0o755}[random.IntN(2)]))
	}
}

func TestRestore_RestoresRandomTreesByteForByte(t *testing.T) {
	const checkpointCount, mutationCount = 5, 25
	for range testkit.SelectSize(4, 200) {
		seed := rand.Uint64()
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			f := newRepository(t, `git config core.autocrlf true; git config core.safecrlf false; git config core.protectNTFS false
				echo '* text=auto ident' > .gitattributes; echo ignored > .gitignore; echo 1 > ignored`)
			var commits []string
			var trees []map[string]string
			for range checkpointCount {
				for range mutationCount {
					mutateRandomly(t, random, f.directory)
				}
				f.runShell([]string{"", "git add -A", "commit", "git reset -q --hard"}[random.IntN(4)])
				commits = append(commits, f.createCheckpoint())
				trees = append(trees, f.readFiles())
			}
			for _, i := range random.Perm(checkpointCount) {
				mutateRandomly(t, random, f.directory)
				f.restoreCheckpoint(commits[i])
				requireFiles(t, f.readFiles(), trees[i])
			}
		})
	}
}
