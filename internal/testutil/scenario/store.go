package scenario

import (
	"context"
	"sync/atomic"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// writeTxCount counts the write transactions begun on all remoteStores.
var writeTxCount atomic.Int64

// remoteStore wraps real SQLite so that one host can be disconnected from it.
type remoteStore struct {
	core.Store
	unavailable atomic.Bool
}

func openStore(db string) *remoteStore {
	return &remoteStore{Store: testkit.Must(sqlite.New(db, sqlite.Options{Mode: store.MayCreate}))}
}

func (s *remoteStore) Begin(write bool) (core.Tx, error) {
	if s.unavailable.Load() {
		return nil, core.Errorf(core.StoreFailed, "the store cannot be reached")
	}
	if write {
		writeTxCount.Add(1)
	}
	return s.Store.Begin(write)
}

// Watch skips polls with no intervening write; a simulated hour has 40,000 polls. The simulated
// clock does not advance during a transaction, so a poll never falls between a Begin and its commit.
func (s *remoteStore) Watch(ctx context.Context, wake func()) {
	var lastCount int64
	s.Store.Watch(ctx, func() {
		if count := writeTxCount.Load(); count != lastCount && !s.unavailable.Load() {
			lastCount = count
			wake()
		}
	})
}
