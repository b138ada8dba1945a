package cli

import (
	"errors"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// resolveLocation returns the database's URL or absolute path.
func (a *app) resolveLocation() (string, error) {
	location, err := backend.Resolve(a.db)
	if locationErr, ok := errors.AsType[backend.LocationError](err); ok {
		return "", usageError(locationErr)
	}
	return location, err
}

// openStore opens the database. Every subcommand except mcp uses it, so the agent guard applies to all of them.
func (a *app) openStore(mode store.Mode) (core.Store, error) {
	location, err := a.resolveLocation()
	if err == nil && mode != store.ReadOnly {
		err = a.checkAgentGuard(location)
	}
	if err != nil {
		return nil, err
	}
	return backend.Open(location, mode)
}

func (a *app) withStore(mode store.Mode, use func(core.Store) error) error {
	db, err := a.openStore(mode)
	if err != nil {
		return err
	}
	return errors.Join(use(db), db.Close())
}

func (a *app) newServiceOptions() methods.Options {
	return methods.Options{DefaultMaxGoalRounds: core.Int(a.defaultMaxRounds)}
}

func (a *app) withConn(mode store.Mode, peer methods.Peer, use func(*methods.Conn) error) error {
	return a.withConnOptions(mode, a.newServiceOptions(), peer, use)
}

// withRunConn is withConn for a run, whose transcripts are written on a second connection to the store.
func (a *app) withRunConn(mode store.Mode, use func(*methods.Conn) error) error {
	options := a.newServiceOptions()
	options.OpenBackgroundStore = a.openBackgroundStore
	return a.withConnOptions(mode, options, nil, use)
}

func (a *app) openBackgroundStore() (core.Store, error) { return a.openStore(store.MustExist) }

func (a *app) withConnOptions(mode store.Mode, options methods.Options, peer methods.Peer, use func(*methods.Conn) error) error {
	db, err := a.openStore(mode)
	if err != nil {
		return err
	}
	service := methods.New(db, options)
	return errors.Join(use(service.Connect(peer)), service.Close())
}

// withService calls serve, unless the initial probe returns StoreFailed. A busy store is served,
// because the lock is transient. A store with a newer format is also served: each call then fails
// with StoreTooNew, which the host can display, and withService returns that error at the end.
func (a *app) withService(serve func(*methods.Service) error) error {
	db, err := a.openStore(store.MayCreate)
	if err != nil {
		return err
	}
	err = backend.Probe(db)
	var tooNew error
	switch core.CodeOf(err) {
	case core.StoreFailed:
		return err
	case core.StoreTooNew:
		tooNew = err
	}
	options := a.newServiceOptions()
	options.OpenBackgroundStore = a.openBackgroundStore
	service := methods.New(db, options)
	return errors.Join(serve(service), service.Close(), tooNew)
}
