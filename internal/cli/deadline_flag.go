package cli

import (
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
)

// setDeadline stores text if it names a time in the future.
func (f *agentFlags) setDeadline(text string) error {
	now := time.Now()
	deadline, err := quantity.ParseDeadline(text, now)
	if err != nil {
		return err
	}
	if !deadline.After(now) {
		const layout = "2006-01-02 15:04:05 MST"
		return fmt.Errorf("%s is in the past; it is now %s", deadline.Format(layout), now.Format(layout))
	}
	f.deadline = text
	return nil
}
