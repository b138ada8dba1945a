-- Format 3 adds keys to the payloads of events. An earlier build would report them as corruption, so the version must exclude it.
-- Restoring an older dump does not drop the objects of format 3, so this script must tolerate existing objects.

-- The lock order is that of 2.sql. Format 2 sidecars block here, and then reject the newer version.
LOCK goal_format, events;

-- Another process may have migrated while this one waited for its lock.
DO $$ BEGIN
  IF (SELECT version FROM goal_format) >= 3 THEN
    RAISE 'the tables are already in format 3 or later';
  END IF;
END $$;

-- Compressed chunks of each round's transcript. They are not part of the log, and can be deleted at any time.
-- An existing table belongs to a log that an older dump has replaced.
DROP TABLE IF EXISTS goal_transcripts;
CREATE TABLE goal_transcripts (
  session text COLLATE "C" NOT NULL,
  seq bigint NOT NULL,
  event_seq bigint NOT NULL,
  goal_id text COLLATE "C" NOT NULL,
  round bigint NOT NULL,
  start_offset bigint NOT NULL,
  end_offset bigint NOT NULL,
  request text COLLATE "C",
  request_hash text,
  data bytea,
  commit_id bigint NOT NULL,
  PRIMARY KEY (session, seq)
);
CREATE INDEX ON goal_transcripts (session, goal_id, round, end_offset);
CREATE INDEX ON goal_transcripts (session, request, seq) WHERE request IS NOT NULL;

-- Applies the transcript chunks and erasures of a change set, after goal_apply. It is idempotent for one commit id.
-- The advisory lock orders an append and a delete of the same session, and blocks no writer of events.
CREATE OR REPLACE FUNCTION goal_apply_transcripts(id bigint, change jsonb) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
  item record;
BEGIN
  FOR item IN SELECT * FROM jsonb_to_recordset(change -> 'chunks') AS chunk (session text, seq bigint, event_seq bigint, goal_id text,
    round bigint, start_offset bigint, end_offset bigint, request text, request_hash text, data text, copied boolean)
  LOOP
    IF NOT item.copied THEN
      PERFORM pg_advisory_xact_lock(1196376397, hashtext(item.session));
      PERFORM FROM events WHERE session = item.session AND seq > item.event_seq AND type = 'goal/delete';
      IF FOUND THEN
        RAISE serialization_failure USING MESSAGE = 'a session has been deleted';
      END IF;
    END IF;
    IF item.data IS NULL THEN
      DELETE FROM goal_transcripts WHERE session = item.session AND goal_id = item.goal_id AND round = item.round
        AND end_offset > item.start_offset AND end_offset <= item.end_offset;
    END IF;
    INSERT INTO goal_transcripts VALUES (item.session, item.seq, item.event_seq, item.goal_id, item.round, item.start_offset,
      item.end_offset, item.request, item.request_hash, decode(item.data, 'base64'), id) ON CONFLICT DO NOTHING;
    IF NOT FOUND AND NOT EXISTS (SELECT FROM goal_transcripts WHERE session = item.session AND seq = item.seq AND commit_id = id) THEN
      RAISE serialization_failure USING MESSAGE = 'a transcript has changed';
    END IF;
  END LOOP;

  FOR item IN SELECT * FROM jsonb_to_recordset(change -> 'erasures') AS erasure (session text, seq bigint) LOOP
    PERFORM pg_advisory_xact_lock(1196376397, hashtext(item.session));
    DELETE FROM goal_transcripts WHERE session = item.session AND event_seq < item.seq;
  END LOOP;
  RETURN true;
END $$;
