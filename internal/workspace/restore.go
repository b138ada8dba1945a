package workspace

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"
)

// The git modes of files other than plain ones.
const (
	executableMode = "100755"
	symlinkMode    = "120000"
)

// Restore makes the working tree match options.Target, and returns the plan that it applied.
// It commits no backup. To make the restore reversible, use PlanRestore, Commit and Apply.
func (w *Workspace) Restore(ctx context.Context, options RestoreOptions) (*RestorePlan, error) {
	plan, err := w.PlanRestore(ctx, options)
	if err != nil {
		return nil, err
	}
	return plan, plan.Apply(ctx)
}

// Apply changes the working tree. It does not touch the user's index or HEAD. After an interruption, a new plan completes it.
func (p *RestorePlan) Apply(ctx context.Context) error {
	var deletions, writes []Change
	var blobs []string
	for _, change := range p.Changes {
		if change.Status == Deleted {
			deletions = append(deletions, change)
		} else {
			writes, blobs = append(writes, change), append(blobs, change.newBlob)
		}
	}
	if err := p.workspace.checkBlobs(ctx, blobs); err != nil {
		return err
	}
	root, err := os.OpenRoot(p.workspace.Root)
	if err != nil {
		return err
	}
	defer root.Close()
	for _, change := range deletions {
		if err := root.Remove(change.Path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
	}
	err = p.workspace.readBlobs(ctx, blobs, func(index int, content io.Reader) error {
		if content == nil {
			return fmt.Errorf("the blob of %q was pruned during the restore", writes[index].Path)
		}
		return restoreFile(root, &writes[index], content)
	})
	for _, change := range deletions {
		removeEmptyParents(root, change.Path)
	}
	return err
}

// restoreFile replaces the file at change.Path. It unlinks the old file, so that hard links and symbolic links are not written through.
func restoreFile(root *os.Root, change *Change, content io.Reader) error {
	if err := root.MkdirAll(path.Dir(change.Path), 0o777); err != nil {
		return err
	}
	previous, statErr := root.Lstat(change.Path)
	// A directory at the path holds only empty directories, as checkObstacles has verified.
	if err := root.RemoveAll(change.Path); err != nil {
		return err
	}
	if change.newMode == symlinkMode {
		target, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		return root.Symlink(string(target), change.Path)
	}
	isExecutable, replacesFile := change.newMode == executableMode, statErr == nil && previous.Mode().IsRegular()
	permissions := setExecutable(0o666, isExecutable)
	if replacesFile {
		permissions = setExecutable(previous.Mode().Perm(), isExecutable)
	}
	file, err := root.OpenFile(change.Path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, permissions)
	if err != nil {
		return err
	}
	_, err = io.Copy(file, content)
	if err == nil && replacesFile {
		err = file.Chmod(permissions) // The umask must not narrow the permissions that the file had.
	}
	return errors.Join(err, file.Close())
}

// setExecutable returns permissions with execute permission for every reader, or for nobody. It retains bits that already agree.
func setExecutable(permissions fs.FileMode, isExecutable bool) fs.FileMode {
	switch {
	case isExecutable == (permissions&0o100 != 0):
		return permissions
	case isExecutable:
		return permissions | 0o100 | permissions&0o444>>2
	default:
		return permissions &^ 0o111
	}
}

// removeEmptyParents removes the empty directories above name, except the current directory of this process.
func removeEmptyParents(root *os.Root, name string) {
	current, _ := os.Stat(".") // os.SameFile is false for nil.
	for directory := path.Dir(name); directory != "."; directory = path.Dir(directory) {
		info, err := root.Lstat(directory)
		if err != nil || !info.IsDir() || os.SameFile(info, current) || root.Remove(directory) != nil {
			return
		}
	}
}
