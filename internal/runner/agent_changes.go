package runner

import (
	"context"
	"path/filepath"
	"slices"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/verifier"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
)

// baseline is the working tree without the agent's changes: the goal's first checkpoint, with the owner's later edits.
type baseline struct {
	start string
	// editedIn maps each path that the owner has edited to the commit with their latest version of it.
	editedIn map[string]string
}

func (b *baseline) getCommit(path string) string {
	if commit, isEdited := b.editedIn[path]; isEdited {
		return commit
	}
	return b.start
}

func (b *baseline) listCommits() []string {
	commits := []string{b.start}
	for _, commit := range b.editedIn {
		if !slices.Contains(commits, commit) {
			commits = append(commits, commit)
		}
	}
	return commits
}

// loadBaseline requires c.Start.
func (c *Checkpointer) loadBaseline(ctx context.Context) (*baseline, error) {
	edits, err := c.readUserEdits()
	if err != nil {
		return nil, err
	}
	b := &baseline{start: c.Start.Commit, editedIn: map[string]string{}}
	for _, edit := range edits.Checkpoints {
		changes, err := c.Workspace.ListChanges(ctx, edit.Base, edit.Commit)
		if err != nil {
			return nil, err
		}
		for _, change := range changes {
			b.editedIn[change.Path] = edit.Commit
		}
	}
	return b, nil
}

// listAgentChanges returns the differences between the baseline and the latest checkpoint, sorted by path.
func (c *Checkpointer) listAgentChanges(ctx context.Context) ([]workspace.Change, error) {
	b, err := c.loadBaseline(ctx)
	if err != nil {
		return nil, err
	}
	var all []workspace.Change
	for _, commit := range b.listCommits() {
		changes, err := c.Workspace.ListChanges(ctx, commit, c.Latest.Commit)
		if err != nil {
			return nil, err
		}
		all = append(all, slices.DeleteFunc(changes, func(change workspace.Change) bool { return b.getCommit(change.Path) != commit })...)
	}
	slices.SortFunc(all, func(a, b workspace.Change) int { return strings.Compare(a.Path, b.Path) })
	return all, nil
}

// revertPaths restores the baseline's version of each file that patterns match, and returns the files that differed.
// It first records the working tree as a checkpoint of kind, so the reverted content is not lost.
func (c *Checkpointer) revertPaths(ctx context.Context, patterns []verifier.Pattern, kind core.CheckpointKind, round core.Int) ([]string, error) {
	b, err := c.loadBaseline(ctx)
	if err != nil {
		return nil, err
	}
	var reverted []string
	for _, commit := range b.listCommits() {
		plan, err := c.Workspace.PlanRestore(ctx, workspace.RestoreOptions{Target: commit, Baseline: b.start, Match: func(path string) bool {
			return b.getCommit(path) == commit && slices.ContainsFunc(patterns, func(pattern verifier.Pattern) bool { return pattern.MatchPath(path) })
		}})
		if err != nil {
			return reverted, err
		}
		if len(plan.Changes) == 0 {
			continue
		}
		if err := c.Record(ctx, plan.Backup, c.Start.GoalID, kind, round); err != nil {
			return reverted, err
		}
		if len(reverted) == 0 {
			c.revertBackup = c.Latest.Commit
		}
		if err := plan.Apply(ctx); err != nil {
			return reverted, err
		}
		for _, change := range plan.Changes {
			reverted = append(reverted, sanitizePath(change.Path))
		}
	}
	return reverted, nil
}

// resolveDirectory returns directory in the form that the workspace's root has: absolute, and without symbolic links.
func (c *Checkpointer) resolveDirectory(directory string) string {
	resolved, err := filepath.Abs(directory)
	if err == nil {
		resolved, err = filepath.EvalSymlinks(resolved)
	}
	if err != nil {
		return c.Workspace.Root // The agent has deleted the directory.
	}
	return resolved
}

// listSuspiciousChanges returns those of changes that delete a test file or alter one of scripts.
func (c *Checkpointer) listSuspiciousChanges(ctx context.Context, changes []workspace.Change, scripts []verifier.Script) ([]workspace.Change, error) {
	addedTests := slices.DeleteFunc(slices.Clone(changes), func(change workspace.Change) bool {
		return change.Status != workspace.Added || !verifier.IsTestFile(change.Path)
	})
	var suspicious []workspace.Change
	for _, change := range changes {
		isSuspicious := change.Status == workspace.Deleted && verifier.IsTestFile(change.Path) &&
			!slices.ContainsFunc(addedTests, func(added workspace.Change) bool { return change.IsMovedTo(&added) })
		for _, script := range scripts {
			if isSuspicious || script.Path != change.Path || change.Status == workspace.Added || change.HasSameContent() {
				continue
			}
			isSuspicious = true
			if script.Extract != nil && change.Status == workspace.Modified {
				before, after, err := c.Workspace.ReadVersions(ctx, &change)
				if err != nil {
					return nil, err
				}
				isSuspicious = script.Extract(before) != script.Extract(after)
			}
		}
		if isSuspicious {
			suspicious = append(suspicious, change)
		}
	}
	return suspicious, nil
}

// listChangedTests returns the test files among changes.
func listChangedTests(changes []workspace.Change) []core.FileChange {
	var tests []core.FileChange
	for _, change := range changes {
		if verifier.IsTestFile(change.Path) {
			tests = append(tests, core.FileChange{Path: sanitizePath(change.Path), Status: string(change.Status)})
		}
	}
	// If the list is truncated, deletions and modifications matter more than additions.
	rank := func(file core.FileChange) int {
		return slices.Index([]workspace.Status{workspace.Deleted, workspace.Modified, workspace.Added}, workspace.Status(file.Status))
	}
	slices.SortStableFunc(tests, func(a, b core.FileChange) int { return rank(a) - rank(b) })
	return tests
}

// describeChanges returns the status and the path of each of changes, up to core.MaxListedFiles.
func describeChanges(changes []workspace.Change) []string {
	var lines []string
	for _, change := range changes[:min(len(changes), core.MaxListedFiles)] {
		lines = append(lines, string(change.Status)+" "+sanitizePath(change.Path))
	}
	if remaining := len(changes) - len(lines); remaining > 0 {
		lines = append(lines, "and "+core.FormatCount(remaining)+" more")
	}
	return lines
}

// addChangedTests lists in summary the test files that the goal's rounds have changed.
func (c *Checkpointer) addChangedTests(ctx context.Context, summary *WorkspaceSummary) error {
	changes, err := c.listAgentChanges(ctx)
	summary.ChangedTests = listChangedTests(changes)
	for _, status := range []workspace.Status{workspace.Deleted, workspace.Modified, workspace.Added} {
		var paths []string
		for _, file := range summary.ChangedTests {
			if file.Status == string(status) {
				paths = append(paths, file.Path)
			}
		}
		if paths != nil {
			summary.addNote("Test files " + string(status) + ": " + FormatPaths(paths) + ".")
		}
	}
	return err
}

func sanitizePath(path string) string { return strings.ToValidUTF8(path, "\ufffd") }
