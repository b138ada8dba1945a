package store

import (
	"errors"
	"math/rand/v2"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// DefaultLockTimeout is how long a call waits for another process's lock before it fails with StoreBusy.
const DefaultLockTimeout = 5 * time.Second

// ErrTooManyRetries replaces core.ErrRetry once a transaction has reached its retry limit.
var ErrTooManyRetries = core.Errorf(core.StoreBusy, "the transaction keeps being interrupted; nothing was written, and the call is safe to retry")

// SleepBackoff sleeps before a lock retry, with exponential backoff and full jitter so that contending processes do not retry in lockstep.
func SleepBackoff(attempt int) {
	maxDelay := 200 * time.Microsecond << min(attempt, 4)
	time.Sleep(rand.N(maxDelay))
}

// Begin opens a transaction outside the service, and retries a busy store until DefaultLockTimeout.
func Begin(backend core.Store, write bool) (core.Tx, error) {
	deadline := time.Now().Add(DefaultLockTimeout)
	for attempt := 0; ; attempt++ {
		tx, err := backend.Begin(write)
		if errors.Is(err, core.ErrRetry) {
			err = ErrTooManyRetries
		}
		if core.CodeOf(err) != core.StoreBusy || time.Now().After(deadline) {
			return tx, err
		}
		SleepBackoff(attempt)
	}
}
