//go:build linux

package main

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
)

// pgbench writes to a table with the same columns and indexes as events, without any validation.
const (
	createTableSQL = `CREATE TABLE rows (LIKE events INCLUDING ALL); CREATE SEQUENCE positions`
	insertRowSQL   = `INSERT INTO rows (position, session, seq, phase, time, type, data)
		VALUES (nextval('positions'), 'session-' || :client_id, currval('positions'), 'active', 1798000000000, 'goal/change', '%s');`
	rowBytes = 340
)

// replyDelay simulates the network latency between a worker and its database.
const replyDelay = 1500 * time.Microsecond

func runPostgresSuite() {
	pg := must(testserver.StartPostgres())
	defer pg.Close()
	script := must(os.CreateTemp("", "pgbench-*.sql"))
	defer os.Remove(script.Name())
	must(fmt.Fprintf(script, insertRowSQL, strings.Repeat("x", rowBytes)))
	panicOnError(script.Chmod(0o644))

	databases := 0
	// compare gives pgbench a connection for each call that the sidecars have in flight.
	compare := func(name string, port, sidecars, inFlight int) {
		var db string
		r := measureInterleaved(*sampleCount, func() float64 {
			databases++
			db = pg.ReplacePort(port, must(pg.NewDatabase("bench"+strconv.Itoa(databases))))
			return measureTotalEditRate(db, sidecars, inFlight)
		}, func() float64 {
			must(pg.Run("psql", "-c", createTableSQL, db))
			output := must(pg.Run("pgbench", "-n", "-M", "prepared", "-c", strconv.Itoa(sidecars*inFlight), "-T", "2", "-f", script.Name(), db))
			var rate float64
			_, rateText, _ := strings.Cut(output, "tps = ")
			must(fmt.Sscan(rateText, &rate))
			return rate
		})
		printRow(name, r[0], r[1], formatRatio(r[0], r[1]))
	}

	printHeader("rows a second", "goal-sidecar edits", "pgbench inserts", "ratio")
	for _, inFlight := range []int{1, 64} {
		compare(fmt.Sprint(inFlight, " in flight"), pg.Port, 1, inFlight)
	}
	relay := must(net.Listen("tcp", "127.0.0.1:0"))
	defer relay.Close()
	go delayReplies(relay, pg.Port)
	printHeader("sidecars, with 1.5 ms added to each reply", "goal-sidecar edits", "pgbench inserts", "ratio")
	for _, sidecars := range []int{1, 4, 16} {
		compare(strconv.Itoa(sidecars), relay.Addr().(*net.TCPAddr).Port, sidecars, 1)
	}
}

// measureTotalEditRate returns the total edits per second of sidecars that each use separate sessions.
func measureTotalEditRate(db string, sidecars, inFlight int) float64 {
	rates := make([]float64, sidecars)
	var workers sync.WaitGroup
	allReady := make(chan struct{})
	for i := range sidecars {
		p := must(testserver.Start(exec.Command(sidecarBinary, "--db", db)))
		defer p.Kill()
		generators := newGenerators(currentBuild, p, inFlight, true)
		workers.Go(func() {
			<-allReady
			rates[i] = runLoad(p, generators, unlimitedCalls, 2*time.Second)
		})
	}
	close(allReady)
	workers.Wait()
	total := 0.0
	for _, rate := range rates {
		total += rate
	}
	return total
}

// delayReplies relays connections to port until the listener closes. An error on either side closes only that connection.
func delayReplies(relay net.Listener, port int) {
	for {
		client, err := relay.Accept()
		if err != nil {
			return
		}
		server := must(net.Dial("tcp", fmt.Sprint("127.0.0.1:", port)))
		go func() {
			defer server.Close()
			_, _ = io.Copy(server, client)
		}()
		go func() {
			defer client.Close()
			_, _ = io.Copy(delayedWriter{client}, server)
		}()
	}
}

type delayedWriter struct{ io.Writer }

func (w delayedWriter) Write(data []byte) (int, error) {
	// Go's own timers would round the delay up to a whole millisecond.
	remaining := syscall.NsecToTimespec(replyDelay.Nanoseconds())
	for errors.Is(syscall.Nanosleep(&remaining, &remaining), syscall.EINTR) {
		continue
	}
	return w.Writer.Write(data)
}
