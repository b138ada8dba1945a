-- Format 3 adds keys to the payloads of events. An earlier build would report them as corruption, so the version must exclude it.

-- Compressed chunks of each round's transcript. They are not part of the log, and can be deleted at any time.
CREATE TABLE transcripts (
  session TEXT NOT NULL,
  seq INTEGER NOT NULL,
  event_seq INTEGER NOT NULL,
  goal_id TEXT NOT NULL,
  round INTEGER NOT NULL,
  start_offset INTEGER NOT NULL,
  end_offset INTEGER NOT NULL,
  request TEXT,
  request_hash TEXT,
  data BLOB,
  UNIQUE (session, seq)
);
CREATE INDEX transcripts_by_round ON transcripts (session, goal_id, round, end_offset);
CREATE INDEX transcripts_by_request ON transcripts (session, request, seq) WHERE request IS NOT NULL;
