package workspace

import (
	"context"
	"errors"
	"slices"
	"sync"
)

// Snapshot is the content of the working tree at one time. Until it is committed, git may garbage-collect it.
type Snapshot struct {
	// Tree is the id of the tree object. Snapshots with equal content have equal ids.
	Tree string
	// Skipped lists the paths whose content is not recorded: unreadable and oversized files. It is sorted.
	Skipped []string

	outputFiles, nestedRepositories []string
}

// TakeSnapshot records the working tree.
//
// baseline is the goal's first checkpoint, or "" if there is none yet. Its files stay recorded even if they become ignored.
// Without a baseline, a tree that exceeds MaxBytes is a *TooLargeError. With one, its largest changed files are skipped.
func (w *Workspace) TakeSnapshot(ctx context.Context, baseline string) (*Snapshot, error) {
	return w.takeSnapshot(ctx, baseline, nil)
}

// takeSnapshot also records the files in retained, even if they are ignored.
func (w *Workspace) takeSnapshot(ctx context.Context, baseline string, retained []string) (*Snapshot, error) {
	baselinePaths, err := w.listBaselinePaths(ctx, baseline)
	if err != nil {
		return nil, err
	}
	retained = slices.Concat(baselinePaths, retained)
	lock, err := w.lockIndex(ctx)
	if err != nil {
		return nil, err
	}
	defer unlockFile(lock)
	git := w.privateGit
	git.lock = lock

	// The second attempt covers a file that changed while git read it. The third covers an index that is corrupt or refers to pruned objects.
	const maxAttempts = 3
	for attempt := 1; ; attempt++ {
		snapshot, err := w.updateIndex(ctx, git, retained, baseline != "")
		if _, isGitError := errors.AsType[*gitError](err); !isGitError || attempt == maxAttempts {
			return snapshot, err
		}
		if attempt == maxAttempts-1 {
			if err := errors.Join(removeIfExists(w.getIndexPath()), removeIfExists(w.getIndexPath()+".lock")); err != nil {
				return nil, err
			}
		}
	}
}

// updateIndex makes the private index match the working tree, and writes it as a tree.
func (w *Workspace) updateIndex(ctx context.Context, git gitCommand, retained []string, skipsLargest bool) (*Snapshot, error) {
	files, err := w.scanFiles(ctx, retained)
	if err != nil {
		return nil, err
	}
	if err := files.enforceSizeLimit(skipsLargest); err != nil {
		return nil, err
	}
	added, removed := files.listUpdates()
	if len(removed) > 0 {
		if err := git.withRecords(removed).runCommand(ctx, "update-index", "--force-remove", "-z", "--stdin"); err != nil {
			return nil, err
		}
	}
	if len(added) > 0 {
		if err := git.withRecords(added).runCommand(ctx, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"); err != nil {
			return nil, err
		}
	}
	tree, err := git.readLine(ctx, "write-tree")
	if err != nil {
		return nil, err
	}
	slices.Sort(files.skipped)
	return &Snapshot{Tree: tree, Skipped: slices.Compact(files.skipped), outputFiles: files.outputFiles, nestedRepositories: files.nestedRepositories}, nil
}

// baselineCache holds the paths of the latest baseline, which every snapshot of a goal needs.
type baselineCache struct {
	mu     sync.Mutex
	commit string
	paths  []string
}

// listBaselinePaths returns the paths in baseline. A baseline that git has pruned has none, so that later checkpoints still succeed.
func (w *Workspace) listBaselinePaths(ctx context.Context, baseline string) ([]string, error) {
	cache := &w.baseline
	cache.mu.Lock()
	defer cache.mu.Unlock()
	if baseline == "" {
		return nil, nil
	}
	if cache.commit != baseline {
		paths, err := w.listPaths(ctx, baseline)
		if err != nil && !hasExitStatus(err, 128) {
			return nil, err
		}
		cache.commit, cache.paths = baseline, paths
	}
	return cache.paths, nil
}

func (w *Workspace) listPaths(ctx context.Context, revision string) ([]string, error) {
	return w.privateGit.readRecords(ctx, "ls-tree", "-r", "-z", "--name-only", "--end-of-options", revision)
}
