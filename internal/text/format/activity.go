package format

import (
	"cmp"
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// NeedsInput reports whether goal is blocked waiting for user input.
func NeedsInput(goal *schema.GoalView) bool {
	return goal != nil && goal.BlockedReason != nil && goal.BlockedReason.Code == core.NeedsInput
}

// DescribeActivity describes the goal's current activity. driver is the session's live driver, or nil.
func DescribeActivity(goal *schema.GoalView, driver *schema.DriverStatus, now time.Time) string {
	switch {
	case goal.Phase == core.Complete:
		return "complete"
	case NeedsInput(goal):
		return "asking: " + goal.BlockedReason.Message
	case goal.Phase == core.Blocked:
		return "stopped (" + goal.BlockedReason.Code + "): " + goal.BlockedReason.Message
	case goal.Phase == core.Paused && goal.PauseNote != "":
		return "paused: " + goal.PauseNote
	case goal.Phase == core.Paused:
		return "paused"
	case driver == nil || !driver.Holds:
		return "no one driving"
	}
	elapsed := Duration(now.Sub(time.UnixMilli(int64(driver.Since))))
	switch driver.State {
	case schema.Working:
		return fmt.Sprintf("working on round %d for %s", driver.Round, elapsed)
	case schema.Verifying:
		return "checking the claim for " + elapsed
	case schema.Waiting:
		return "waiting until " + formatTimeOfDay(driver.Until, now) + " for " + cmp.Or(driver.Reason, "the next round")
	case schema.Retrying:
		return "trying again at " + formatTimeOfDay(driver.Until, now) + " after " + cmp.Or(driver.Reason, "an error")
	default:
		return "idle for " + elapsed + ": " + cmp.Or(driver.Reason, "between rounds")
	}
}

// Duration formats duration truncated to minutes, or to seconds if it is under a minute.
func Duration(duration time.Duration) string {
	if duration >= time.Minute {
		duration = duration.Truncate(time.Minute)
	}
	return core.FormatElapsed(core.Int(max(0, duration.Truncate(time.Second).Milliseconds())))
}

// formatTimeOfDay formats epochMs as a time of day in now's time zone.
func formatTimeOfDay(epochMs core.Int, now time.Time) string {
	return time.UnixMilli(int64(epochMs)).In(now.Location()).Format("15:04")
}

// FlagsToRaise returns the flags, with their values, that would raise each exhausted limit.
func FlagsToRaise(goal *schema.GoalView) []string {
	var flags []string
	if goal.RoundsStarted >= goal.MaxGoalRounds {
		flags = append(flags, "--max-rounds", fmt.Sprint(goal.RoundsStarted+goal.MaxGoalRounds))
	}
	for _, kind := range core.SpendKinds {
		// The next whole multiple of the limit is a round number, and is above what was spent.
		if used, limit := *kind.Used(&goal.Usage), *kind.Limit(&goal.Budget); limit > 0 && used >= limit {
			flags = append(flags, "--"+kind.Flag, kind.Format(min(core.MaxInt, (used/limit+1)*limit)))
		}
	}
	return flags
}
