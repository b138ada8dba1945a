CREATE TABLE goal_format (version integer NOT NULL);
INSERT INTO goal_format VALUES (0);

-- Positions do not come from a sequence, because sequence order is not commit order. A writer allocates the next
-- position under a lock held until commit, so a reader that sees a position also sees all lower positions.
CREATE TABLE events (
  position bigint PRIMARY KEY,
  session text COLLATE "C" NOT NULL,
  seq bigint NOT NULL,
  phase text NOT NULL DEFAULT '',
  copied boolean NOT NULL DEFAULT false,
  time bigint NOT NULL DEFAULT 0,
  -- Random for each transaction, so that a writer can resolve an in-doubt commit.
  commit_id bigint NOT NULL DEFAULT 0,
  actor text NOT NULL DEFAULT 'host',
  request text COLLATE "C",
  request_hash text,
  type text NOT NULL,
  meta text,
  data text NOT NULL,
  UNIQUE (session, seq)
);
CREATE INDEX events_by_request ON events (request) WHERE request IS NOT NULL;

CREATE FUNCTION goal_check_append() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  -- A row inserted by hand. goal-sidecar takes the lock, gives positions and notifies by itself.
  IF NEW.commit_id = 0 OR NEW.position IS NULL THEN
    PERFORM pg_advisory_xact_lock(1196376396, TG_RELID::integer);
    NEW.position := (SELECT coalesce(max(position), 0) + 1 FROM events);
    PERFORM pg_notify('goal_events', NEW.position::text);
  END IF;
  PERFORM FROM events WHERE session = NEW.session AND seq = NEW.seq - 1;
  IF FOUND OR NEW.seq = 1 THEN
    RETURN NEW;
  END IF;
  RAISE 'events is append-only: give the next seq';
END $$;
CREATE TRIGGER events_append BEFORE INSERT ON events FOR EACH ROW EXECUTE FUNCTION goal_check_append();

CREATE FUNCTION goal_refuse_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
  RAISE 'events is append-only';
END $$;
CREATE TRIGGER events_no_change BEFORE UPDATE OR DELETE OR TRUNCATE ON events
  FOR EACH STATEMENT EXECUTE FUNCTION goal_refuse_change();

-- Derived index of each session's latest event, as of max(position) in this table. It is rebuilt if emptied.
CREATE TABLE goal_heads (
  session text COLLATE "C" PRIMARY KEY,
  position bigint NOT NULL,
  phase text NOT NULL
);
CREATE INDEX ON goal_heads (position);
CREATE INDEX ON goal_heads (phase, session);
CREATE INDEX ON goal_heads (phase, position);
