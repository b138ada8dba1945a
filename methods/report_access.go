package methods

import (
	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// These calls are not in the method table, because only in-process code builds reports and serves the dashboard.

// ReadStore calls read with a read transaction, which it must not end. read runs again if the transaction is retried.
func (c *Conn) ReadStore(read func(core.Tx) error) error {
	call := engine.Call{Access: engine.Reads}
	call.Run = func(r *engine.Request) (any, error) { return nil, read(r.Tx()) }
	c.Do([]*engine.Call{&call})
	return call.Err
}

// TellIfCurrent is goals.tell without becoming the driver. It returns StaleRevision unless ref is current.
func (c *Conn) TellIfCurrent(session string, ref core.Ref, text string) error {
	params := &schema.TellParams{Write: schema.Write{Target: schema.Target{Session: session}}, Text: text, Drive: new(false)}
	if err := params.Check(); err != nil {
		return err
	}
	call := engine.Call{Access: engine.Writes}
	call.Run = func(r *engine.Request) (any, error) {
		return request{r, c.service}.writeIdempotently(params, core.User, func(w *writer) (*writeResult, error) {
			if _, err := w.state.RequireGoal(ref); err != nil {
				return nil, err
			}
			return w.addUserFeedback(text, params.Drive)
		})
	}
	c.Do([]*engine.Call{&call})
	return call.Err
}

// DecodeDriverStatus returns the status of the live driver in record, or nil. state is that of record's session.
func DecodeDriverStatus(record core.DriverRecord, state *core.State) *schema.DriverStatus {
	return decodeLiveLease(record).buildStatus(state)
}
