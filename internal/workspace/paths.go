package workspace

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// pathSet is a set of paths relative to the root.
type pathSet map[string]bool

func newPathSet(paths []string) pathSet {
	set := make(pathSet, len(paths))
	for _, name := range paths {
		set[name] = true
	}
	return set
}

// coversPath reports whether the set has name or one of its parent directories.
func (s pathSet) coversPath(name string) bool {
	for ; name != "." && name != "/"; name = path.Dir(name) {
		if s[name] {
			return true
		}
	}
	return false
}

func (w *Workspace) isExcluded(name string) bool {
	return slices.ContainsFunc(w.excluded, func(excluded string) bool {
		rest, hasPrefix := strings.CutPrefix(name, excluded)
		return hasPrefix && (rest == "" || rest[0] == '/')
	})
}

func (w *Workspace) getAbsolutePath(name string) string {
	return filepath.Join(w.Root, filepath.FromSlash(name))
}

// resolvePath returns the absolute path of name, with symbolic links resolved.
func resolvePath(name string) (string, error) {
	absolute, err := filepath.Abs(name)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(absolute)
}

// resolveParent resolves the symbolic links in the directory of name, which itself need not exist.
func resolveParent(name string) string {
	directory, base := filepath.Split(name)
	if resolved, err := filepath.EvalSymlinks(directory); err == nil {
		return filepath.Join(resolved, base)
	}
	return name
}

// makeRelative returns name relative to root, and whether it is strictly inside root.
func makeRelative(root, name string) (string, bool) {
	relative, err := filepath.Rel(root, name)
	return filepath.ToSlash(relative), err == nil && relative != "." && filepath.IsLocal(relative)
}

func pathExists(name string) bool {
	_, err := os.Lstat(name)
	return err == nil
}

// writeFile writes content to name, and creates its parent directories.
func writeFile(name, content string) error {
	if err := os.MkdirAll(filepath.Dir(name), 0o777); err != nil {
		return err
	}
	return os.WriteFile(name, []byte(content), 0o666)
}
