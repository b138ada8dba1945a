package render

import "sync"

const (
	// maxQueuedBytes bounds the events that wait for a slow or stalled reader.
	maxQueuedBytes = 4 << 20
	// eventOverheadBytes approximates the memory of an event, apart from its text.
	eventOverheadBytes = 128
)

const droppedEventsNotice = "Some output was left out here, as it was not being read."

// eventQueue is a bounded FIFO queue whose pushEvent never blocks. It is safe for concurrent use.
type eventQueue struct {
	// ready holds a value while there may be an event to pop.
	ready chan struct{}

	mu        sync.Mutex
	events    []LiveEvent
	byteCount int
	// isDropping is set from a dropped event until the queue is half empty, so that a gap gets one notice.
	isDropping bool
}

func measureEvent(event *LiveEvent) int {
	size := eventOverheadBytes + len(event.Text)
	if event.Goal != nil {
		size += len(event.Goal.Objective) + len(event.Goal.Feedback)
	}
	return size
}

// pushEvent appends event. If the queue is full, a notice takes the place of all events but prompts.
func (q *eventQueue) pushEvent(event LiveEvent) {
	q.mu.Lock()
	defer q.mu.Unlock()
	switch {
	case event.Type == livePrompt:
	case q.isDropping && q.byteCount > maxQueuedBytes/2:
		return
	case q.byteCount > maxQueuedBytes:
		q.isDropping, event = true, LiveEvent{Type: LiveNotice, Text: droppedEventsNotice}
	default:
		q.isDropping = false
	}
	q.events = append(q.events, event)
	q.byteCount += measureEvent(&event)
	q.signalReady()
}

func (q *eventQueue) popEvent() (event LiveEvent, found bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.events) == 0 {
		return event, false
	}
	event, q.events[0] = q.events[0], LiveEvent{}
	q.events = q.events[1:]
	q.byteCount -= measureEvent(&event)
	q.signalReady()
	return event, true
}

func (q *eventQueue) signalReady() {
	select {
	case q.ready <- struct{}{}:
	default:
	}
}
