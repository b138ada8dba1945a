//go:build unix

package postgres_test

import (
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"testing"

	"github.com/jackc/pgx/v5/pgconn"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/postgres"
)

// openRawConn returns a connection that bypasses the store.
func openRawConn(t *testing.T, db string) *pgconn.PgConn {
	conn := testkit.Must(pgconn.Connect(t.Context(), db))
	t.Cleanup(func() { _ = conn.Conn().Close() })
	return conn
}

func openStore(t *testing.T, db string) *postgres.Store {
	store := testkit.Must(postgres.New(db, store.MayCreate))
	t.Cleanup(func() { testkit.RequireNoError(t, store.Close()) })
	return store
}

// writeEvent commits one event and a driver record, without retries.
func writeEvent(store core.Store, session string, seq int64) error {
	tx, err := store.Begin(true)
	if err != nil {
		return err
	}
	return errors.Join(
		tx.Append(&core.Record{Session: session, Seq: seq, Type: "t", Data: []byte("{}"), Actor: core.Host}),
		tx.SetDriver(core.DriverRecord{Session: session, Data: []byte("{}"), TTL: testkit.Timeout}),
		tx.Commit(),
	)
}

// stallControl blocks the next socket write after a number of bytes, to simulate a suspended or disconnected worker.
type stallControl struct {
	// afterBytes is negative while no write is to be blocked.
	afterBytes atomic.Int64
	// stalled receives the size of the blocked write. The write then fails if disconnect receives true, and resumes otherwise.
	stalled    chan int
	disconnect chan bool
}

type stallingSocket struct {
	net.Conn
	*stallControl
}

func (s stallingSocket) Write(data []byte) (int, error) {
	after := min(int(s.afterBytes.Swap(-1)), len(data))
	if after < 0 {
		return s.Conn.Write(data)
	}
	if n, err := s.Conn.Write(data[:after]); err != nil {
		return n, err
	}
	s.stalled <- len(data)
	if <-s.disconnect {
		return after, errors.Join(net.ErrClosed, s.Close())
	}
	n, err := s.Conn.Write(data[after:])
	return after + n, err
}

// A lock wait would fail the other worker's write, which is never retried.
func TestCommit_StallAtAnyByteBlocksNoOtherSession(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	worker, otherWorker, observer := openStore(t, db), openStore(t, db), openRawConn(t, db)
	stall := &stallControl{stalled: make(chan int), disconnect: make(chan bool)}
	stall.afterBytes.Store(-1)
	worker.WrapSockets(func(socket net.Conn) net.Conn { return stallingSocket{socket, stall} })
	testkit.RequireNoError(t, writeEvent(worker, "worker", 1))

	var seq int64
	var head core.Head
	stallAfter := func(bytes int, disconnect bool) (size int) {
		seq++
		stall.afterBytes.Store(int64(bytes))
		done := make(chan error)
		go func() { done <- writeEvent(worker, "worker", seq+1) }()
		size = <-stall.stalled
		// Only the five bytes of the final Sync are missing, so the server runs the write and holds its locks.
		if size-5 <= bytes && bytes < size {
			testkit.WaitUntil(t, "the server ran the write", func() bool {
				const sql = "SELECT FROM pg_stat_activity WHERE datname = current_database() AND backend_xid IS NOT NULL AND wait_event = 'ClientRead'"
				return len(testkit.Must(observer.Exec(t.Context(), sql).ReadAll())[0].Rows) > 0
			})
		}
		err := writeEvent(otherWorker, "bystander", seq)
		tx := testkit.Must(otherWorker.Begin(false))
		_, watchErr := tx.ListUpdatesSince(head, &core.WatchSet{All: true})
		head = tx.Head()
		stall.disconnect <- disconnect
		if err := errors.Join(err, watchErr, <-done); err != nil {
			t.Fatalf("after %d of %d bytes: %v", bytes, size, err)
		}
		return size
	}
	// The size of a write grows with the digits of its seq.
	for size, bytesFromEnd := stallAfter(0, false), 0; bytesFromEnd < size; bytesFromEnd++ {
		if bytesFromEnd < 12 || bytesFromEnd%testkit.SelectSize(61, 1) == 0 {
			size = stallAfter(size-bytesFromEnd, false)
			size = stallAfter(size-bytesFromEnd, true)
		}
	}
	if got := queryValue(t, db, "SELECT count(*) FROM events WHERE session = 'worker'"); got != fmt.Sprint(seq+1) {
		t.Errorf("%s of the worker's %d events are stored", got, seq+1)
	}
}

func TestWatch_ReportsOutOfOrderCommits(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	writer, all, one := testkit.Spawn(t, db), testkit.Spawn(t, db), testkit.Spawn(t, db)
	writer.Create("model")
	all.Call("goals.watch", M{})
	one.Call("goals.watch", M{"session": "slow"})

	// This transaction allocates its position and transaction id first, and stays open until the test commits it.
	slow := openRawConn(t, db)
	const insert = "INSERT INTO events (session, seq, type, data, meta) SELECT 'slow', seq, type, data, meta FROM events WHERE session = 'model'"
	testkit.RequireNoError(t, slow.Exec(t.Context(), "BEGIN; "+insert).Close())
	for i := range 3 {
		writer.Create(fmt.Sprint("quick", i))
		all.RequireNotification("goal/changed").RequireFields("session", fmt.Sprint("quick", i))
		one.RequireNoNotifications()
	}
	testkit.RequireNoError(t, slow.Exec(t.Context(), "COMMIT").Close())
	for _, watcher := range []*testkit.Client{all, one} {
		watcher.RequireNotification("goal/changed").RequireFields("session", "slow", "seq", 1)
		watcher.RequireNoNotifications()
	}
	if listed := writer.ListAll(M{"phase": "active"}); len(listed) != 5 {
		t.Errorf("listed %v", listed)
	}
}

func TestWatchAll_RevalidatesStateCachedBeforeWatch(t *testing.T) {
	db := testkit.NewPostgresDB(t)
	writer, watcher := testkit.Spawn(t, db), testkit.Spawn(t, db)
	writer.Create("s")
	watcher.Get("s")
	writer.Mutate("s", "pause")
	watcher.Call("goals.watch", M{})
	watcher.Get("s").RequireFields("goal.phase", "paused")
}
