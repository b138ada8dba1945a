package postgres

// latestEventsQuery computes the contents of goal_heads from the log.
const latestEventsQuery = "(SELECT DISTINCT ON (session) session, position, phase FROM events ORDER BY session DESC, seq DESC)"

// formatFeatures describes what differs between formats, so that a ReadOnly store can read an older one without migration.
// A format that only adds tables needs no entry here, because store.Guard reads a missing table as empty.
type formatFeatures struct {
	// identityQuery is the first statement of every read.
	identityQuery string
	// hasCurrentHeads is true if every insert updates goal_heads. Otherwise that table lags behind the log.
	// hasXact is true if events has the xact column, which watches require, and hasApply if goal_apply exists.
	hasCurrentHeads, hasXact, hasApply bool
}

func getFormatFeatures(format int64) formatFeatures {
	if format < 2 {
		return formatFeatures{identityQuery: "SELECT concat_ws(' ', version, 'events'::regclass::oid) FROM goal_format"}
	}
	return formatFeatures{identityQuery: "SELECT goal_begin()", hasCurrentHeads: true, hasXact: true, hasApply: true}
}
