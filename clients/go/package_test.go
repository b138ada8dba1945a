//go:build unix

package goalsidecar_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
)

func runGoCommand(t *testing.T, env []string, args ...string) string {
	t.Helper()
	cmd := exec.Command("go", args...)
	cmd.Dir, cmd.Env = sourceDir, append(os.Environ(), env...)
	output, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v go %v: %v\n%s", env, args, err, output)
	}
	return string(output)
}

func TestPackage_BuildsWithoutCgo(t *testing.T) {
	t.Parallel()
	for _, system := range []string{"linux", "windows", "darwin"} {
		runGoCommand(t, []string{"CGO_ENABLED=0", "GOOS=" + system}, "build", ".")
	}
}

func TestPackage_DoesNotImportServer(t *testing.T) {
	server := regexp.MustCompile(`goal-sidecar/(methods|rpc|sqlite|postgres)\n`)
	requireEqual(t, server.FindString(runGoCommand(t, nil, "list", "-deps", ".")), "")
}

func TestDocs_MatchExamples(t *testing.T) {
	source := string(must(os.ReadFile(filepath.Join(sourceDir, "example_test.go"))))
	page := string(must(os.ReadFile(filepath.Join(sourceDir, "../../docs/go.md"))))
	blocks := regexp.MustCompile("(?s)```go(\n.*?)```").FindAllStringSubmatch(page, -1)
	requireEqual(t, len(blocks), 2)
	for _, block := range blocks {
		if !strings.Contains(strings.ReplaceAll(source, "\n\t", "\n"), block[1]+"}\n") {
			t.Errorf("no example ends with:%s", block[1])
		}
	}
}
