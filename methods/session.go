package methods

import (
	"github.com/goal-sidecar/goal-sidecar/methods/internal/engine"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func (r request) handleGet(p *schema.GetParams) (*schema.GoalResult, error) {
	return r.loadGoal(p.Session)
}

func (r request) loadGoal(session string) (*schema.GoalResult, error) {
	state, err := r.LoadValid(session)
	if err != nil {
		return nil, err
	}
	return &schema.GoalResult{Current: r.Current(session, state)}, nil
}

// handleDisarm also disarms a corrupt session, but then returns its LogCorrupt error.
func (r request) handleDisarm(p *schema.DisarmParams) (*schema.GoalResult, error) {
	state, err := r.Load(p.Session)
	if err != nil {
		return nil, err
	}
	r.Disarm(p.Session, state)
	return r.loadGoal(p.Session)
}

func (r request) handleWatch(p *schema.WatchParams) (*schema.WatchResult, error) {
	if p.Session == nil {
		r.SetWatch(engine.AllSessions, true)
		return &schema.WatchResult{}, nil
	}
	current, err := r.loadGoal(*p.Session)
	if err != nil {
		return nil, err
	}
	r.SetWatch(*p.Session, true)
	return &schema.WatchResult{Goal: &current.Goal, Seq: &current.Seq}, nil
}

func (r request) handleUnwatch(p *schema.UnwatchParams) (*schema.EmptyResult, error) {
	if p.Session == nil {
		r.RemoveWatches()
	} else {
		r.SetWatch(*p.Session, false)
	}
	return &schema.EmptyResult{}, nil
}
