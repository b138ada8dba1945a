// Package notify runs the user's notification command.
//
// The command line is run as the user wrote it. An event reaches it only on standard input and in
// MessageVariable, with secrets redacted. Send never blocks, and each command is bounded by a timeout.
package notify

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/subprocess"
	"github.com/goal-sidecar/goal-sidecar/internal/text/redact"
)

// MessageVariable is the environment variable that holds an event's one-line message.
const MessageVariable = "GOAL_SIDECAR_MESSAGE"

const (
	defaultTimeout = 30 * time.Second
	// orderingTimeout is how long an event waits for the previous event's command to exit.
	orderingTimeout = 2 * time.Second
	maxOutputBytes  = 4 << 10
)

// Notifier is safe for concurrent use. A nil Notifier discards events.
type Notifier struct {
	commandLine string
	redactor    *redact.Redactor
	timeout     time.Duration

	mu sync.Mutex
	// latestDone is closed when the commands of the latest event and of all earlier ones have ended.
	latestDone chan struct{}
}

// New returns a Notifier that runs commandLine in a shell, or nil if commandLine is blank.
func New(commandLine string, redactor *redact.Redactor) *Notifier {
	if strings.TrimSpace(commandLine) == "" {
		return nil
	}
	n := &Notifier{commandLine: commandLine, redactor: redactor, timeout: defaultTimeout, latestDone: make(chan struct{})}
	close(n.latestDone)
	return n
}

// Send runs the command in the background, unless event is nil. If the command fails, onFailure receives a sentence for the user.
func (n *Notifier) Send(event *Event, onFailure func(text string)) {
	if n == nil || event == nil {
		return
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	previousDone, done := n.latestDone, make(chan struct{})
	n.latestDone = done
	go func() {
		defer close(done)
		select {
		case <-previousDone:
		case <-time.After(orderingTimeout):
		}
		if err := n.runCommand(event.sanitizeText(n.redactor)); err != nil {
			onFailure("The --notify command failed: " + err.Error())
		}
		<-previousDone
	}()
}

// Flush waits until the command of every event sent so far has exited or timed out.
func (n *Notifier) Flush() {
	if n == nil {
		return
	}
	n.mu.Lock()
	done := n.latestDone
	n.mu.Unlock()
	<-done
}

func (n *Notifier) runCommand(event *Event) error {
	payload, err := json.Marshal(event)
	if err != nil {
		return err
	}
	var output []byte
	redacted := n.redactor.NewStream(func(text string) {
		output = append(output, text[:min(len(text), maxOutputBytes-len(output))]...)
	})
	cmd := subprocess.Shell(n.commandLine)
	cmd.Env = append(cmd.Environ(), MessageVariable+"="+event.Message)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(append(payload, '\n')), redacted, redacted
	process, err := subprocess.Start(cmd)
	if err != nil {
		return err
	}
	timer := time.AfterFunc(n.timeout, process.Stop)
	err = process.Wait()
	if !timer.Stop() {
		return fmt.Errorf("it timed out after %s", n.timeout)
	}
	redacted.Flush()
	if text := bytes.TrimSpace(bytes.ToValidUTF8(output, nil)); err != nil && len(text) > 0 {
		return fmt.Errorf("%w: %s", err, text)
	}
	return err
}
