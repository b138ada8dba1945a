package workspace

import "context"

// ListPaths returns the paths of the files in revision.
func (w *Workspace) ListPaths(ctx context.Context, revision string) ([]string, error) {
	return w.listPaths(ctx, revision)
}

// ReadVersions returns the content of a Modified file before and after change.
func (w *Workspace) ReadVersions(ctx context.Context, change *Change) (before, after string, err error) {
	before, _, err = w.privateGit.captureOutput(ctx, "cat-file", "blob", change.oldBlob)
	if err == nil {
		after, _, err = w.privateGit.captureOutput(ctx, "cat-file", "blob", change.newBlob)
	}
	return before, after, err
}

// IsMovedTo reports whether c deletes the content that addition adds.
func (c *Change) IsMovedTo(addition *Change) bool {
	return c.Status == Deleted && addition.Status == Added && c.oldBlob == addition.newBlob
}

// HasSameContent reports whether c changes only the file's mode.
func (c *Change) HasSameContent() bool { return c.oldBlob == c.newBlob }
