package sqlite

import (
	"context"
	"time"
)

// pollInterval is how often a watcher polls for other processes' commits. They must be reported
// within 100 ms, which leaves 10 ms to read and send them. File system notifications cannot
// replace polling, because a commit becomes visible only after its last write.
const pollInterval = 90 * time.Millisecond

// Watch implements core.Store.
func (*Store) Watch(ctx context.Context, wake func()) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
			wake()
		}
	}
}
