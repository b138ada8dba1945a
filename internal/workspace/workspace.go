// Package workspace records a working tree as git commits, compares them and restores them.
//
// A checkpoint holds the exact bytes of every file that is tracked or not ignored, including those in nested
// repositories. Files are hashed through a private git directory with its own index and attributes, so no filter,
// line-ending conversion, hook or sparse checkout of the user's applies. The user's repository receives only objects
// and refs under refs/goal-sidecar/. A restore never deletes or overwrites content that no checkpoint holds.
//
// Paths in this package's API are relative to the root of the working tree, and use forward slashes.
package workspace

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// The default limits of a checkpoint.
const (
	DefaultMaxFiles = 250_000
	DefaultMaxBytes = 1 << 30
)

// Options configure a Workspace.
type Options struct {
	// DataDirectory holds the worktrees, and the repositories of directories that are in none. It is created on demand.
	DataDirectory string
	// Excluded lists the absolute paths of files and directories that are never read, recorded or restored.
	Excluded []string
	// OutputFiles are files that this process writes while it runs, such as a redirected standard output. They are skipped.
	OutputFiles []os.FileInfo
	// MaxFiles limits the file count of a checkpoint, and MaxBytes the size of its new and changed files. 0 selects the default.
	MaxFiles int
	MaxBytes int64
}

// Location identifies a working tree and the repository that stores its checkpoints. Both paths are absolute.
type Location struct {
	Root string
	// Repository is the common git directory of Root, or a private repository.
	Repository string
}

// Workspace is a working tree with a store of checkpoints. It is safe for concurrent use, also by several processes.
type Workspace struct {
	Location
	options Options
	// privateDirectory is the git directory with the private index. It equals Repository outside the user's repositories.
	privateDirectory string
	// userGit has the user's configuration, index and refs. It lists files and updates refs, and never hashes a file.
	userGit gitCommand
	// privateGit has the private index and the objects of Repository, and none of the user's configuration.
	privateGit gitCommand
	// excluded is options.Excluded and options.DataDirectory, relative to Root.
	excluded []string
	baseline baselineCache
}

// Open returns the workspace of the working tree that contains directory.
// If directory is in no repository, or is ignored by it, directory itself is the root.
func Open(ctx context.Context, directory string, options Options) (*Workspace, error) {
	directory, err := resolvePath(directory)
	if err != nil {
		return nil, err
	}
	found, err := discoverRepository(ctx, directory)
	if err != nil {
		return nil, err
	}
	if found != nil && !isDirectoryIgnored(ctx, found.root, directory) {
		return openUserRepository(ctx, found, options)
	}
	if err := createDataDirectory(options.DataDirectory); err != nil {
		return nil, err
	}
	repository := filepath.Join(options.DataDirectory, "checkpoints", buildName(filepath.Base(directory), directory)+privateSuffix)
	return openPrivateRepository(ctx, Location{directory, repository}, options)
}

// privateSuffix ends the name of a private repository.
const privateSuffix = ".checkpoints"

// Reopen returns the workspace of an earlier checkpoint. A private repository stays in use after a `git init` in its root.
func Reopen(ctx context.Context, location Location, options Options) (*Workspace, error) {
	if _, err := os.Stat(location.Repository); err != nil {
		return nil, fmt.Errorf("the repository of the checkpoints is unavailable: %w", err)
	}
	if _, err := os.Stat(location.Root); err != nil {
		return nil, fmt.Errorf("the working tree of the checkpoints is unavailable: %w", err)
	}
	if location.isPrivate() {
		return openPrivateRepository(ctx, location, options)
	}
	found, err := discoverRepository(ctx, location.Root)
	if err != nil {
		return nil, err
	}
	if found == nil || found.root != location.Root || found.commonDirectory != location.Repository {
		return nil, fmt.Errorf("%s is no longer a working tree of %s", location.Root, location.Repository)
	}
	return openUserRepository(ctx, found, options)
}

func (l Location) isPrivate() bool { return strings.HasSuffix(l.Repository, privateSuffix) }

// IsPrivateRoot reports whether directory is Root, and its checkpoints are in a private repository that still exists.
func (l Location) IsPrivateRoot(directory string) bool {
	resolved, err := resolvePath(directory)
	return err == nil && resolved == l.Root && l.isPrivate() && pathExists(l.Repository)
}

// OpenStore returns a workspace that can only compare checkpoints. It needs no working tree, so it works after a worktree was removed.
func OpenStore(ctx context.Context, location Location) (*Workspace, error) {
	if _, err := os.Stat(location.Repository); err != nil {
		return nil, fmt.Errorf("the repository of the checkpoints is unavailable: %w", err)
	}
	location.Root = location.Repository
	if location.isPrivate() {
		return openPrivateRepository(ctx, location, Options{})
	}
	objectFormat, err := location.newRefCommand().readLine(ctx, "rev-parse", "--show-object-format")
	if err != nil {
		return nil, err
	}
	return openUserRepository(ctx, &userRepository{location.Root, location.Repository, location.Repository, objectFormat}, Options{})
}

// HasStorage reports whether the workspace's git directory still exists.
func (w *Workspace) HasStorage() bool { return pathExists(w.privateDirectory) }

// userRepository is the result of git's repository discovery.
type userRepository struct{ root, gitDirectory, commonDirectory, objectFormat string }

// discoverRepository returns nil if git finds no usable working tree at directory.
func discoverRepository(ctx context.Context, directory string) (*userRepository, error) {
	var values [4]string
	// Each value has its own call, because a path may contain a newline.
	for i, flag := range []string{"--show-toplevel", "--absolute-git-dir", "--git-common-dir", "--show-object-format"} {
		value, err := newGitCommand(directory).readLine(ctx, "rev-parse", "--path-format=absolute", flag)
		if hasExitStatus(err, 128) {
			return nil, nil
		}
		if err != nil {
			return nil, err
		}
		if strings.HasPrefix(value, "--path-format") {
			return nil, errors.New("git 2.31 or later is required")
		}
		values[i] = filepath.FromSlash(value)
	}
	return &userRepository{values[0], values[1], values[2], values[3]}, nil
}

func isDirectoryIgnored(ctx context.Context, root, directory string) bool {
	relative, isInside := makeRelative(root, directory)
	return isInside && newGitCommand(root).runCommand(ctx, "check-ignore", "--quiet", "./"+relative) == nil
}

func openUserRepository(ctx context.Context, found *userRepository, options Options) (*Workspace, error) {
	w := newWorkspace(Location{found.root, found.commonDirectory}, found.gitDirectory, filepath.Join(found.gitDirectory, "goal-sidecar"), options)
	// Objects must get the permissions that the repository's other users expect.
	if shared, err := w.userGit.readLine(ctx, "config", "core.sharedRepository"); err == nil {
		w.privateGit = w.privateGit.withConfig("core.sharedRepository=" + cmp.Or(shared, "true"))
	}
	return w, w.createPrivateDirectory(ctx, found.objectFormat)
}

func openPrivateRepository(ctx context.Context, location Location, options Options) (*Workspace, error) {
	w := newWorkspace(location, location.Repository, location.Repository, options)
	return w, w.createPrivateDirectory(ctx, "sha1")
}

func newWorkspace(location Location, gitDirectory, privateDirectory string, options Options) *Workspace {
	options.MaxFiles = cmp.Or(options.MaxFiles, DefaultMaxFiles)
	options.MaxBytes = cmp.Or(options.MaxBytes, DefaultMaxBytes)
	w := &Workspace{Location: location, options: options, privateDirectory: privateDirectory}
	git := newGitCommand(location.Root).withWorkTree(location.Root)
	w.userGit = git.withEnvironment("GIT_DIR=" + gitDirectory)
	w.privateGit = isolateConfig(git).withEnvironment("GIT_DIR="+privateDirectory, "GIT_INDEX_FILE="+w.getIndexPath(),
		"GIT_OBJECT_DIRECTORY="+filepath.Join(location.Repository, "objects"))
	w.privateGit = w.privateGit.withConfig("index.version=4", "core.ignoreCase=false", "core.quotePath=false", "core.longPaths=true",
		fmt.Sprint("core.protectNTFS=", runtime.GOOS == "windows"))
	for _, path := range append([]string{options.DataDirectory}, options.Excluded...) {
		if relative, isInside := makeRelative(location.Root, resolveParent(path)); isInside {
			w.excluded = append(w.excluded, relative)
		}
	}
	return w
}

func isolateConfig(git gitCommand) gitCommand {
	return git.withEnvironment("GIT_CONFIG_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "GIT_ATTR_NOSYSTEM=1")
}

// getIndexPath avoids the name "index", so that userGit sees no tracked files in a private repository.
func (w *Workspace) getIndexPath() string {
	return filepath.Join(w.privateDirectory, "checkpoint-index")
}

// privateAttributes overrides every .gitattributes file, since info/attributes has the highest precedence.
const privateAttributes = "* -text -filter -ident !eol !working-tree-encoding !diff\n"

// createPrivateDirectory creates the private git directory atomically, unless it exists.
func (w *Workspace) createPrivateDirectory(ctx context.Context, objectFormat string) error {
	if pathExists(w.privateDirectory) {
		return nil
	}
	parent := filepath.Dir(w.privateDirectory)
	if err := os.MkdirAll(parent, 0o700); err != nil {
		return err
	}
	temporary, err := os.MkdirTemp(parent, "goal-sidecar-init-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(temporary)
	created := filepath.Join(temporary, "repository")
	if err := isolateConfig(newGitCommand(temporary)).runCommand(ctx, "init", "--bare", "--template=", "--object-format="+objectFormat, created); err != nil {
		return err
	}
	if err := writeFile(filepath.Join(created, "info", "attributes"), privateAttributes); err != nil {
		return err
	}
	// The rename fails if another process has created the directory meanwhile.
	if err := os.Rename(created, w.privateDirectory); !pathExists(w.privateDirectory) {
		return err
	}
	return nil
}

// createDataDirectory creates directory with a .gitignore, as it may be inside a working tree.
func createDataDirectory(directory string) error {
	if err := os.MkdirAll(directory, 0o700); err != nil {
		return err
	}
	return writeFile(filepath.Join(directory, ".gitignore"), "*\n")
}

// buildName returns a name that is valid as a file name and in a ref: the start of label, and a hash of identity.
func buildName(label, identity string) string {
	const maxLabelBytes = 40
	words := strings.FieldsFunc(strings.ToLower(label), func(r rune) bool { return (r < 'a' || r > 'z') && (r < '0' || r > '9') })
	prefix := strings.Join(words, "-")
	prefix = strings.TrimSuffix(prefix[:min(len(prefix), maxLabelBytes)], "-")
	return fmt.Sprintf("%s-%.5x", cmp.Or(prefix, "goal"), sha256.Sum256([]byte(identity)))
}
