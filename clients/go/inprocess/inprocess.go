// Package inprocess runs the service for a Go client in the calling process, with no separate binary.
//
// The client uses the same protocol over pipes, so it behaves like a spawned client, and other
// processes may share its database. An SQLite database needs cgo.
package inprocess

import (
	"context"
	"errors"
	"io"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/rpc"
)

// Options configure the in-process service.
type Options struct {
	// DB is an SQLite file or a postgres:// URL. The default is $GOAL_SIDECAR_DB, then a file in the user's state directory.
	DB string
	// DefaultMaxGoalRounds is the round limit of a goal that sets none.
	DefaultMaxGoalRounds goalsidecar.Int
	goalsidecar.Options
}

// Open opens a database and returns a client of it. Closing the client closes the database.
// The context applies only to startup.
func Open(ctx context.Context, options Options) (*goalsidecar.Client, error) {
	if options.DefaultMaxGoalRounds != 0 {
		if err := core.CheckMaxGoalRounds(core.NewInput(options.DefaultMaxGoalRounds)); err != nil {
			return nil, &goalsidecar.ConnectionError{Err: err}
		}
	}
	// The location is resolved now, so that a later connection opens the same database.
	location, err := backend.Resolve(options.DB)
	if err != nil {
		return nil, &goalsidecar.ConnectionError{Err: err}
	}
	// Each connection has its own service, as each child process would. If a connection is dropped
	// because the database file was replaced, the next one therefore opens the new file.
	open := func(context.Context) (io.ReadWriteCloser, error) {
		db, err := openStore(location)
		if err != nil {
			return nil, err
		}
		serviceOptions := methods.Options{DefaultMaxGoalRounds: options.DefaultMaxGoalRounds}
		serviceOptions.OpenBackgroundStore = func() (core.Store, error) { return backend.Open(location, store.MustExist) }
		return serveOverPipes(methods.New(db, serviceOptions)), nil
	}
	return goalsidecar.Dial(ctx, open, options.Options)
}

// openStore fails if the store is unusable. A lock or a newer format is reported by each call instead.
func openStore(location string) (core.Store, error) {
	db, err := backend.Open(location, store.MayCreate)
	if err != nil {
		return nil, err
	}
	if err := backend.Probe(db); core.CodeOf(err) == core.StoreFailed {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// pipeConn is the client's end of a connection to a service.
type pipeConn struct {
	requests *io.PipeWriter
	replies  *io.PipeReader
	served   chan struct{}
}

// serveOverPipes serves one connection, and closes the service when the connection ends.
func serveOverPipes(service *methods.Service) *pipeConn {
	in, requests := io.Pipe()
	replies, out := io.Pipe()
	p := &pipeConn{requests, replies, make(chan struct{})}
	go func() {
		defer close(p.served)
		err := rpc.Serve(context.Background(), service, in, out)
		_ = in.Close()
		_ = out.CloseWithError(errors.Join(err, service.Close()))
	}()
	return p
}

func (p *pipeConn) Read(into []byte) (int, error)  { return p.replies.Read(into) }
func (p *pipeConn) Write(text []byte) (int, error) { return p.requests.Write(text) }

// CloseWrite closes the service's input. The service responds to the requests already read, and then stops.
func (p *pipeConn) CloseWrite() error { return p.requests.Close() }

// Close returns once the database is closed.
func (p *pipeConn) Close() error {
	err := errors.Join(p.requests.Close(), p.replies.Close())
	<-p.served
	return err
}
