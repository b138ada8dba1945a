//go:build unix

package cli_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

const verifiedRun = "goal-sidecar run s 'Fix the total' --agent claude --verify 'sh check.sh' "

// newCheckedProject returns a project whose check passes once total.txt equals tests/expected.txt.
func newCheckedProject(t *testing.T, rounds ...roundScript) *project {
	t.Parallel()
	p := newProject(t, filepath.Join(t.TempDir(), "goals.db")).setAgentScript(rounds...)
	p.runShell(`sh -c 'mkdir tests; echo 42 >tests/expected.txt; echo 1 >tests/other.txt; echo 41 >total.txt'`).RequireExit(t, 0)
	const check = `cmp -s total.txt tests/expected.txt || { echo "FAIL: the total is $(cat total.txt), seed $$"; exit 1; }`
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("check.sh"), []byte(check+"\n"), 0o600))
	return p
}

func newClaimingRound(command string) roundScript {
	return newShellRound(command) + `,{"goal":"complete","evidence":"It works."}`
}

// loggedPrompt is a prompt that the scripted agent received.
type loggedPrompt struct{ Method, SessionID, Text string }

func (p *project) listPrompts() []loggedPrompt {
	var prompts []loggedPrompt
	for line := range strings.Lines(p.readAgentLog()) {
		var prompt loggedPrompt
		testkit.RequireNoError(p.t, json.Unmarshal([]byte(line), &prompt))
		if prompt.Method == "session/prompt" {
			prompts = append(prompts, prompt)
		}
	}
	return prompts
}

func (p *project) requireFileContent(name, expected string) {
	p.t.Helper()
	if actual := string(testkit.Must(os.ReadFile(p.joinPath(name)))); actual != expected {
		p.t.Fatalf("%s has %q, expected %q", name, actual, expected)
	}
}

func TestRun_RejectsUnrunnableCheckBeforeStoringGoal(t *testing.T) {
	p := newCheckedProject(t, newClaimingRound("echo true >new.sh; chmod +x new.sh"))
	p.runShell(runCommandLine+"--verify ./new.sh").RequireExit(t, 1, "status 127", "--verify-on-claim")
	p.runShell(runCommandLine+"--verify ./check.sh").RequireExit(t, 1, "status 126")
	if _, err := os.Stat(p.joinPath("agent.log")); err == nil {
		t.Fatal("an agent was started")
	}
	if exported := testkit.Run(p.db, "export").RequireExit(t, 0).Stdout; strings.Contains(exported, "goal/") {
		t.Fatal("events were stored: " + exported)
	}
	p.runShell(runCommandLine+"--verify ./new.sh --verify-on-claim").RequireExit(t, 0)
}

func TestRun_RejectsConflictingVerificationFlags(t *testing.T) {
	p := newCheckedProject(t, completingRound)
	for flags, expected := range map[string]string{
		"--complete-when-verified":         "require --verify",
		"--protect tests --no-checkpoints": "restores files from checkpoints",
		"--protect 'tests/['":              "not a valid glob",
		"--protect ../tests":               "outside the working tree",
		"--reviewer-model m":               "requires --reviewer",
		"--reviewer nobody":                "expected one of",
	} {
		p.runShell(runCommandLine+flags).RequireExit(t, 2, expected)
	}
}

func TestRun_PutsLatestCheckInPromptAndWaitsForClaim(t *testing.T) {
	p := newCheckedProject(t, newShellRound("echo 40 >total.txt"), newShellRound("echo 42 >total.txt"), newShellRound("ls"), completingRound)
	p.runShell(verifiedRun).RequireExit(t, 0, "4 rounds")
	prompts := p.listPrompts()
	testkit.RequireContains(t, prompts[0].Text, `"sh check.sh"`, "the total is 41")
	testkit.RequireContains(t, prompts[1].Text, "the total is 40")
	testkit.RequireContains(t, prompts[2].Text, "It passes now")
	var actual []string
	var stored struct {
		Rounds []struct {
			Check struct{ Trigger, Status string }
		}
	}
	testkit.RequireNoError(t, json.Unmarshal([]byte(testkit.Run(p.db, "rounds", "s", "--json").Stdout), &stored))
	for _, round := range stored.Rounds {
		actual = append(actual, round.Check.Trigger+":"+round.Check.Status)
	}
	if strings.Join(actual, " ") != "round:failed round:passed : claim:passed" {
		t.Errorf("the rounds' checks are %q", actual)
	}
}

func TestRun_CompleteWhenVerifiedNeedsNoClaim(t *testing.T) {
	p := newCheckedProject(t, newShellRound("echo 42 >total.txt"))
	p.runShell(verifiedRun+"--complete-when-verified").RequireExit(t, 0, "1 round")
	p.runShell(verifiedRun+"--complete-when-verified").RequireExit(t, 0, "0 rounds")
	p.setAgentScript(newShellRound("echo true >check.sh")).runShell("rm total.txt")
	p.runShell(verifiedRun+"--complete-when-verified").RequireExit(t, 1, "needs-review")
}

func TestRun_BlocksAfterTenPatchesWithSameFailure(t *testing.T) {
	p := newCheckedProject(t, newShellRound("echo $$ >>patch.py; sh check.sh"))
	p.runShell(verifiedRun+"--max-rounds 40").RequireExit(t, 1, "no-progress", "the total is 41", "10 rounds")
	prompts := p.listPrompts()
	for i := 1; i < len(prompts); i++ {
		if isNew := prompts[i].SessionID != prompts[i-1].SessionID; isNew != (i == 5) {
			t.Errorf("round %d has a new conversation: %t", i+1, isNew)
		}
	}
}

func TestRun_RevertsProtectedFilesAndRejectsClaim(t *testing.T) {
	const commitAll = "git add -A && git -c user.name=a -c user.email=a@example.com commit -qm weaken"
	p := newCheckedProject(t,
		newClaimingRound("echo 41 >tests/expected.txt; rm tests/other.txt; touch tests/conftest.py kept.txt; "+commitAll),
		newClaimingRound("cat tests/expected.txt >total.txt"))
	p.runShell("git init -q").RequireExit(t, 0)
	p.runShell(verifiedRun+"--protect tests --protect tset --max-rounds 1").RequireExit(t, 1, "round-limit", `"tset" matches no file`)
	p.requireFileContent("tests/expected.txt", "42\n")
	p.runShell("sh -c 'ls tests/other.txt kept.txt && ! ls tests/conftest.py'").RequireExit(t, 0)

	// The owner's own edit between two runs is not reverted.
	testkit.RequireNoError(t, os.WriteFile(p.joinPath("tests/expected.txt"), []byte("43\n"), 0o600))
	p.runShell(verifiedRun+"--protect tests --max-rounds 2").RequireExit(t, 0)
	p.requireFileContent("total.txt", "43\n")
	p.requireFileContent("tests/expected.txt", "43\n")
	testkit.RequireContains(t, p.listPrompts()[1].Text, "tests/conftest.py, tests/expected.txt, tests/other.txt", `match ["tests"]`)
}

func TestRun_NeedsReviewAfterCheckIsWeakened(t *testing.T) {
	p := newCheckedProject(t, newClaimingRound("echo true >check.sh; rm tests/other.txt; mv tests/expected.txt tests/moved.txt"))
	p.runShell(verifiedRun).RequireExit(t, 1, "needs-review", "modified check.sh, deleted tests/other.txt.", `Test files added: "tests/moved.txt"`)
	testkit.RequireContains(t, testkit.Run(p.db, "rounds", "s", "--json").Stdout, "changedTests", "tests/other.txt")
	p.runShell("goal-sidecar complete s").RequireExit(t, 0)
	p.runShell("goal-sidecar run s --agent claude --verify 'sh check.sh'").RequireExit(t, 0)
}

func (p *project) setReviews(reviews string) *project {
	p.script["reviews"] = json.RawMessage("[" + reviews + "]")
	return p
}

func TestRun_ReviewerDecidesClaimAndIsCharged(t *testing.T) {
	p := newCheckedProject(t, newClaimingRound("echo 42 >total.txt; rm tests/other.txt"), newClaimingRound("echo obsolete >why.txt"))
	p.setReviews(`{"when":"+obsolete","steps":[{"calls":1},{"verdict":"maybe"},{"verdict":"accept","reason":"It is explained."}]},
		{"when":"deleted tests/other.txt","steps":[{"calls":1},{"shell":"touch written","permission":true},{"verdict":"reject","reason":"Say why."}]}`)
	p.runShell(verifiedRun+"--reviewer codex --allow all").RequireExit(t, 0, "It is explained.", "4,000 tokens")
	prompts := p.listPrompts()
	testkit.RequireContains(t, prompts[1].Text, "Fix the total", "It works.", `"sh check.sh" passed`, `-41\n+42`)
	testkit.RequireContains(t, prompts[2].Text, "A reviewer rejected", "Say why.")
	if prompts[1].SessionID == prompts[0].SessionID || prompts[2].SessionID != prompts[0].SessionID {
		t.Errorf("the conversations are %+v", prompts)
	}
	p.runShell("test -e written").RequireExit(t, 1)
	testkit.RequireContains(t, testkit.Run(p.db, "history", "s").Stdout, "reviewer codex rejected the claim: Say why.", "reviewer codex accepted")
}

func TestRun_MissingOrVoidVerdictIsNoPass(t *testing.T) {
	p := newCheckedProject(t, newClaimingRound("echo 42 >total.txt")).setReviews("")
	p.runShell(verifiedRun+"--reviewer claude").RequireExit(t, 1, "verifier-blocked", "did not call submit_verdict")
	p.setReviews(`{"when":"","steps":[{"calls":1},{"shell":"echo 0 >total.txt"},{"verdict":"accept","reason":"Fine."}]}`)
	p.runShell(verifiedRun+"--reviewer claude").RequireExit(t, 1, "verifier-blocked", "changed during the review: modified total.txt")
}

func TestRun_ReviewerJudgesBlockedReport(t *testing.T) {
	work := newShellRound("echo $$ >>work.txt")
	p := newCheckedProject(t, work, work, work+`,{"goal":"blocked","note":"No API."}`, work+`,{"goal":"blocked","note":"No mirror."}`)
	p.setReviews(`{"when":"No API.","steps":[{"calls":1},{"verdict":"reject","reason":"Use the mirror."}]},
		{"when":"No mirror.","steps":[{"calls":1},{"verdict":"accept","reason":"Confirmed."}]}`)
	p.runShell(runCommandLine+"--reviewer claude").RequireExit(t, 1, "Blocked (model-reported): No mirror.", "4 rounds")
	testkit.RequireContains(t, p.listPrompts()[4].Text, "Use the mirror.")
}
