package postgres

import (
	"cmp"
	"context"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

const pollInterval = 200 * time.Millisecond

// Watch implements core.Store. It polls, because NOTIFY would serialize the commits of all writers.
func (s *Store) Watch(ctx context.Context, wake func()) {
	ticker := time.NewTicker(pollInterval)
	defer ticker.Stop()
	for ctx.Err() == nil {
		wake()
		select {
		case <-ctx.Done():
		case <-ticker.C:
		}
	}
}

// snapshot identifies the transactions whose events were visible at one time: those up to newest that were not running.
//
// It stores the transaction id of the newest event instead of the server's xmax,
// because after a crash the server may reuse the ids of transactions that wrote nothing to disk.
type snapshot struct {
	// newest is an xid8 and running is an xid8[], both in the server's text format. Both are empty in the zero value.
	newest, running string
}

func (s snapshot) String() string { return strings.TrimSpace(s.newest + " " + s.running) }

func parseSnapshot(text string) snapshot {
	newest, running, _ := strings.Cut(text, " ")
	return snapshot{newest, running}
}

// writtenInCluster is false for a row restored from a dump. Its xact may come from another cluster, and is meaningless in this one.
const writtenInCluster = "xmin = xact::xid"

// changesSinceQuery returns the new snapshot with its newest event, and then each session with new events since the snapshot in $1 and $2.
// A long transaction delays no notification: it only remains in the list of running transactions.
const changesSinceQuery = `WITH now AS MATERIALIZED (
	SELECT pg_snapshot_xmax(taken) AS bound, ARRAY(SELECT pg_snapshot_xip(taken)) AS running FROM pg_current_snapshot() taken
), newest AS MATERIALIZED (
	SELECT xact, session, seq, commit_id FROM events WHERE xact < (SELECT bound FROM now) ORDER BY xact DESC LIMIT 1
), fresh AS MATERIALIZED (
	SELECT session, seq, position, commit_id FROM events
	WHERE xact > $1::xid8 AND xact <= (SELECT xact FROM newest) AND ` + writtenInCluster + `
	UNION ALL
	SELECT session, seq, position, commit_id FROM events
	WHERE xact = ANY (ARRAY(SELECT unnest($2::xid8[]) EXCEPT SELECT unnest(running) FROM now)) AND ` + writtenInCluster + `
)
SELECT session, seq, commit_id, xact, running FROM now LEFT JOIN newest ON true
UNION ALL (
	SELECT session, min(seq), max(position), NULL, NULL FROM fresh
	WHERE commit_id NOT BETWEEN $3 AND $4 AND ($5::json IS NULL OR session IN (SELECT json_array_elements_text($5)))
	GROUP BY session ORDER BY 3)`

func (t *tx) ListUpdatesSince(from core.Head, watched *core.WatchSet) ([]core.SessionUpdate, error) {
	s := t.store
	if watched == nil {
		return nil, nil
	}
	if !s.identity.hasXact {
		return nil, core.Errorf(core.StoreFailed, "%s is in format %d, which this goal-sidecar can read but not watch; "+
			"a sidecar or any command that writes migrates it", s.name, s.identity.format)
	}
	// Without a previous snapshot, these remain NULL and no session is returned.
	var newest, running, sessions any
	names := []string{}
	if from.Snapshot != "" {
		old := parseSnapshot(from.Snapshot)
		newest, running = old.newest, old.running
		names = t.markCovered(watched)
	}
	if !watched.All {
		sessions = names
	}
	var changes []core.SessionUpdate
	err := t.queryWithTimeout(s.longTimeout(), false, newStatement(changesSinceQuery, newest, running, s.firstKnownID, s.lastID, sessions).withVisitor(func(r row) {
		if r[4] == nil {
			changes = append(changes, core.SessionUpdate{Session: r.getSession(0), FirstSeq: r.getInt(1), Position: r.getInt(2)})
			return
		}
		t.snapshot = snapshot{newest: cmp.Or(string(r[3]), "0"), running: string(r[4])}
		s.lastSeen = eventRef{string(r[0]), r.getInt(1), r.getInt(2)}
	}))
	return changes, err
}

// markCovered adds the sessions that are watched by name to t.covered, and returns their escaped names. A watch on all sessions
// covers no others: the caller may have cached a session before that watch began, and missed the changes in between.
func (t *tx) markCovered(watched *core.WatchSet) []string {
	names := []string{}
	if watched.Sessions == nil {
		return names
	}
	for session := range watched.Sessions {
		name := sessionEscaper.Replace(session)
		t.covered.add(name)
		names = append(names, name)
	}
	return names
}
