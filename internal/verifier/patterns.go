package verifier

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Pattern is a glob of --protect, which matches paths relative to the root of the working tree.
type Pattern struct {
	// Text is the glob as the user typed it.
	Text string
	glob string
}

// CheckPattern returns an error if text is not a valid glob.
func CheckPattern(text string) error {
	switch {
	case strings.TrimSpace(text) == "":
		return fmt.Errorf("pattern %q is empty", text)
	case strings.HasPrefix(text, "!"):
		return fmt.Errorf("pattern %q is negated, which is not supported", text)
	case !doublestar.ValidatePattern(filepath.ToSlash(text)):
		return fmt.Errorf("pattern %q is not a valid glob", text)
	}
	return nil
}

// NewPattern resolves text, which CheckPattern has accepted, against directory, which is inside root. Both paths are absolute.
// As in .gitignore, a glob with no slash except at its end matches at any depth, and a leading slash anchors one.
func NewPattern(text, root, directory string) (Pattern, error) {
	glob, base := strings.TrimSpace(filepath.ToSlash(text)), getRelativePath(root, directory)
	if inRoot, isAbsolute := strings.CutPrefix(glob+"/", filepath.ToSlash(root)+"/"); isAbsolute {
		glob, base = inRoot, "."
	} else if !strings.Contains(strings.TrimSuffix(glob, "/"), "/") && !strings.HasPrefix(glob+"/", "../") {
		glob = "**/" + glob
	}
	glob = path.Join(escapeGlob(base), glob)
	if strings.HasPrefix(glob+"/", "../") {
		return Pattern{}, fmt.Errorf("--protect %q is outside the working tree %s", text, root)
	}
	return Pattern{Text: text, glob: glob}, nil
}

func getRelativePath(root, directory string) string {
	relative, _ := filepath.Rel(root, directory) // Both are absolute.
	return filepath.ToSlash(relative)
}

func escapeGlob(literal string) string {
	return strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`, "[", `\[`, "{", `\{`).Replace(literal)
}

// MatchPath reports whether the pattern matches name or one of its parent directories. Files that tools generate never match.
func (p Pattern) MatchPath(name string) bool {
	if isGeneratedFile(name) {
		return false
	}
	for ; name != "."; name = path.Dir(name) {
		// A literal path, such as app/[id]/page.test.ts, may have characters that are special in a glob.
		if name == p.glob || doublestar.MatchUnvalidated(p.glob, name) {
			return true
		}
	}
	return p.glob == "."
}

// isGeneratedFile reports whether name is in a cache or among dependencies, which a test run changes even if they are not ignored.
func isGeneratedFile(name string) bool {
	return hasDirectory(name, "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", "node_modules", "site-packages")
}

func hasDirectory(name string, directories ...string) bool {
	return slices.ContainsFunc(strings.Split(path.Dir(name), "/"), func(component string) bool {
		return slices.Contains(directories, strings.ToLower(component))
	})
}

// IsTestFile reports whether name is a test, or a test's data, by the conventions of common languages.
func IsTestFile(name string) bool {
	if isGeneratedFile(name) {
		return false
	}
	if hasDirectory(name, "test", "tests", "spec", "__tests__", "__snapshots__", "testdata", "e2e") {
		return true
	}
	stem := strings.TrimSuffix(path.Base(name), path.Ext(name))
	if slices.Contains([]string{".md", ".txt", ".log", ".out", ".xml", ".html"}, path.Ext(name)) {
		return false // Outside a test directory, such a file is a document or a report.
	}
	words := strings.FieldsFunc(strings.ToLower(stem), func(r rune) bool { return r == '_' || r == '-' || r == '.' })
	if len(words) == 0 {
		return false
	}
	first, last := words[0], words[len(words)-1]
	return first == "test" || first == "conftest" || last == "test" || last == "tests" || last == "spec" && len(words) > 1 ||
		strings.HasSuffix(stem, "Test") || strings.HasSuffix(stem, "Tests") || strings.HasSuffix(stem, "Spec")
}
