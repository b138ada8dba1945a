package workspace

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

const refPrefix = "refs/goal-sidecar/"

// The identity of checkpoints, and of worktree commits if the user has none.
const (
	authorName  = "goal-sidecar"
	authorEmail = "goal-sidecar@localhost"
)

// BuildRef returns the ref that holds the checkpoints of one goal of session. It is valid for any session name.
func BuildRef(session, goalID string) string {
	return refPrefix + buildName(session, session+"\x00"+goalID)
}

// CommitOptions describe a checkpoint's commit.
type CommitOptions struct {
	// Ref is advanced to the commit. Its earlier commits stay reachable as ancestors.
	Ref string
	// Subject is the first line of the commit message.
	Subject string
	// Previous is the goal's latest checkpoint, or "". It is the parent if Ref does not exist, as in a forked session.
	Previous string
	// IsBaseline also records which files have uncommitted changes, for ListDiscarded, and the staged versions of files.
	IsBaseline bool
}

// Commit stores snapshot durably as a checkpoint, and returns the commit's id.
func (w *Workspace) Commit(ctx context.Context, snapshot *Snapshot, options CommitOptions) (string, error) {
	lock, err := w.lockIndex(ctx)
	if err != nil {
		return "", err
	}
	defer unlockFile(lock)
	parents, err := w.findParent(ctx, options.Ref, options.Previous)
	if err != nil {
		return "", err
	}
	metadata := manifest{skipped: slices.Concat(snapshot.Skipped, snapshot.outputFiles)}
	if options.IsBaseline {
		var stagedCommits []string
		metadata.uncommitted, stagedCommits, err = w.recordUncommitted(ctx, snapshot)
		if err != nil {
			return "", err
		}
		parents = append(parents, stagedCommits...)
	}
	commit, err := w.commitTree(ctx, snapshot.Tree, options.Subject+"\n\n"+metadata.encodeText(), parents)
	if err != nil {
		return "", err
	}
	// Only the holder of the index lock updates the ref, so a lock file that exists now is stale.
	// It cannot exist if the removal fails because refs are not stored as files, and git reports any other failure.
	_ = os.Remove(filepath.Join(w.Repository, filepath.FromSlash(options.Ref)+".lock"))
	git := w.userGit
	git.lock = lock
	return commit, git.runCommand(ctx, "update-ref", options.Ref, commit)
}

// HasCommit reports whether the repository holds commit.
func (w *Workspace) HasCommit(ctx context.Context, commit string) bool {
	found, err := w.findParent(ctx, commit)
	return err == nil && len(found) > 0
}

// findParent returns the first of candidates that names a commit, as a list of at most one id.
func (w *Workspace) findParent(ctx context.Context, candidates ...string) ([]string, error) {
	for _, candidate := range slices.DeleteFunc(candidates, func(candidate string) bool { return candidate == "" }) {
		commit, err := w.userGit.readLine(ctx, "rev-parse", "--quiet", "--verify", "--end-of-options", candidate+"^{commit}")
		if !hasExitStatus(err, 1) {
			return []string{commit}, err
		}
	}
	return nil, nil
}

func (w *Workspace) commitTree(ctx context.Context, tree, message string, parents []string) (string, error) {
	args := []string{"commit-tree", tree}
	for _, parent := range parents {
		args = append(args, "-p", parent)
	}
	return w.privateGit.withConfig("user.name="+authorName, "user.email="+authorEmail).withInput(message).readLine(ctx, args...)
}

// manifest is the metadata in the body of a checkpoint's commit message.
type manifest struct {
	skipped []string
	// uncommitted is set only in a baseline.
	uncommitted []uncommittedFile
}

const (
	skippedFormat     = "Skipped: %q\n"
	uncommittedFormat = "Uncommitted: %q %q\n"
)

func (m *manifest) encodeText() string {
	var text strings.Builder
	for _, name := range m.skipped {
		fmt.Fprintf(&text, skippedFormat, name)
	}
	for _, file := range m.uncommitted {
		fmt.Fprintf(&text, uncommittedFormat, file.path, file.headBlob)
	}
	return text.String()
}

func (w *Workspace) readManifest(ctx context.Context, commit string) (*manifest, error) {
	text, _, err := w.privateGit.captureOutput(ctx, "cat-file", "commit", "--end-of-options", commit)
	if err != nil {
		return nil, fmt.Errorf("cannot read checkpoint %s in %s: %w", commit, w.Repository, err)
	}
	metadata := new(manifest)
	for line := range strings.Lines(text) {
		var file uncommittedFile
		if _, err := fmt.Sscanf(line, skippedFormat, &file.path); err == nil {
			metadata.skipped = append(metadata.skipped, file.path)
		} else if _, err := fmt.Sscanf(line, uncommittedFormat, &file.path, &file.headBlob); err == nil {
			metadata.uncommitted = append(metadata.uncommitted, file)
		}
	}
	return metadata, nil
}

// newRefCommand returns a command on the repository, which needs no working tree.
func (l Location) newRefCommand() gitCommand {
	return newGitCommand(l.Repository).withEnvironment("GIT_DIR=" + l.Repository)
}

// CreateRef makes commit reachable from ref, unless ref exists.
func (l Location) CreateRef(ctx context.Context, ref, commit string) error {
	git := l.newRefCommand()
	if err := git.runCommand(ctx, "show-ref", "--quiet", "--verify", ref); !hasExitStatus(err, 1) {
		return err
	}
	return git.runCommand(ctx, "update-ref", "--end-of-options", ref, commit)
}

// DeleteRef deletes the checkpoints under ref. It succeeds if the ref or the repository does not exist.
// The user's repository retains their objects until git collects garbage. A private repository is pruned at once.
func (l Location) DeleteRef(ctx context.Context, ref string) error {
	if !pathExists(l.Repository) {
		return nil
	}
	git := l.newRefCommand()
	if err := git.runCommand(ctx, "update-ref", "-d", ref); err != nil || !l.isPrivate() {
		return err
	}
	w := newWorkspace(l, l.Repository, l.Repository, Options{})
	release, err := w.Acquire("")
	if _, isBusy := errors.AsType[*BusyError](err); isBusy {
		return nil // Pruning could remove a snapshot that the live run has not committed yet.
	}
	if err != nil {
		return err
	}
	defer release()
	if err := removeIfExists(w.getIndexPath()); err != nil {
		return err
	}
	return git.runCommand(ctx, "prune", "--expire=now")
}
