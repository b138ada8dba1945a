package workspace

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"
)

// TooLargeError reports that a working tree exceeds a limit of checkpoints.
type TooLargeError struct{ Root, Reason string }

func (e *TooLargeError) Error() string {
	return fmt.Sprintf("%s is too large for checkpoints: %s", e.Root, e.Reason)
}

// listTimeout bounds the listing of a directory such as a home directory, of which git prints nothing until it has read all.
const listTimeout = 30 * time.Second

// entryState is the state of a path during a scan.
type entryState uint8

const (
	// isIndexed is set if the private index has the path, and isModified if its stat data is outdated.
	isIndexed entryState = 1 << iota
	isModified
	isVisited
	// isIncluded is set if the path belongs in the checkpoint.
	isIncluded
)

// changedFile is a file that must be hashed.
type changedFile struct {
	path string
	size int64
}

// scan compares the working tree with the private index.
type scan struct {
	*Workspace
	entries   map[string]entryState
	fileCount int
	changed   []changedFile
	// skipped lists the files and directories whose content cannot be recorded.
	skipped []string
	// outputFiles lists the paths of Options.OutputFiles.
	outputFiles []string
	// nestedRepositories lists the roots of submodules and other repositories inside the working tree.
	nestedRepositories []string
	// directories caches isRealDirectory.
	directories map[string]bool
}

// scanFiles visits the files that git lists, and then retained, which are included even if they are ignored.
func (w *Workspace) scanFiles(ctx context.Context, retained []string) (*scan, error) {
	s := &scan{Workspace: w, directories: map[string]bool{".": true}}
	var listed, indexed, modified []string
	var listErr, indexErr, diffErr error
	var group sync.WaitGroup
	group.Go(func() { listed, listErr = s.listFiles(ctx, w.userGit, "") })
	group.Go(func() { modified, diffErr = w.privateGit.readRecords(ctx, "diff-files", "-z", "--name-only") })
	indexed, indexErr = w.privateGit.readRecords(ctx, "ls-files", "-z")
	s.entries = make(map[string]entryState, len(indexed))
	for _, name := range indexed {
		s.entries[name] = isIndexed
	}
	group.Wait()
	if err := cmp.Or(listErr, indexErr, diffErr); err != nil {
		return nil, err
	}
	for _, name := range modified {
		s.entries[name] |= isModified
	}
	if err := s.visitPaths(ctx, listed); err != nil {
		return nil, err
	}
	return s, s.visitPaths(ctx, retained)
}

// listFiles returns the tracked and the unignored files of git's working tree, each with prefix.
// A nested repository is listed as one path.
func (s *scan) listFiles(ctx context.Context, git gitCommand, prefix string) ([]string, error) {
	ctx, cancel := context.WithTimeoutCause(ctx, listTimeout, &TooLargeError{s.Root, fmt.Sprintf("listing its files takes more than %s", listTimeout)})
	defer cancel()
	output, warnings, err := git.captureOutput(ctx, "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	if errors.Is(err, errOutputLimit) {
		return nil, s.newFileCountError()
	}
	for line := range strings.Lines(warnings) {
		if rest, ok := strings.CutPrefix(line, "warning: could not open directory '"); ok {
			directory, _, _ := strings.Cut(rest, "/': ")
			s.skipped = append(s.skipped, prefix+directory)
		}
	}
	names := splitRecords(output)
	for i, name := range names {
		names[i] = prefix + strings.TrimSuffix(name, "/")
	}
	return names, err
}

func (s *scan) newFileCountError() error {
	return &TooLargeError{s.Root, fmt.Sprintf("it has more than %d files that are not ignored", s.options.MaxFiles)}
}

func (s *scan) visitPaths(ctx context.Context, names []string) error {
	for _, name := range names {
		state := s.entries[name]
		if state&isVisited != 0 || s.isExcluded(name) {
			continue
		}
		s.entries[name] = state | isVisited
		if state == isIndexed {
			s.includeFile(name)
		} else if err := s.inspectPath(ctx, name); err != nil {
			return err
		}
		if s.fileCount > s.options.MaxFiles {
			return s.newFileCountError()
		}
	}
	return nil
}

func (s *scan) includeFile(name string) {
	s.entries[name] |= isIncluded
	s.fileCount++
}

// inspectPath classifies a path that is new or modified.
func (s *scan) inspectPath(ctx context.Context, name string) error {
	if !s.isRealDirectory(path.Dir(name)) {
		return nil
	}
	absolute := s.getAbsolutePath(name)
	info, err := os.Lstat(absolute)
	switch {
	case errors.Is(err, fs.ErrNotExist):
	case err == nil && info.IsDir():
		return s.visitNestedRepository(ctx, name)
	case err != nil:
		s.skipped = append(s.skipped, name)
	case s.isOutputFile(info):
		s.outputFiles = append(s.outputFiles, name)
	case info.Mode().IsRegular() || info.Mode()&fs.ModeSymlink != 0:
		s.includeFile(name)
		s.changed = append(s.changed, changedFile{name, info.Size()})
	}
	return nil
}

// isRealDirectory reports whether name is a directory that is reached through no symbolic link, or cannot be inspected.
func (s *scan) isRealDirectory(name string) bool {
	isDirectory, isCached := s.directories[name]
	if !isCached && s.isRealDirectory(path.Dir(name)) {
		info, err := os.Lstat(s.getAbsolutePath(name))
		isDirectory = err == nil && info.IsDir() || errors.Is(err, fs.ErrPermission)
		s.directories[name] = isDirectory
	}
	return isDirectory
}

func (s *scan) isOutputFile(info fs.FileInfo) bool {
	return slices.ContainsFunc(s.options.OutputFiles, func(output fs.FileInfo) bool { return os.SameFile(info, output) })
}

// visitNestedRepository visits the files of the repository at name, if there is one, by that repository's ignore rules.
func (s *scan) visitNestedRepository(ctx context.Context, name string) error {
	directory := s.getAbsolutePath(name)
	if !pathExists(filepath.Join(directory, ".git")) {
		return nil
	}
	names, err := s.listFiles(ctx, newNestedGitCommand(directory), name+"/")
	if hasExitStatus(err, 128) {
		// The repository is corrupt or belongs to another user, so it is listed as a plain directory.
		names, err = s.listFiles(ctx, newGitCommand(directory).withWorkTree(directory).withEnvironment("GIT_DIR="+s.privateDirectory), name+"/")
	} else {
		s.nestedRepositories = append(s.nestedRepositories, name)
	}
	if err != nil {
		return err
	}
	return s.visitPaths(ctx, names)
}

// newNestedGitCommand returns a command that fails if directory is not the root of a repository.
func newNestedGitCommand(directory string) gitCommand {
	return newGitCommand(directory).withEnvironment("GIT_CEILING_DIRECTORIES=" + filepath.Dir(directory))
}

// enforceSizeLimit fails if the changed files exceed MaxBytes. With skipsLargest, it skips the largest files instead.
func (s *scan) enforceSizeLimit(skipsLargest bool) error {
	var totalBytes int64
	for _, file := range s.changed {
		totalBytes += file.size
	}
	if totalBytes <= s.options.MaxBytes {
		return nil
	}
	slices.SortFunc(s.changed, func(a, b changedFile) int { return cmp.Compare(b.size, a.size) })
	if !skipsLargest {
		const mebibyte = 1 << 20
		return &TooLargeError{s.Root, fmt.Sprintf("its files that are not ignored total %d MiB, the limit is %d MiB, and the largest is %q",
			(totalBytes+mebibyte-1)/mebibyte, s.options.MaxBytes/mebibyte, s.changed[0].path)}
	}
	for totalBytes > s.options.MaxBytes {
		totalBytes -= s.changed[0].size
		s.skipped = append(s.skipped, s.changed[0].path)
		s.changed = s.changed[1:]
	}
	return nil
}

// listUpdates returns the paths to hash into the private index, and those to remove from it.
// A skipped path retains its entry, so that it does not appear as deleted.
func (s *scan) listUpdates() (added, removed []string) {
	for _, file := range s.changed {
		if isUnreadable(s.getAbsolutePath(file.path)) {
			s.skipped = append(s.skipped, file.path)
		} else {
			added = append(added, file.path)
		}
	}
	skipped := newPathSet(slices.Concat(s.skipped, s.outputFiles))
	for name, state := range s.entries {
		if state&(isIndexed|isIncluded) == isIndexed && !skipped.coversPath(name) {
			removed = append(removed, name)
		}
	}
	// Git inserts into a sorted array, which is fastest in ascending order.
	slices.Sort(added)
	return added, removed
}

// isUnreadable reports whether name is a regular file that cannot be opened.
func isUnreadable(name string) bool {
	if info, err := os.Lstat(name); err != nil || !info.Mode().IsRegular() {
		return false
	}
	file, err := os.Open(name)
	if err == nil {
		_ = file.Close() // Nothing was written.
	}
	return err != nil && !errors.Is(err, fs.ErrNotExist)
}
