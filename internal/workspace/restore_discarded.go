package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Conflict is a file whose discarded work cannot be merged with its current content. The file is not changed.
type Conflict struct {
	Path string `json:"path"`
	// CopyPath is the file that receives the baseline's version of Path.
	CopyPath string `json:"copyPath"`
}

// PlanDiscardedRestore plans to restore the files that ListDiscarded returns for the working tree.
// A file with newer content is merged with baseline's version. If that conflicts, baseline's version is written to a copy.
func (w *Workspace) PlanDiscardedRestore(ctx context.Context, baseline string) (*RestorePlan, error) {
	snapshot, err := w.TakeSnapshot(ctx, baseline)
	if err != nil {
		return nil, err
	}
	discarded, err := w.ListDiscarded(ctx, baseline, snapshot.Tree)
	if err != nil {
		return nil, err
	}
	metadata, err := w.readManifest(ctx, baseline)
	if err != nil {
		return nil, err
	}
	isDiscarded, headBlobs := newPathSet(discarded), metadata.mapHeadBlobs()
	plan, err := w.PlanRestore(ctx, RestoreOptions{Target: baseline, Baseline: baseline, Match: func(name string) bool { return isDiscarded[name] }})
	if err != nil {
		return nil, err
	}
	changes := plan.Changes
	plan.Changes = nil
	for _, change := range changes {
		if change.Status != Modified || change.oldBlob == headBlobs[change.Path] {
			plan.Changes = append(plan.Changes, change)
		} else if err := plan.addMerge(ctx, change, headBlobs[change.Path]); err != nil {
			return nil, err
		}
	}
	return plan, nil
}

// addMerge adds the three-way merge of both versions of change, or a copy of its new version if they conflict.
func (p *RestorePlan) addMerge(ctx context.Context, change Change, baseBlob string) error {
	if change.oldMode == symlinkMode || change.newMode == symlinkMode {
		return p.addCopy(ctx, change)
	}
	mergedBlob, err := p.workspace.mergeBlobs(ctx, change.oldBlob, baseBlob, change.newBlob)
	if err != nil {
		return err
	}
	if mergedBlob == "" || mergedBlob == change.oldBlob {
		return p.addCopy(ctx, change)
	}
	change.newBlob, change.newMode = mergedBlob, change.oldMode
	p.Changes, p.Merged = append(p.Changes, change), append(p.Merged, change.Path)
	return nil
}

// addCopy adds the new version of change under an unused name, unless an earlier restore has written that copy.
func (p *RestorePlan) addCopy(ctx context.Context, change Change) error {
	copyPath := change.Path + ".discarded"
	for suffix := 2; ; suffix++ {
		_, err := os.Lstat(p.workspace.getAbsolutePath(copyPath))
		if errors.Is(err, fs.ErrNotExist) {
			p.Changes = append(p.Changes, Change{Path: copyPath, Status: Added, newBlob: change.newBlob, newMode: change.newMode})
			break
		}
		if err != nil {
			return err
		}
		// This fails for a path that the snapshot lacks, which is then not reused.
		blob, err := p.workspace.privateGit.readLine(ctx, "rev-parse", "--quiet", "--verify", p.Backup.Tree+":"+copyPath)
		if err == nil && blob == change.newBlob {
			break
		}
		copyPath = fmt.Sprintf("%s.discarded-%d", change.Path, suffix)
	}
	p.Conflicts = append(p.Conflicts, Conflict{Path: change.Path, CopyPath: copyPath})
	return nil
}

// mergeBlobs stores the three-way merge of current and other, and returns its id.
// It returns "" if they conflict or are binary. A base that is "" or missing counts as empty.
func (w *Workspace) mergeBlobs(ctx context.Context, current, base, other string) (string, error) {
	directory, err := os.MkdirTemp("", "goal-sidecar-merge-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(directory)
	paths := []string{filepath.Join(directory, "current"), filepath.Join(directory, "base"), filepath.Join(directory, "other")}
	err = w.readBlobs(ctx, []string{current, base, other}, func(index int, content io.Reader) error {
		if content == nil {
			content = strings.NewReader("")
		}
		file, err := os.Create(paths[index])
		if err != nil {
			return err
		}
		_, err = io.Copy(file, content)
		return errors.Join(err, file.Close())
	})
	if err != nil {
		return "", err
	}
	err = w.privateGit.runCommand(ctx, "merge-file", "--quiet", paths[0], paths[1], paths[2])
	if _, isGitError := errors.AsType[*gitError](err); isGitError {
		return "", nil
	}
	if err != nil {
		return "", err
	}
	return w.privateGit.readLine(ctx, "hash-object", "-w", "--no-filters", paths[0])
}
