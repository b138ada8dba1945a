package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// NewResetWaitCall returns a call that stores wait, if its goal is still armed on c. The call is idempotent.
func (c *Conn) NewResetWaitCall(session string, wait core.ResetWait) *Call {
	call := &engine.Call{Access: engine.Writes}
	call.Run = func(r *engine.Request) (any, error) {
		w, err := request{r, c.service}.newWriter(&schema.Write{Target: schema.Target{Session: session}}, core.Host, "")
		if err != nil || !w.IsArmed(session, w.state) {
			return nil, err
		}
		if stored := w.state.Goal().Wait; stored != nil && stored.Until == wait.Until {
			return nil, nil
		}
		return w.appendEvent(&core.Event{Type: core.WaitEvent, ResetWait: wait})
	}
	return call
}
