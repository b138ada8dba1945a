package postgres

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

//go:embed migrations/*.sql
var migrations embed.FS

const (
	// minServerVersion is the first major version with 64-bit transaction ids and pg_current_snapshot.
	minServerVersion = 13
	// migrationTimeout is long enough to index a very large log.
	migrationTimeout = time.Hour
)

// logIdentity identifies the log that a connection accesses.
type logIdentity struct {
	format int64
	// tableOID is the oid of the events table, which changes when a dump is restored.
	tableOID int64
	// token is the result of identityQuery, which changes when the log is replaced.
	token string
	formatFeatures
}

func (s *Store) connect() error {
	// Config.ConnectTimeout applies to each host of the URL separately.
	opened, err := dialConn(context.Background(), s.config)
	if err != nil {
		return err
	}
	s.conn = opened
	if err := s.initConn(); err != nil {
		s.disconnect()
		return err
	}
	// After the first connection, missing tables are data loss and must be reported. New tables would read as "no goal".
	if s.mode == store.MayCreate {
		s.mode = store.MustExist
	}
	return nil
}

// queryUnchecked runs query without verifying the log's identity.
func (s *Store) queryUnchecked(query statement) error {
	ctx, cancel := newTimeoutContext(s.timeout)
	defer cancel()
	return s.conn.execBatch(ctx, newStatement("SELECT set_config('lock_timeout', '250ms', true)"), query)
}

func (s *Store) initConn() error {
	if err := checkServer(s.conn.ParameterStatus("server_version"), s.conn.ParameterStatus("server_encoding")); err != nil {
		return err
	}
	found, err := s.readIdentity()
	if err == nil && found.format < core.FormatVersion && s.mode != store.ReadOnly {
		found, err = s.applyMigrations(found.format)
	}
	if err != nil {
		return err
	}
	replaced, err := s.isLogReplaced(found)
	if err != nil {
		return err
	}
	if replaced {
		s.generation++
		s.lastWritten, s.lastSeen = eventRef{}, eventRef{}
	}
	s.identity = found
	return nil
}

func checkServer(version, encoding string) error {
	var major int
	if _, err := fmt.Sscanf(version, "%d", &major); err == nil && major < minServerVersion {
		return fmt.Errorf("the server is PostgreSQL %s, and goal-sidecar needs %d or later", version, minServerVersion)
	}
	if encoding != "UTF8" && encoding != "SQL_ASCII" {
		return fmt.Errorf("the database's encoding is %s, which cannot represent all of Unicode; it must be UTF8", encoding)
	}
	return nil
}

// readIdentity returns format 0 if the tables do not exist and the mode is MayCreate.
func (s *Store) readIdentity() (found logIdentity, err error) {
	// pg_class is read with this statement's snapshot. A catalog cache lookup could miss another process's migration.
	const findTables = `SELECT count(*) FILTER (WHERE relname = 'goal_format') > 0, count(*) FILTER (WHERE relname = 'events') > 0
		FROM pg_class WHERE relname IN ('goal_format', 'events')
		AND relnamespace IN (SELECT oid FROM pg_namespace WHERE nspname = ANY (current_schemas(false)))`
	var hasFormatTable, hasEvents bool
	err = s.queryUnchecked(newStatement(findTables).withVisitor(func(r row) { hasFormatTable, hasEvents = r.getBool(0), r.getBool(1) }))
	switch {
	case err != nil:
		return found, err
	case !hasFormatTable && hasEvents:
		return found, errors.New("the events table there is another program's; choose another database, or another schema with search_path")
	case !hasFormatTable && s.mode != store.MayCreate:
		return found, store.NotCreatedError("the goal-sidecar tables do not exist")
	case !hasFormatTable:
		return found, nil
	}

	if err := s.queryUnchecked(newStatement("SELECT version FROM goal_format").withVisitor(func(r row) { found.format = r.getInt(0) })); err != nil {
		return found, err
	}
	if err := core.CheckFormat(s.name, found.format); err != nil {
		return found, err
	}
	found.formatFeatures = getFormatFeatures(found.format)
	describeTables := `SELECT version, 'events'::regclass::oid, (` + found.identityQuery + `), current_setting('transaction_read_only')::boolean,
		EXISTS (SELECT FROM pg_trigger WHERE tgrelid = 'events'::regclass AND tgname = 'events_append') FROM goal_format`
	var readOnly, hasTrigger, migrated bool
	err = s.queryUnchecked(newStatement(describeTables).withVisitor(func(r row) {
		migrated = r.getInt(0) != found.format
		found.tableOID, found.token, readOnly, hasTrigger = r.getInt(1), string(r[2]), r.getBool(3), r.getBool(4)
	}))
	writes := s.mode != store.ReadOnly
	switch {
	case err != nil:
		return found, err
	case migrated:
		return s.readIdentity()
	case writes && readOnly:
		return found, errors.New("the server is read-only")
	// A restore creates the triggers last, after the rows and the unique index.
	case found.format == 0 || writes && !hasTrigger:
		return found, errors.New("the tables lack their version or their events_append trigger; if a restore is running, try again after it")
	}
	return found, nil
}

// applyMigrations sends all migrations in one message, which is one transaction, so a suspended worker cannot hold a lock.
func (s *Store) applyMigrations(from int64) (logIdentity, error) {
	// The advisory lock's key is "GOAL" in ASCII. Concurrently starting sidecars wait for it, but table locks time out after 250 ms.
	script := `SET TRANSACTION ISOLATION LEVEL READ COMMITTED;
		SELECT pg_advisory_xact_lock(1196376396, 0), set_config('lock_timeout', '250ms', true);`
	for next := from + 1; next <= core.FormatVersion; next++ {
		logging.Logger().Info("applying a migration", "store", "postgres", "format", next)
		step, err := migrations.ReadFile(fmt.Sprintf("migrations/%d.sql", next))
		if err != nil {
			return logIdentity{}, err
		}
		script += string(step)
	}
	script += fmt.Sprint("UPDATE goal_format SET version = ", core.FormatVersion)
	ctx, cancel := newTimeoutContext(migrationTimeout)
	defer cancel()
	failure := s.conn.Exec(ctx, script).Close()
	// The script fails if another process migrated first, which is not an error.
	found, err := s.readIdentity()
	if failure != nil && found.format < core.FormatVersion {
		return found, failure
	}
	return found, err
}

// isLogReplaced reports whether a restore or a failover has replaced the log since the previous connection.
func (s *Store) isLogReplaced(found logIdentity) (bool, error) {
	if s.identity.tableOID != 0 && s.identity.tableOID != found.tableOID {
		return true, nil
	}
	for _, event := range []eventRef{s.lastWritten, s.lastSeen} {
		if event.Seq == 0 {
			continue
		}
		if status, err := s.lookUpEvent(event); err != nil || status == eventAbsent {
			return true, err
		}
	}
	return false, nil
}

// eventStatus is the result of looking up an event.
type eventStatus int

const (
	eventAbsent eventStatus = iota
	eventPresent
	// eventErased means that a deletion removed the row at that seq, so its commit_id is unknown.
	eventErased
)

func (s *Store) lookUpEvent(event eventRef) (eventStatus, error) {
	const sql = "SELECT seq, commit_id, type FROM events WHERE session = $1 AND seq >= $2 ORDER BY seq LIMIT 1"
	found := eventAbsent
	err := s.queryUnchecked(newStatement(sql, event.Session, event.Seq).withVisitor(func(r row) {
		if r.getInt(0) == event.Seq && r.getInt(1) == event.CommitID {
			found = eventPresent
		} else if r.getInt(0) > event.Seq && string(r[2]) == core.DeleteEvent {
			found = eventErased
		}
	}))
	return found, err
}
