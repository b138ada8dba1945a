package sqlite

import "github.com/goal-sidecar/goal-sidecar/core"

// headsUpdateInterval is the number of events between updates of the heads table.
const headsUpdateInterval = 1024

// isHeadsUpdateDue reports whether a commit that advances the head between from and to must update
// the heads table, which indexes each session's latest event for listings. An update in every commit
// would double the pages written, so listings also read the events written since the last update.
func isHeadsUpdateDue(from, to core.Head) bool {
	return from.Position/headsUpdateInterval != to.Position/headsUpdateInterval
}
