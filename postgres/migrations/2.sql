-- What each session's loop last said of itself. It is advice, not part of the log, and can be emptied at any time.
CREATE TABLE goal_drivers (
  session text COLLATE "C" PRIMARY KEY,
  expires timestamptz NOT NULL,
  data text NOT NULL
);
