package engine_test

import (
	"context"
	"database/sql"
	"fmt"
	"path/filepath"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/maintenance"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// largeEventCount events of 250 KB make a log of four replay chunks.
const largeEventCount = 30

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// instrumentedStore is a real store that counts the records each transaction reads. Its Watch does nothing, so only calls trigger transactions.
type instrumentedStore struct {
	core.Store
	// beforeBegin, if set, runs before each transaction, and beforeCommit may fail one.
	beforeBegin  func()
	beforeCommit func() error
	// readCount is the total of records read, and maxReadsPerTx the maximum in one transaction.
	readCount, maxReadsPerTx atomic.Int64
}

type instrumentedTx struct {
	core.Tx
	store     *instrumentedStore
	readCount int64
}

func (*instrumentedStore) Watch(context.Context, func()) {}

func (s *instrumentedStore) Begin(write bool) (core.Tx, error) {
	if s.beforeBegin != nil {
		s.beforeBegin()
	}
	tx, err := s.Store.Begin(write)
	if err != nil {
		return nil, err
	}
	return &instrumentedTx{Tx: tx, store: s}, nil
}

func (t *instrumentedTx) ReadEvents(query core.Query, visit core.RecordVisitor) error {
	return t.Tx.ReadEvents(query, func(record *core.Record) bool {
		t.readCount++
		t.store.readCount.Add(1)
		t.store.maxReadsPerTx.Store(max(t.store.maxReadsPerTx.Load(), t.readCount))
		return visit(record)
	})
}

func (t *instrumentedTx) Commit() error {
	if t.store.beforeCommit != nil {
		if err := t.store.beforeCommit(); err != nil {
			return err
		}
	}
	return t.Tx.Commit()
}

// runAfterFirstChunk calls action once, between the first transaction that replays a chunk and the next.
func (s *instrumentedStore) runAfterFirstChunk(action func()) {
	once := sync.OnceFunc(action)
	s.beforeBegin = func() {
		if s.maxReadsPerTx.Load() > 5 {
			once()
		}
	}
}

func (s *instrumentedStore) requireChunkedReplay(t *testing.T) {
	t.Helper()
	if maxReads := s.maxReadsPerTx.Load(); maxReads > largeEventCount*2/3 {
		t.Errorf("one transaction read %d events", maxReads)
	}
}

// database has a session "small", and a session "large" whose event n was written with requestId n.
type database struct {
	t    *testing.T
	path string
	// other simulates another process.
	other *methods.Conn
}

func newDatabase(t *testing.T) *database {
	d := &database{t: t, path: filepath.Join(t.TempDir(), "goals.db")}
	service, _ := d.openService(engine.Options{})
	d.other = service.Connect(nil)
	d.populateSession("small", 1)
	d.populateSession("large", largeEventCount)
	return d
}

func (d *database) openStore() *instrumentedStore {
	store := &instrumentedStore{Store: must(sqlite.New(d.path, sqlite.Options{Mode: store.MayCreate}))}
	d.t.Cleanup(func() { _ = store.Close() })
	return store
}

func (d *database) openService(options engine.Options) (*methods.Service, *instrumentedStore) {
	store := d.openStore()
	service := methods.New(store, methods.Options{Options: options})
	d.t.Cleanup(func() { _ = service.Close() })
	return service, store
}

func prepareCall(conn *methods.Conn, row *methods.Descriptor, params string, args ...any) *engine.Call {
	return new(conn.Prepare(row, must(row.Decode(fmt.Appendf(nil, params, args...)))))
}

func executeCalls(conn *methods.Conn, calls ...*engine.Call) {
	for len(calls) > 0 {
		calls = conn.Do(calls)
	}
}

func callMethod[P schema.Params, R any](conn *methods.Conn, method methods.Method[P, R], params string, args ...any) *R {
	call := prepareCall(conn, method.Descriptor, params, args...)
	executeCalls(conn, call)
	return must(call.Result, call.Err).(*R)
}

func setObjective(conn *methods.Conn, session string, n int) *engine.Call {
	line := fmt.Sprint(n, strings.Repeat("x", 250_000))
	if n > 1 {
		line = "edit " + line
	}
	return prepareCall(conn, methods.Command.Descriptor, `{"session":%q,"line":%q,"requestId":"%d"}`, session, line, n)
}

func (d *database) populateSession(session string, events int) {
	var calls []*engine.Call
	for n := range events {
		calls = append(calls, setObjective(d.other, session, n+1))
	}
	executeCalls(d.other, calls...)
}

func (d *database) corruptEvent(seq int) {
	db := must(sql.Open("sqlite3", d.path))
	defer db.Close()
	var name, trigger string
	if err := db.QueryRow(`SELECT name, sql FROM sqlite_schema WHERE type = 'trigger' AND sql LIKE '%BEFORE UPDATE ON events%'`).Scan(&name, &trigger); err != nil {
		d.t.Fatal(err)
	}
	must(db.Exec(fmt.Sprintf(`DROP TRIGGER %s; UPDATE events SET data = '{}' WHERE session = 'large' AND seq = %d; %s`, name, seq, trigger)))
}

func (d *database) repairSession() {
	store := d.openStore()
	if err := maintenance.Repair(store, must(maintenance.PlanRepair(store, "large", time.Now())), time.Now()); err != nil {
		d.t.Fatal(err)
	}
}

// requireCacheMatchesLog compares the engine's cached state of session with a single-pass replay of the log.
func requireCacheMatchesLog(t *testing.T, conn *methods.Conn, session string) {
	t.Helper()
	var cached core.State
	load := &engine.Call{Access: engine.Reads, Run: func(r *engine.Request) (any, error) {
		state, err := r.Load(session)
		cached = *state
		return nil, err
	}}
	executeCalls(conn, load)
	fold := &engine.Call{Access: engine.Reads, Run: func(r *engine.Request) (any, error) { return core.ReplaySession(r.Tx(), session, core.Latest) }}
	executeCalls(conn, fold)
	if load.Err != nil || !reflect.DeepEqual(&cached, must(fold.Result, fold.Err)) {
		t.Fatalf("%v\ncached:   %.3000s\none pass: %.3000s", load.Err, fmt.Sprintf("%+v", cached), fmt.Sprintf("%+v", fold.Result))
	}
}

func TestReplay_ServesOtherCallsBetweenChunks(t *testing.T) {
	service, store := newDatabase(t).openService(engine.Options{})
	conn, other := service.Connect(nil), service.Connect(nil)
	var readCountAtGet int64
	get := &engine.Call{Access: engine.Reads, Run: func(r *engine.Request) (any, error) {
		readCountAtGet = store.readCount.Load()
		return r.Load("absent")
	}}
	var getting sync.WaitGroup
	store.runAfterFirstChunk(func() {
		getting.Go(func() { executeCalls(other, get) })
		for other.QueueLength() == 0 {
			runtime.Gosched()
		}
	})
	large := callMethod(conn, methods.Get, `{"session":"large"}`)
	getting.Wait()
	if large.Seq != largeEventCount || get.Err != nil || readCountAtGet == 0 || readCountAtGet >= largeEventCount {
		t.Errorf("seq %d; the get ran after %d events: %v", large.Seq, readCountAtGet, get.Err)
	}
}

func TestReplay_ChunkedMatchesSinglePass(t *testing.T) {
	noop := func(*database) {}
	write := func(d *database) { executeCalls(d.other, setObjective(d.other, "large", 100)) }
	damageAndRepair := func(d *database) {
		d.corruptEvent(3)
		d.repairSession()
	}
	for name, c := range map[string]struct{ before, between func(*database) }{
		"early damage":                {func(d *database) { d.corruptEvent(3) }, noop},
		"late damage":                 {func(d *database) { d.corruptEvent(largeEventCount - 2) }, noop},
		"a repair in a later slice":   {damageAndRepair, noop},
		"a write between":             {noop, write},
		"a repair between":            {func(d *database) { d.corruptEvent(3) }, (*database).repairSession},
		"damage and a repair between": {noop, damageAndRepair},
		"a deletion between":          {noop, func(d *database) { callMethod(d.other, methods.Delete, `{"session":"large"}`) }},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			d := newDatabase(t)
			c.before(d)
			service, store := d.openService(engine.Options{CacheBytes: 1})
			chunked := false
			store.runAfterFirstChunk(func() {
				chunked = true
				c.between(d)
			})
			conn := service.Connect(nil)
			executeCalls(conn, prepareCall(conn, methods.Get.Descriptor, `{"session":"large"}`))
			if !chunked {
				t.Error("the replay took one transaction")
			}
			requireCacheMatchesLog(t, conn, "large")
		})
	}
}

func TestList_TerminatesWhenLargerThanCache(t *testing.T) {
	d := newDatabase(t)
	d.populateSession("larger", largeEventCount+1)
	service, _ := d.openService(engine.Options{CacheBytes: 1})
	var seqs []int64
	for _, entry := range callMethod(service.Connect(nil), methods.List, `{}`).Sessions {
		seqs = append(seqs, entry.Seq)
	}
	if !slices.Equal(seqs, []int64{largeEventCount, largeEventCount + 1, 1}) {
		t.Error(seqs)
	}
}

func TestDo_EnforcesResponseLimitAcrossChunks(t *testing.T) {
	service, _ := newDatabase(t).openService(engine.Options{})
	conn := service.Connect(nil)
	conn.SetResponseLimit(300_000)
	page := func(session string) *engine.Call {
		return prepareCall(conn, methods.History.Descriptor, `{"session":%q,"limit":1}`, session)
	}
	remaining := conn.Do([]*engine.Call{page("small"), page("large"), page("small")})
	if len(remaining) != 1 || conn.ResponseBytes() < 500_000 {
		t.Errorf("%d calls remaining after %d bytes", len(remaining), conn.ResponseBytes())
	}
}

func TestIdempotentRetry_ReplaysInChunks(t *testing.T) {
	service, store := newDatabase(t).openService(engine.Options{})
	conn := service.Connect(nil)
	late, early := setObjective(conn, "large", largeEventCount-1), setObjective(conn, "large", 12)
	executeCalls(conn, late, early)
	for seq, call := range map[int64]*engine.Call{largeEventCount - 1: late, 12: early} {
		result := must(call.Result, call.Err).(*schema.TextResult)
		if !result.Replayed || result.Seq != seq || !strings.HasPrefix(result.Goal.Objective, fmt.Sprint(seq, "x")) {
			t.Errorf("the retry of request %d returned seq %d", seq, result.Seq)
		}
	}
	store.requireChunkedReplay(t)
}

// recordingPeer records the session and seq of each notification.
type recordingPeer chan string

func (recordingPeer) QueueResponse(*engine.Call) {}
func (recordingPeer) ScheduleFlush()             {}
func (p recordingPeer) Drop(reason error)        { p <- reason.Error() }

func (p recordingPeer) Notify(_ string, params any, _ int) {
	status, ok := params.(*schema.GoalStatus)
	if !ok {
		status = &params.(*schema.GoalChanged).GoalStatus
	}
	p <- fmt.Sprint(status.Session, " ", status.Seq)
}

func watchAll(service *methods.Service) recordingPeer {
	notifications := make(recordingPeer, 100)
	callMethod(service.Connect(notifications), methods.Watch, `{}`)
	return notifications
}

func (p recordingPeer) requireNotifications(t *testing.T, expectedNotifications ...string) {
	t.Helper()
	for _, expected := range expectedNotifications {
		select {
		case actual := <-p:
			if actual != expected {
				t.Fatalf("received %q, expected %q", actual, expected)
			}
		case <-time.After(30 * time.Second):
			t.Fatalf("timed out waiting for %q", expected)
		}
	}
	if len(p) > 0 {
		t.Fatalf("unexpected notification %q", <-p)
	}
}

func TestWatch_NotifiesAfterChunkedReplayOfUncachedSession(t *testing.T) {
	d := newDatabase(t)
	service, store := d.openService(engine.Options{CacheBytes: 1})
	store.runAfterFirstChunk(func() { executeCalls(d.other, setObjective(d.other, "large", 101)) })
	notifications := watchAll(service)
	executeCalls(d.other, setObjective(d.other, "large", 100))
	// This call detects the change. The engine must then continue the replay without further calls.
	callMethod(service.Connect(nil), methods.Get, `{"session":"small"}`)
	notifications.requireNotifications(t, "large 31", "large 32")
	store.requireChunkedReplay(t)
}

func TestWatch_WriteWaitsForLaggingNotifications(t *testing.T) {
	d := newDatabase(t)
	service, _ := d.openService(engine.Options{})
	notifications, conn := watchAll(service), service.Connect(nil)
	executeCalls(d.other, setObjective(d.other, "large", 100))
	executeCalls(conn, setObjective(conn, "large", 101))
	notifications.requireNotifications(t, "large 31", "large 32")
	requireCacheMatchesLog(t, conn, "large")
}

func TestWatch_NotifiesRepairOfUnobservedCorruption(t *testing.T) {
	d := newDatabase(t)
	service, store := d.openService(engine.Options{})
	notifications, conn := watchAll(service), service.Connect(nil)
	callMethod(conn, methods.Get, `{"session":"large"}`)
	d.corruptEvent(3)
	d.repairSession()
	callMethod(conn, methods.Get, `{"session":"large"}`)
	notifications.requireNotifications(t, "large 31")
	store.requireChunkedReplay(t)
	requireCacheMatchesLog(t, conn, "large")
}

func TestFork_DoesNotBlockReadsBeforeCommit(t *testing.T) {
	d := newDatabase(t)
	blocked, release := make(chan struct{}), make(chan struct{})
	second := d.openStore()
	blockCommit := sync.OnceFunc(func() {
		close(blocked)
		<-release
	})
	second.beforeCommit = func() error {
		// The fork has read its parent to load it, to check it, and to copy it.
		if second.readCount.Load() >= 3*largeEventCount {
			blockCommit()
		}
		return nil
	}
	service, store := d.openService(engine.Options{OpenBackgroundStore: func() (core.Store, error) { return second, nil }})
	notifications, other := watchAll(service), service.Connect(nil)
	forked := make(chan *schema.GoalResult)
	go func() {
		forked <- callMethod(service.Connect(nil), methods.Fork, `{"session":"large","child":"child"}`)
	}()
	<-blocked
	if child := callMethod(other, methods.Get, `{"session":"child"}`); child.Seq != 0 {
		t.Errorf("the fork was visible before its commit, at seq %d", child.Seq)
	}
	close(release)
	if result := <-forked; result.Seq != largeEventCount || len(notifications) != 1 {
		t.Errorf("the fork returned seq %d, after %d notifications", result.Seq, len(notifications))
	}
	notifications.requireNotifications(t, "child 30")
	store.requireChunkedReplay(t)
	requireCacheMatchesLog(t, other, "child")
}
