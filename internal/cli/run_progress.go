package cli

import (
	"sync"
	"sync/atomic"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// liveObserver is the runner.Observer that streams a run's progress to live.
type liveObserver struct {
	live *render.Live

	mu sync.Mutex
	// titles holds the title last shown for each tool call of the turn.
	titles map[string]string
}

func (o *liveObserver) OnTurnStart(request *schema.TurnRequest) {
	o.mu.Lock()
	o.titles = map[string]string{}
	o.mu.Unlock()
	o.live.Show(render.LiveEvent{Type: render.LiveRound, Round: request.Round, Attempt: request.Attempt, Goal: request.Goal})
}

func (o *liveObserver) OnDriverState(report schema.DriverReport) {
	o.live.Show(render.LiveEvent{Type: render.LiveState, Driver: &report})
}

func (o *liveObserver) OnVerifyStart() { o.OnNotice("The agent says that it is done. Checking.") }

func (o *liveObserver) OnVerifyOutput(text string) {
	o.live.Show(render.LiveEvent{Type: render.LiveCheck, Text: text})
}

func (o *liveObserver) OnClaimRejected(string) {
	o.OnNotice("The check failed, so the claim is rejected.")
}

func (o *liveObserver) showText(text string) {
	o.live.Show(render.LiveEvent{Type: render.LiveText, Text: text})
}

// showTool displays a tool call when it starts, and again if its title changes.
func (o *liveObserver) showTool(tool acp.Tool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.titles[tool.ID] == tool.Title {
		return
	}
	o.titles[tool.ID] = tool.Title
	o.live.Show(render.LiveEvent{Type: render.LiveTool, Kind: tool.Kind, Text: tool.Title})
}

func (o *liveObserver) OnNotice(text string) {
	o.live.Show(render.LiveEvent{Type: render.LiveNotice, Text: text})
}

// goalWatcher is the methods.Peer that keeps the status line up to date.
type goalWatcher struct {
	live *render.Live
	// modelBlocked is set if the actor of the latest block was the model.
	modelBlocked atomic.Bool
	// isDropped is set once the watch has ended because the database was replaced.
	isDropped atomic.Bool
	// changed holds a value after each change of the goal, and dropped is closed when isDropped is set.
	changed, dropped chan struct{}
}

func (*goalWatcher) QueueResponse(*methods.Call) {}
func (*goalWatcher) ScheduleFlush()              {}

func (w *goalWatcher) Drop(error) {
	if !w.isDropped.Swap(true) {
		close(w.dropped)
	}
}

func (w *goalWatcher) Notify(_ string, params any, _ int) {
	switch notification := params.(type) {
	case *schema.GoalChanged:
		if notification.Operation == core.Block {
			w.modelBlocked.Store(notification.Cause.Actor == core.Model)
		}
		w.live.SetGoal(notification.Goal)
	case *schema.GoalStatus:
		w.live.SetGoal(notification.Goal)
	}
	select {
	case w.changed <- struct{}{}:
	default:
	}
}
