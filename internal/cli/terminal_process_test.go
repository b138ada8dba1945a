//go:build linux

package cli_test

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"unicode"

	"github.com/rivo/uniseg"
	"golang.org/x/sys/unix"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// openTerminal opens an 80-column pseudoterminal. The command uses terminal, and the test reads and writes master.
func openTerminal(t *testing.T) (master, terminal *os.File) {
	master = testkit.Must(os.OpenFile("/dev/ptmx", os.O_RDWR, 0))
	t.Cleanup(func() { _ = master.Close() })
	fd := int(master.Fd())
	testkit.RequireNoError(t, unix.IoctlSetPointerInt(fd, unix.TIOCSPTLCK, 0))
	testkit.RequireNoError(t, unix.IoctlSetWinsize(fd, unix.TIOCSWINSZ, &unix.Winsize{Row: 24, Col: 80}))
	terminal = testkit.Must(os.OpenFile(fmt.Sprint("/dev/pts/", testkit.Must(unix.IoctlGetInt(fd, unix.TIOCGPTN))), os.O_RDWR|unix.O_NOCTTY, 0))
	return master, terminal
}

// runOnTerminal runs a command on a pseudoterminal, sends Ctrl-D, and returns its output.
func runOnTerminal(t *testing.T, env []string, args ...string) string {
	master, terminal := openTerminal(t)
	ctx, cancel := context.WithTimeout(t.Context(), testkit.Timeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, testkit.Binary(), args...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.Env = append(os.Environ(), "TERM=xterm", "NO_COLOR=")
	cmd.Env = append(cmd.Env, env...)
	testkit.RequireNoError(t, cmd.Start())
	testkit.RequireNoError(t, terminal.Close())
	testkit.Must(master.WriteString("\x04"))
	var output strings.Builder
	_, _ = master.WriteTo(&output) // The read ends with EIO when the command exits.
	testkit.RequireNoError(t, cmd.Wait())
	return strings.ReplaceAll(output.String(), "\r\n", "\n")
}

func TestTerminalOutput_FitsWidthAndEscapesControlCharacters(t *testing.T) {
	db := testkit.NewDB(t)
	c := testkit.Spawn(t, db)
	testkit.RequireContains(t, runOnTerminal(t, nil, "--db", db), "waiting for JSON-RPC")
	text := "发布\x1b]0;x\a\u009b2J\u202e\x7f\r新版本\n" + strings.Repeat("漢字と😀 long words ", 20) + strings.Repeat("x", 200)
	session := strings.ToValidUTF8(text[:60], "")
	c.Create(session, M{"objective": text, "note": text, "completion": "verified"})
	c.Mutate(session, "edit", M{"feedback": text})
	c.Mutate(session, "block", M{"reason": M{"code": "x", "message": text}})
	colour := regexp.MustCompile("\x1b\\[\\d+m")
	for _, args := range [][]string{{"show", session}, {"list"}, {"history", session}, {"show", session, "--json"}, {"export"}} {
		isJSON := args[0] == "export" || len(args) == 3
		args = append(args, "--db", db)
		coloured, plain := runOnTerminal(t, nil, args...), runOnTerminal(t, []string{"NO_COLOR=1"}, args...)
		if !isJSON && !colour.MatchString(coloured) {
			t.Errorf("%s has no colour", args[0])
		}
		for _, line := range strings.Split(plain+colour.ReplaceAllString(coloured, ""), "\n") {
			hasControl := strings.ContainsFunc(line, func(r rune) bool { return unicode.IsControl(r) || r == '\u202e' })
			// A suggested command is left for the terminal to wrap, so that it can be copied as one line.
			tooWide := !isJSON && !strings.HasPrefix(line, "Next ") && uniseg.StringWidth(line) > 80
			if hasControl || tooWide {
				t.Errorf("%s: %q", args[0], line)
			}
		}
	}
}

func TestRun_PromptsAndShowsStatusLineOnTerminal(t *testing.T) {
	t.Parallel()
	p := newProject(t, testkit.NewDB(t)).setAgentScript(`{"message":"`+strings.Repeat("漢字 words ", 20)+`\u001b]0;x"},`+
		`{"tool":"Edit \u001b[2J one","permission":true},{"tool":"Edit two","permission":true},{"tool":"Edit three","permission":true},`+
		`{"tool":"make","kind":"execute","permission":true},{"calls":1}`, hangingRound)
	master, terminal := openTerminal(t)
	cmd := p.newCommand("env --default-signal TERM=xterm " + runCommandLine + "--cost 20")
	cmd.Stdin, cmd.Stdout, cmd.Stderr = terminal, terminal, terminal
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Setctty: true}
	testkit.RequireNoError(t, cmd.Start())
	testkit.RequireNoError(t, terminal.Close())
	var output []byte
	sendKeysAfter := func(text, keys string) {
		t.Helper()
		for from := len(output); !strings.Contains(string(output[from:]), text); {
			next := make([]byte, 1)
			if _, err := master.Read(next); err != nil {
				t.Fatalf("no %q in:\n%s", text, output)
			}
			output = append(output, next...)
		}
		testkit.Must(master.WriteString(keys))
	}
	sendKeysAfter("[y/a/N]", "\n")
	sendKeysAfter("[y/a/N]", "a\n")
	sendKeysAfter("(execute): make", "y\n")
	sendKeysAfter("Thinking", "")
	sendKeysAfter("round 2/256 · working", "")
	sendKeysAfter("/20.00", "\x03")
	sendKeysAfter("goal-sidecar run s", "")
	_ = cmd.Wait() // An interrupted run fails.
	p.getGoal().RequireFields("phase", "paused", "usage.tokens", 3000)
	replies := regexp.MustCompile(`"permission":"\w+"`).FindAllString(p.readAgentLog(), -1)
	testkit.RequireContains(t, strings.Join(replies, ""), `"permission":"reject_once"`+strings.Repeat(`"permission":"allow_once"`, 3))

	allowedEscapes := regexp.MustCompile("\x1b\\[(\\d+m|K|A)")
	for _, line := range strings.FieldsFunc(allowedEscapes.ReplaceAllString(string(output), ""), func(r rune) bool { return r == '\r' || r == '\n' }) {
		if strings.ContainsFunc(line, unicode.IsControl) || uniseg.StringWidth(line) > 80 {
			t.Errorf("%q", line)
		}
	}
}
