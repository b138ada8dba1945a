package subprocess

import (
	"os"
	"sync"
	"time"
)

// keepaliveUnit is the resolution of a keepalive timeout. A keepalive message is one byte: the timeout in these units, or 0 for none.
const keepaliveUnit = 100 * time.Millisecond

// keepalives tracks the watchdogs of this process, and the callers of RequireKeepalive.
var keepalives struct {
	sync.Mutex
	// pipes holds the control pipe of each running watchdog.
	pipes map[*os.File]struct{}
	// message is the current keepalive message, and callerCount the number of callers that have not released it.
	message     byte
	callerCount int
}

// RequireKeepalive makes every watchdog stop its process tree if this process does not run for timeout, as under SIGSTOP.
// It applies until release is called. timeout must be at most 25 seconds. Windows has no watchdogs, so there it has no effect.
func RequireKeepalive(timeout time.Duration) (release func()) {
	const messagesPerTimeout = 8
	updateKeepalives(func() {
		keepalives.callerCount++
		keepalives.message = byte(timeout / keepaliveUnit)
	})
	released := make(chan struct{})
	go func() {
		for {
			select {
			case <-time.After(timeout / messagesPerTimeout):
				updateKeepalives(func() {})
			case <-released:
				return
			}
		}
	}()
	return func() {
		close(released)
		updateKeepalives(func() {
			keepalives.callerCount--
			if keepalives.callerCount == 0 {
				keepalives.message = 0
			}
		})
	}
}

// updateKeepalives applies change under the lock, and then sends the current message to every watchdog.
func updateKeepalives(change func()) {
	keepalives.Lock()
	defer keepalives.Unlock()
	if keepalives.pipes == nil {
		keepalives.pipes = map[*os.File]struct{}{}
	}
	change()
	for pipe := range keepalives.pipes {
		// The write fails only for a watchdog that has exited, or that is stopped and has a full pipe.
		_ = pipe.SetWriteDeadline(time.Now().Add(keepaliveUnit))
		_, _ = pipe.Write([]byte{keepalives.message})
	}
}
