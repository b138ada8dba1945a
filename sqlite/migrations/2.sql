-- The latest heartbeat of each session's driver. It is advisory, not part of the log, and can be emptied at any time.
CREATE TABLE drivers (
  session TEXT PRIMARY KEY,
  expires INTEGER NOT NULL,
  data TEXT NOT NULL
) WITHOUT ROWID;

-- A goal/delete supersedes the events before it. They may be deleted, and a copy of the session may lack them.
CREATE INDEX events_deletions ON events (session, seq) WHERE type = 'goal/delete';
DROP TRIGGER IF EXISTS events_no_delete;
CREATE TRIGGER events_no_delete BEFORE DELETE ON events
WHEN NOT EXISTS (SELECT 1 FROM events INDEXED BY events_deletions WHERE session = OLD.session AND seq > OLD.seq AND type = 'goal/delete')
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;
DROP TRIGGER IF EXISTS events_append;
CREATE TRIGGER events_append BEFORE INSERT ON events
WHEN NEW.position <> -1 OR CASE
  WHEN NEW.type = 'goal/delete' AND typeof(NEW.seq) = 'integer'
  THEN NEW.seq <= coalesce((SELECT max(seq) FROM events WHERE session = NEW.session), 0)
  ELSE NEW.seq IS NOT coalesce((SELECT max(seq) FROM events WHERE session = NEW.session), 0) + 1 END
BEGIN SELECT RAISE(ABORT, 'events is append-only: give the next seq and no position'); END;

-- Indexes the events that can begin a session. A delete uses it to find the session's forks.
CREATE INDEX events_first ON events (time) WHERE seq = 1 OR type = 'goal/delete';
