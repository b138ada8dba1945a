package verifier

import (
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestPattern_MatchesRelativeToDirectory(t *testing.T) {
	paths := []string{"tests/a.py", "[w]/a_test.go", "[w]/tests/a.py", "[w]/tests/__pycache__/a.pyc", "[w]/lib/tests/b_test.go"}
	for text, expected := range map[string]string{
		"tests":            "[w]/tests/a.py [w]/lib/tests/b_test.go",
		"tests/":           "[w]/tests/a.py [w]/lib/tests/b_test.go",
		"./tests":          "[w]/tests/a.py",
		"/tests":           "[w]/tests/a.py",
		"tests/**":         "[w]/tests/a.py",
		"*_test.{go,rs}":   "[w]/a_test.go [w]/lib/tests/b_test.go",
		"../tests/*.py":    "tests/a.py",
		"/repo/tests/a.py": "tests/a.py",
	} {
		pattern := testkit.Must(NewPattern(text, "/repo", "/repo/[w]"))
		matches := slices.DeleteFunc(slices.Clone(paths), func(name string) bool { return !pattern.MatchPath(name) })
		if actual := strings.Join(matches, " "); actual != expected {
			t.Errorf("%s matches %q, expected %q", text, actual, expected)
		}
	}
	if _, err := NewPattern("../x", "/repo", "/repo"); err == nil {
		t.Error("a pattern outside the working tree was accepted")
	}
}

func TestIsTestFile_FollowsConventions(t *testing.T) {
	for expected, names := range map[bool]string{
		true:  "a_test.go test_a.py conftest.py src/a.test.ts a.spec.js src/test/java/A.java ATests.cs pkg/testdata/x.golden test.sh spec/a.rb",
		false: "latest.go contest.py spec.yaml test-results.xml attestation.ts tests/__pycache__/a.pyc node_modules/a/test/b.js .gitignore",
	} {
		for name := range strings.FieldsSeq(names) {
			if IsTestFile(name) != expected {
				t.Errorf("IsTestFile(%q) is not %t", name, expected)
			}
		}
	}
}

func TestListScripts_ListsOnlyFilesThatRun(t *testing.T) {
	existing := []string{"app/check.sh", "app/a b.py", "app/out.txt", "app/Makefile", "app/sub/t.py", "bin/ci", "app/package.json"}
	for commandLine, expected := range map[string]string{
		"sh check.sh out.txt":                       "app/check.sh",
		"CI=1 timeout 60 ./check.sh >out.txt 2>&1":  "app/check.sh",
		`bash -ec 'python3.12 "a b.py"; ../bin/ci'`: "app/a b.py bin/ci",
		"cd sub && uv run pytest -q t.py::test_x":   "app/sub/t.py",
		". /repo/app/check.sh && make -j 4 test":    "app/check.sh app/Makefile",
		"npm test":                                  "app/package.json",
		"grep -q done out.txt && wc check.sh":       "",
	} {
		var actual []string
		for _, script := range ListScripts(commandLine, "/repo", "/repo/app") {
			if slices.Contains(existing, script.Path) {
				actual = append(actual, script.Path)
			}
		}
		if strings.Join(actual, " ") != expected {
			t.Errorf("%s names %q, expected %q", commandLine, actual, expected)
		}
	}
}

func TestListScripts_ExtractsOnlyWhatCommandRuns(t *testing.T) {
	const makefile = "test: lint\n\tgo test\n\nlint:\n\tvet\ndocs:\n\tmkdocs\n"
	const manifest = `{"scripts":{"test":"npm run unit","unit":"jest","docs":"typedoc"},"dependencies":{"a":"1.0"}}`
	for _, c := range []struct {
		commandLine, content, old string
		isRelevant                bool
	}{
		{"make test", makefile, "go test", true}, {"make test", makefile, "vet", true}, {"make test", makefile, "mkdocs", false},
		{"npm test", manifest, "jest", true}, {"npm test", manifest, "typedoc", false}, {"npm run test", manifest, "1.0", false},
	} {
		scripts := ListScripts(c.commandLine, "/repo", "/repo")
		extract := scripts[len(scripts)-1].Extract
		if isChanged := extract(c.content) != extract(strings.Replace(c.content, c.old, "true", 1)); isChanged != c.isRelevant {
			t.Errorf("%s: replacing %q is relevant: %t", c.commandLine, c.old, isChanged)
		}
	}
}
