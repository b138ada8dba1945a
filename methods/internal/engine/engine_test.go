package engine

import (
	"errors"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// retryingStore is a real store whose write transactions return core.ErrRetry a set number of times.
type retryingStore struct {
	core.Store
	beginFailures, commitFailures atomic.Int64
}

type retryingTx struct {
	core.Tx
	store *retryingStore
}

func (s *retryingStore) Begin(write bool) (core.Tx, error) {
	if write && s.beginFailures.Add(-1) >= 0 {
		return nil, core.ErrRetry
	}
	tx, err := s.Store.Begin(write)
	if err != nil || !write {
		return tx, err
	}
	return retryingTx{tx, s}, nil
}

func (t retryingTx) Commit() error {
	if t.store.commitFailures.Add(-1) >= 0 {
		return core.ErrRetry
	}
	return t.Tx.Commit()
}

func openEngine(t *testing.T, options Options) (*Engine, *retryingStore) {
	file, err := sqlite.New(filepath.Join(t.TempDir(), "goals.db"), sqlite.Options{Mode: store.MayCreate})
	if err != nil {
		t.Fatal(err)
	}
	store := &retryingStore{Store: file}
	e := New(store, options)
	t.Cleanup(func() { _ = e.Close() })
	return e, store
}

func newCreateCall(session string, access Access) *Call {
	return &Call{Access: access, Run: func(r *Request) (any, error) {
		state, err := r.LoadValid(session)
		if err != nil {
			return nil, err
		}
		mutation := &core.Mutation{Operation: core.Create, Ref: core.Ref{ID: "g"}, Objective: core.NewInput("x"), MaxGoalRounds: core.NewInput[core.Int](1)}
		event, err := state.Propose(mutation, false, r.Now())
		if err != nil {
			return nil, err
		}
		return nil, r.Append(state, &event, core.Record{Session: session, Actor: core.Host})
	}}
}

func getSeq(t *testing.T, e *Engine, session string) int64 {
	var seq int64
	call := &Call{Access: Reads, Run: func(r *Request) (any, error) {
		state, err := r.LoadValid(session)
		if err == nil {
			seq = state.Seq
		}
		return nil, err
	}}
	e.Connect(nil).Do([]*Call{call})
	if call.Err != nil {
		t.Fatal(call.Err)
	}
	return seq
}

func TestDo_RetriesWriteAndStoresItOnce(t *testing.T) {
	e, store := openEngine(t, Options{})
	store.beginFailures.Store(2 * maxAttempts)
	store.commitFailures.Store(2 * maxAttempts)
	call := newCreateCall("s", Writes)
	e.Connect(nil).Do([]*Call{call})
	if seq := getSeq(t, e, "s"); call.Err != nil || seq != 1 {
		t.Errorf("seq %d: %v", seq, call.Err)
	}
}

func TestDo_RetriesTimeOutWithoutBlockingReaders(t *testing.T) {
	const unlimited = 1 << 60
	e, store := openEngine(t, Options{LockTimeout: 200 * time.Millisecond})
	store.commitFailures.Store(unlimited)
	call, done := newCreateCall("s", Writes), make(chan struct{})
	go func() {
		defer close(done)
		e.Connect(nil).Do([]*Call{call})
	}()
	for store.commitFailures.Load() == unlimited {
		getSeq(t, e, "other")
	}
	if seq := getSeq(t, e, "s"); seq != 0 {
		t.Errorf("a reader saw seq %d", seq)
	}
	<-done
	if core.CodeOf(call.Err) != core.StoreBusy {
		t.Error(call.Err)
	}
}

// The second call makes the transaction writable, so that only the access check can reject the first.
func TestAppend_RejectsReadOnlyCall(t *testing.T) {
	e, _ := openEngine(t, Options{})
	readOnlyCall, writeCall := newCreateCall("s", Reads), newCreateCall("t", Writes)
	e.Connect(nil).Do([]*Call{readOnlyCall, writeCall})
	if !errors.Is(readOnlyCall.Err, errReadOnlyCall) || getSeq(t, e, "s") != 0 {
		t.Error(readOnlyCall.Err)
	}
	if writeCall.Err != nil || getSeq(t, e, "t") != 1 {
		t.Error(writeCall.Err)
	}
}
