package workspace

import (
	"context"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"
)

// Status is the kind of a Change.
type Status string

// The statuses. A rename is a deletion and an addition. A change of mode or of file type is a modification.
const (
	Added    Status = "added"
	Modified Status = "modified"
	Deleted  Status = "deleted"
)

// Change is the difference in one file between two revisions.
type Change struct {
	Path   string `json:"path"`
	Status Status `json:"status"`
	// Insertions and Deletions count lines. Both are 0 for a binary file.
	Insertions int  `json:"insertions"`
	Deletions  int  `json:"deletions"`
	IsBinary   bool `json:"binary,omitzero"`

	oldBlob, newBlob, oldMode, newMode string
}

// ListChanges returns the files that differ between two revisions, sorted by path.
// A revision is a checkpoint's commit or, for the working tree, the Tree of a Snapshot.
func (w *Workspace) ListChanges(ctx context.Context, from, to string) ([]Change, error) {
	return w.readChanges(ctx, from, to, "--numstat")
}

// readChanges parses the raw output of git diff-tree, and the numstat output if flags request it.
func (w *Workspace) readChanges(ctx context.Context, from, to string, flags ...string) ([]Change, error) {
	records, err := w.privateGit.readRecords(ctx, buildDiffArgs(from, to, nil, append(flags, "--raw", "-z", "--no-renames")...)...)
	if err != nil {
		return nil, err
	}
	var changes []Change
	for ; len(records) >= 2 && strings.HasPrefix(records[0], ":"); records = records[2:] {
		fields := strings.Fields(records[0]) // The old and new mode, the old and new blob, and the status.
		change := Change{Path: records[1], Status: Modified, oldMode: fields[0][1:], newMode: fields[1], oldBlob: fields[2], newBlob: fields[3]}
		switch fields[4] {
		case "A":
			change.Status = Added
		case "D":
			change.Status = Deleted
		}
		changes = append(changes, change)
	}
	// The numstat records follow in the same order. A binary file has "-" for both counts.
	for i, record := range records[:min(len(records), len(changes))] {
		fields := strings.SplitN(record, "\t", 3)
		changes[i].IsBinary = fields[0] == "-"
		changes[i].Insertions, _ = strconv.Atoi(fields[0])
		changes[i].Deletions, _ = strconv.Atoi(fields[1])
	}
	return changes, nil
}

// buildDiffArgs returns the arguments of git diff-tree. paths, if any, restrict the comparison, and are not patterns.
func buildDiffArgs(from, to string, paths []string, flags ...string) []string {
	args := slices.Concat([]string{"diff-tree", "-r"}, flags, []string{"--end-of-options", from, to, "--"})
	for _, name := range paths {
		args = append(args, ":(literal)"+name)
	}
	return args
}

// WriteDiff writes the unified diff between two revisions to output.
func (w *Workspace) WriteDiff(ctx context.Context, output io.Writer, from, to string) error {
	_, err := w.privateGit.streamOutput(ctx, output, buildDiffArgs(from, to, nil, "--patch", "--find-renames")...)
	return err
}

// ReadDiff returns the unified diff between two revisions, restricted to paths if there are any.
// A diff longer than maxBytes is truncated at the end of a line. Bytes that are not valid UTF-8 become "?".
func (w *Workspace) ReadDiff(ctx context.Context, from, to string, maxBytes int, paths ...string) (text string, isTruncated bool, err error) {
	git := w.privateGit
	git.maxOutputBytes = max(1, maxBytes)
	text, _, err = git.captureOutput(ctx, buildDiffArgs(from, to, paths, "--patch", "--find-renames")...)
	if errors.Is(err, errOutputLimit) {
		text, isTruncated, err = text[:strings.LastIndexByte(text, '\n')+1], true, nil
	}
	return strings.ToValidUTF8(text, "?"), isTruncated, err
}
