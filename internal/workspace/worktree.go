package workspace

import (
	"context"
	"crypto/rand"
	"fmt"
	"os"
	"path/filepath"
)

const (
	// worktreesDirectory is the parent of the worktrees, inside the data directory.
	worktreesDirectory = "worktrees"
	// branchPrefix precedes a worktree's name in the name of its branch.
	branchPrefix = "goal/"
)

// Worktree is a linked working tree with a branch of its own.
type Worktree struct {
	Location
	Branch string
	// Directory corresponds to the directory that the worktree was created from, which may be below the root.
	Directory string
	// OmitsChanges is set if the original working tree has uncommitted changes, which the worktree lacks.
	OmitsChanges bool
}

// CreateWorktree checks out the HEAD of directory's repository on a new branch for session, under dataDirectory.
func CreateWorktree(ctx context.Context, directory, session, dataDirectory string) (*Worktree, error) {
	directory, err := resolvePath(directory)
	if err != nil {
		return nil, err
	}
	found, err := discoverRepository(ctx, directory)
	if err != nil {
		return nil, err
	}
	if found == nil {
		return nil, fmt.Errorf("cannot create a worktree: %s is not in a git repository", directory)
	}
	git := newGitCommand(found.root)
	if git.runCommand(ctx, "rev-parse", "--quiet", "--verify", "HEAD") != nil {
		return nil, fmt.Errorf("cannot create a worktree: the current branch of %s has no commit", found.root)
	}
	uncommitted, _, err := readStatus(ctx, git, "")
	if err != nil {
		return nil, err
	}
	if err := createDataDirectory(dataDirectory); err != nil {
		return nil, err
	}
	dataDirectory, err = resolvePath(dataDirectory)
	if err != nil {
		return nil, err
	}
	name := buildName(session, rand.Text())
	root := filepath.Join(dataDirectory, worktreesDirectory, name)
	worktree := &Worktree{Location: Location{root, found.commonDirectory}, Branch: branchPrefix + name, Directory: root, OmitsChanges: len(uncommitted) > 0}
	if err := git.runCommand(ctx, "worktree", "add", "--quiet", "--no-track", "-b", worktree.Branch, root, "HEAD"); err != nil {
		return nil, err
	}
	if relative, isInside := makeRelative(found.root, directory); isInside {
		worktree.Directory = filepath.Join(root, relative)
	}
	return worktree, os.MkdirAll(worktree.Directory, 0o777)
}

// IsInWorktree reports whether directory is in a worktree that CreateWorktree made under dataDirectory.
func IsInWorktree(directory, dataDirectory string) bool {
	if resolved, err := resolvePath(dataDirectory); err == nil {
		dataDirectory = resolved
	}
	_, isInside := makeRelative(filepath.Join(dataDirectory, worktreesDirectory), directory)
	return isInside
}

// GetWorktree returns the worktree that CreateWorktree made at w's root, or nil.
func (w *Workspace) GetWorktree() *Worktree {
	if w.isPrivate() || !IsInWorktree(w.Root, w.options.DataDirectory) {
		return nil
	}
	return &Worktree{Location: w.Location, Branch: branchPrefix + filepath.Base(w.Root), Directory: w.Root}
}

// GetName returns the name by which git worktree identifies t. It needs no quoting in a shell.
func (t *Worktree) GetName() string { return filepath.Base(t.Root) }

// IsDirty reports whether the worktree has uncommitted changes, or its status cannot be read.
func (t *Worktree) IsDirty(ctx context.Context) bool {
	status, err := newNestedGitCommand(t.Root).readLine(ctx, "status", "--porcelain", "--untracked-files=normal")
	return err != nil || status != ""
}

// EnsureExists checks the branch out again if the worktree's directory has been removed.
func (t *Worktree) EnsureExists(ctx context.Context) error {
	if pathExists(t.Root) {
		return nil
	}
	// --force replaces the registration of a worktree that was removed without git.
	return t.newRefCommand().runCommand(ctx, "worktree", "add", "--quiet", "--force", "--end-of-options", t.Root, t.Branch)
}

// Remove deletes the worktree and its branch. It is for a worktree in which no work has been done.
func (t *Worktree) Remove(ctx context.Context) error {
	git := t.newRefCommand()
	if err := git.runCommand(ctx, "worktree", "remove", "--force", t.Root); err != nil {
		return err
	}
	return git.runCommand(ctx, "update-ref", "-d", "refs/heads/"+t.Branch)
}

// CommitChanges commits all changes in the worktree to its branch, if there are any.
// Unlike a checkpoint, the commit is meant to be merged, so the user's filters and identity apply. Hooks and signing do not.
func (t *Worktree) CommitChanges(ctx context.Context, message string) error {
	git := newNestedGitCommand(t.Root)
	head, err := git.readLine(ctx, "symbolic-ref", "--quiet", "HEAD")
	if err != nil && !hasExitStatus(err, 1) {
		return err
	}
	if head != "refs/heads/"+t.Branch {
		return fmt.Errorf("the worktree %s is no longer on branch %s", t.Root, t.Branch)
	}
	conflicts, err := git.readRecords(ctx, "ls-files", "-z", "--unmerged")
	if err != nil {
		return err
	}
	if len(conflicts) > 0 {
		return fmt.Errorf("the worktree %s has unresolved conflicts", t.Root)
	}
	if err := git.runCommand(ctx, "add", "--all"); err != nil {
		return err
	}
	if err := git.runCommand(ctx, "diff", "--cached", "--quiet", "--no-ext-diff"); !hasExitStatus(err, 1) {
		return err
	}
	if git.withConfig("user.useConfigOnly=true").runCommand(ctx, "var", "GIT_COMMITTER_IDENT") != nil {
		git = git.withConfig("user.name="+authorName, "user.email="+authorEmail)
	}
	return git.withInput(message).runCommand(ctx, "commit", "--quiet", "--no-gpg-sign", "--cleanup=whitespace", "--file=-")
}
