package render

import (
	"os"
	"sync/atomic"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// LiveEvent is a progress event of a run. Under --json, each is written as one line.
type LiveEvent struct {
	Type    LiveType `json:"type"`
	Round   core.Int `json:"round,omitzero"`
	Attempt core.Int `json:"attempt,omitzero"`
	// Kind is a tool call's kind, such as edit.
	Kind   string               `json:"kind,omitzero"`
	Text   string               `json:"text,omitzero"`
	Driver *schema.DriverReport `json:"driver,omitzero"`
	Goal   *schema.GoalView     `json:"goal,omitzero"`

	// replied is set for a prompt. Rendering is suspended until it is closed.
	replied <-chan struct{}
}

// LiveType determines which fields of a LiveEvent are set.
type LiveType string

// Event types.
const (
	// LiveRound begins an Attempt at a Round, with the Goal.
	LiveRound LiveType = "round"
	// LiveText is a chunk of the agent's reply, and LiveCheck a chunk of the verifier's output. Either may end mid-line.
	LiveText  LiveType = "text"
	LiveCheck LiveType = "check"
	// LiveTool is a tool call, with its Kind and its title as Text.
	LiveTool LiveType = "tool"
	// LiveState carries the Driver's new state, and WriteLiveGoal the Goal after a change.
	LiveState LiveType = "state"
	LiveGoal  LiveType = "goal"
	// LiveNotice is a message from goal-sidecar itself.
	LiveNotice LiveType = "notice"

	livePrompt LiveType = "question"
)

// Live displays the progress of a run: with a status line on a terminal, as plain lines elsewhere, or as JSON.
// It is safe for concurrent use. Slow or stalled output puts no backpressure on the run, which must
// enforce budgets: events are dropped instead, and a notice reports the gap.
type Live struct {
	queue eventQueue
	// changedGoal holds the latest goal that has not been shown.
	changedGoal atomic.Pointer[schema.GoalView]
	// drawCount counts the events drawn, from which Close detects a stalled reader.
	drawCount     atomic.Int64
	closing, done chan struct{}
	draw          func(*LiveEvent) error
	onWriteError  func(error)
}

// NewLive starts rendering events to file. It calls onWriteError for each failed write.
func NewLive(file *os.File, asJSON bool, onWriteError func(error)) *Live {
	live := &Live{closing: make(chan struct{}), done: make(chan struct{}), onWriteError: onWriteError}
	live.queue.ready = make(chan struct{}, 1)
	if asJSON {
		live.draw = func(event *LiveEvent) error {
			if event.Type == liveTick || event.Type == liveEnd {
				return nil
			}
			return WriteJSON(file, event)
		}
	} else {
		page := &liveView{out: New(file), file: file, hasFooter: supportsEscapes(file)}
		live.draw = page.drawEvent
	}
	go live.runRenderLoop()
	return live
}

// These internal types only redraw the status line, and erase it permanently.
const (
	liveTick LiveType = "tick"
	liveEnd  LiveType = "end"
)

// Show queues event, or drops it if the queue is full. It never blocks.
func (l *Live) Show(event LiveEvent) { l.queue.pushEvent(event) }

// ShowPrompt queues question, after which rendering is suspended until replied is closed.
func (l *Live) ShowPrompt(question string, replied <-chan struct{}) {
	l.queue.pushEvent(LiveEvent{Type: livePrompt, Text: question, replied: replied})
}

// SetGoal records the goal after a change, and never blocks. Changes within one tick are coalesced.
func (l *Live) SetGoal(goal *schema.GoalView) { l.changedGoal.Store(goal) }

// Close drains the queue and erases the status line. The file is then available for other output.
// Close returns false instead if no event can be written for stallTimeout. A write to the file is then still blocked.
func (l *Live) Close(stallTimeout time.Duration) bool {
	close(l.closing)
	for {
		previousCount := l.drawCount.Load()
		select {
		case <-l.done:
			return true
		case <-time.After(stallTimeout):
			if l.drawCount.Load() == previousCount {
				return false
			}
		}
	}
}

func (l *Live) runRenderLoop() {
	defer close(l.done)
	ticker := time.NewTicker(200 * time.Millisecond)
	defer ticker.Stop()
	for {
		select {
		case <-l.queue.ready:
			if event, found := l.queue.popEvent(); found {
				l.renderEvent(event)
			}
		case <-ticker.C:
			if goal := l.changedGoal.Swap(nil); goal != nil {
				l.renderEvent(LiveEvent{Type: LiveGoal, Goal: goal})
			}
			l.renderEvent(LiveEvent{Type: liveTick})
		case <-l.closing:
			for event, found := l.queue.popEvent(); found; event, found = l.queue.popEvent() {
				l.renderEvent(event)
			}
			l.renderEvent(LiveEvent{Type: liveEnd})
			return
		}
	}
}

func (l *Live) renderEvent(event LiveEvent) {
	if err := l.draw(&event); err != nil {
		l.onWriteError(err)
	}
	if event.replied != nil {
		<-event.replied
	}
	l.drawCount.Add(1)
}
