package render

import (
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
)

func describeCheckpoint(checkpoint *core.Checkpoint) string {
	if checkpoint.Error != "" {
		return "could not record a checkpoint: " + abbreviateText(checkpoint.Error)
	}
	text := fmt.Sprintf("recorded checkpoint %.10s ", abbreviateText(checkpoint.Commit))
	switch checkpoint.Kind {
	case core.StartCheckpoint:
		return text + "of " + abbreviateText(checkpoint.Root)
	case core.RoundCheckpoint:
		text += fmt.Sprint("of round ", checkpoint.Round)
	case core.BackupCheckpoint:
		text += "before a rollback"
	case core.RollbackCheckpoint:
		text += "after a rollback"
	default:
		text += "between rounds"
	}
	return text + ": " + format.DiffStat(checkpoint.Stat)
}
