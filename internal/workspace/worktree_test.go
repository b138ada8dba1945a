//go:build unix

package workspace

import (
	"os"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestWorktree_CommitsOnItsOwnBranch(t *testing.T) {
	f := newRepository(t, `echo dirty > a.txt; git config commit.gpgSign true; git config gpg.program false
		mkdir .git/hooks; ln -s /bin/false .git/hooks/pre-commit; ln -s /bin/false .git/hooks/post-checkout`)
	worktree := testkit.Must(CreateWorktree(t.Context(), f.directory+"/src", "My goal", f.options.DataDirectory))
	if !worktree.OmitsChanges || worktree.Directory != worktree.Root+"/src" || !strings.HasPrefix(worktree.Branch, "goal/my-goal-") {
		t.Fatalf("%+v", worktree)
	}
	commitFile := func(name string) {
		testkit.RequireNoError(t, writeFile(worktree.Directory+"/"+name, name))
		testkit.RequireNoError(t, worktree.CommitChanges(t.Context(), "Add-"+name))
	}
	commitFile("c")
	commitFile("c")
	testkit.RequireNoError(t, os.RemoveAll(worktree.Root))
	testkit.RequireNoError(t, worktree.EnsureExists(t.Context()))
	f.runShell("git config user.name Bob; git config user.email bob@example.com")
	commitFile("d")
	requireList(t, strings.Fields(f.runShell("git log --format='%an %s' "+worktree.Branch)), "Bob", "Add-d", "goal-sidecar", "Add-c", "Ann", "Work")
	requireList(t, strings.Fields(f.runShell("git status --short --branch")), "##", "main", "M", "a.txt")

	f.runShell("git -C " + worktree.Root + " -c core.hooksPath=none checkout -qb other")
	testkit.RequireContains(t, worktree.CommitChanges(t.Context(), "Elsewhere").Error(), "no longer on branch")
	testkit.RequireNoError(t, worktree.Remove(t.Context()))
	requireList(t, strings.Fields(f.runShell("git branch --format='%(refname:short)'")), "main", "other")
}

func TestCreateWorktree_RequiresCommit(t *testing.T) {
	for script, expected := range map[string]string{"": "not in a git repository", "git init -q": "has no commit"} {
		f := newFixture(t, script)
		_, err := CreateWorktree(t.Context(), f.directory, "s", f.options.DataDirectory)
		testkit.RequireContains(t, err.Error(), expected)
	}
}
