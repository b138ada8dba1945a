package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
)

// These calls are not in the method table, because only in-process code has access to the working tree.

// GetCheckpoints returns the checkpoint state of session's current goal. It is the zero value if there is no goal.
func (c *Conn) GetCheckpoints(session string) (*core.Checkpoints, error) {
	call := PendingCall[core.Checkpoints]{engine.Call{Access: engine.Reads}}
	call.Run = func(r *engine.Request) (any, error) {
		state, err := r.LoadValid(session)
		if err != nil || state.Goal() == nil {
			return new(core.Checkpoints), err
		}
		return new(state.Goal().Checkpoints), nil
	}
	c.Do([]*engine.Call{&call.Call})
	return call.GetResult()
}

// AddCheckpoint stores a checkpoint of one of session's goals.
func (c *Conn) AddCheckpoint(session string, checkpoint *core.Checkpoint) error {
	return c.appendEvent(session, &core.Event{Type: core.CheckpointEvent, Checkpoint: *checkpoint})
}
