CREATE TABLE events (
  position INTEGER PRIMARY KEY CHECK (position > 0),
  session TEXT NOT NULL,
  seq INTEGER NOT NULL,
  phase TEXT NOT NULL DEFAULT '',
  copied INTEGER NOT NULL DEFAULT 0,
  time INTEGER NOT NULL DEFAULT 0,
  actor TEXT NOT NULL DEFAULT 'host',
  request TEXT,
  request_hash TEXT,
  type TEXT NOT NULL,
  meta TEXT,
  data TEXT NOT NULL,
  UNIQUE (session, seq)
);
-- Not unique: INSERT OR REPLACE could delete a row through a unique index.
CREATE INDEX events_by_request ON events (request) WHERE request IS NOT NULL;

-- REPLACE bypasses delete triggers, so this trigger rejects any insert that could conflict with an existing row.
-- NEW.position is -1 when SQLite assigns it.
CREATE TRIGGER events_append BEFORE INSERT ON events
WHEN NEW.seq IS NOT coalesce((SELECT max(seq) FROM events WHERE session = NEW.session), 0) + 1
  OR NEW.position <> -1
BEGIN SELECT RAISE(ABORT, 'events is append-only: give the next seq and no position'); END;
CREATE TRIGGER events_no_update BEFORE UPDATE ON events
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;
CREATE TRIGGER events_no_delete BEFORE DELETE ON events
BEGIN SELECT RAISE(ABORT, 'events is append-only'); END;

-- Derived index of each session's latest event, as of max(position) in this table. It is rebuilt if emptied.
CREATE TABLE heads (
  position INTEGER PRIMARY KEY,
  session TEXT NOT NULL UNIQUE,
  phase TEXT NOT NULL
);
CREATE INDEX heads_by_session ON heads (phase, session);
CREATE INDEX heads_by_position ON heads (phase);
