package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// RestoreOptions select what to restore.
type RestoreOptions struct {
	// Target is the checkpoint to restore, and Baseline is the goal's first checkpoint.
	Target, Baseline string
	// Match, if set, restricts the restore to the paths for which it returns true.
	Match func(path string) bool
}

// RestorePlan is a restore that has been checked, and has not yet changed any file.
type RestorePlan struct {
	// Backup is the working tree before the restore, with every file that Apply overwrites or deletes.
	// Commit it before Apply to make the restore reversible.
	Backup *Snapshot
	// Changes lists what Apply does to the working tree. It has no line counts.
	Changes []Change
	// Retained lists the files that Apply leaves although the target lacks them, because the target ignored or skipped them.
	Retained []string
	// Merged lists the files of Changes that also retain their newer content. Only PlanDiscardedRestore sets it and Conflicts.
	Merged    []string
	Conflicts []Conflict

	workspace *Workspace
}

// ObstructedError reports that restoring Path would destroy Obstacle, whose content no checkpoint holds.
type ObstructedError struct{ Path, Obstacle string }

func (e *ObstructedError) Error() string {
	return fmt.Sprintf("cannot restore %q: that would destroy %q, which is ignored or unreadable and so is in no checkpoint; move it first", e.Path, e.Obstacle)
}

// PlanRestore compares the working tree with options.Target. It returns an *ObstructedError if the restore would lose data.
func (w *Workspace) PlanRestore(ctx context.Context, options RestoreOptions) (*RestorePlan, error) {
	target, err := w.readManifest(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	targetPaths, err := w.listPaths(ctx, options.Target)
	if err != nil {
		return nil, err
	}
	plan := &RestorePlan{workspace: w}
	plan.Backup, err = w.takeSnapshot(ctx, options.Baseline, targetPaths)
	if err != nil {
		return nil, err
	}
	changes, err := w.readChanges(ctx, plan.Backup.Tree, options.Target)
	if err != nil {
		return nil, err
	}
	changes = slices.DeleteFunc(changes, func(change Change) bool {
		return w.isExcluded(change.Path) || options.Match != nil && !options.Match(change.Path)
	})
	unknown, err := w.findIgnoredDeletions(ctx, changes, targetPaths, options)
	if err != nil {
		return nil, err
	}
	for _, name := range target.skipped {
		unknown[name] = true
	}
	for _, change := range changes {
		if change.Status != Added && unknown.coversPath(change.Path) {
			plan.Retained = append(plan.Retained, change.Path)
		} else {
			plan.Changes = append(plan.Changes, change)
		}
	}
	return plan, plan.checkObstacles()
}

// findIgnoredDeletions returns the deleted paths of changes that the target's ignore rules match.
// Such a file may have existed when the target was recorded. A file of the baseline is exempt, since no rule hides it.
func (w *Workspace) findIgnoredDeletions(ctx context.Context, changes []Change, targetPaths []string, options RestoreOptions) (pathSet, error) {
	baselinePaths, err := w.listBaselinePaths(ctx, options.Baseline)
	if err != nil {
		return nil, err
	}
	baseline := newPathSet(baselinePaths)
	var candidates []string
	for _, change := range changes {
		if change.Status == Deleted && !baseline[change.Path] {
			candidates = append(candidates, "./"+change.Path) // The prefix keeps a leading colon from being pathspec magic.
		}
	}
	ignored := pathSet{}
	if len(candidates) == 0 {
		return ignored, nil
	}
	rulesDirectory, err := os.MkdirTemp("", "goal-sidecar-ignore-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(rulesDirectory)
	if err := w.extractIgnoreFiles(ctx, options.Target, targetPaths, rulesDirectory); err != nil {
		return nil, err
	}
	matches, err := w.userGit.withWorkTree(rulesDirectory).withRecords(candidates).readRecords(ctx, "check-ignore", "--no-index", "-z", "--stdin")
	if err != nil && !hasExitStatus(err, 1) {
		return nil, err
	}
	for _, match := range matches {
		ignored[strings.TrimPrefix(match, "./")] = true
	}
	return ignored, nil
}

// extractIgnoreFiles writes the .gitignore files among the paths of commit into directory.
func (w *Workspace) extractIgnoreFiles(ctx context.Context, commit string, paths []string, directory string) error {
	for _, name := range paths {
		if path.Base(name) != ".gitignore" || !filepath.IsLocal(name) {
			continue
		}
		rules, _, err := w.privateGit.captureOutput(ctx, "cat-file", "blob", commit+":"+name)
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(directory, filepath.FromSlash(name)), rules); err != nil {
			return err
		}
	}
	return nil
}

// checkObstacles verifies that Backup holds everything that Apply would overwrite or delete.
func (p *RestorePlan) checkObstacles() error {
	skipped, deleted := newPathSet(p.Backup.Skipped), pathSet{}
	for _, change := range p.Changes {
		deleted[change.Path] = change.Status == Deleted
	}
	for _, change := range p.Changes {
		if skipped.coversPath(change.Path) {
			return &ObstructedError{change.Path, change.Path}
		}
		if change.Status != Added {
			continue
		}
		obstacle, err := p.workspace.findObstacle(change.Path, deleted)
		if err != nil {
			return err
		}
		if obstacle != "" {
			return &ObstructedError{change.Path, obstacle}
		}
	}
	return nil
}

// findObstacle returns a file that is not in deleted and prevents the creation of name, or "".
// It is either in the position of a parent directory, or at or below name.
func (w *Workspace) findObstacle(name string, deleted pathSet) (obstacle string, err error) {
	current := ""
	for component := range strings.SplitSeq(name, "/") {
		current = path.Join(current, component)
		info, err := os.Lstat(w.getAbsolutePath(current))
		switch {
		case errors.Is(err, fs.ErrNotExist) || deleted[current]:
			return "", nil
		case err != nil:
			return "", err
		case !info.IsDir():
			return current, nil
		}
	}
	err = filepath.WalkDir(w.getAbsolutePath(name), func(absolute string, entry fs.DirEntry, err error) error {
		relative, _ := makeRelative(w.Root, absolute)
		if err == nil && !entry.IsDir() && !deleted[relative] {
			obstacle = relative
			return fs.SkipAll
		}
		return err
	})
	return obstacle, err
}

// checkBlobs verifies that the repository has every blob of ids.
func (w *Workspace) checkBlobs(ctx context.Context, ids []string) error {
	return w.readBlobs(ctx, ids, func(index int, content io.Reader) error {
		if content == nil {
			return fmt.Errorf("blob %s is missing from %s", ids[index], w.Repository)
		}
		return nil
	})
}
