package render

import (
	"strings"
	"testing"
)

func TestEventQueue_DropsOverflowWithOneNotice(t *testing.T) {
	var queue eventQueue
	chunk := strings.Repeat("x", 64<<10)
	for range 1000 {
		queue.pushEvent(LiveEvent{Type: LiveText, Text: chunk})
	}
	queue.pushEvent(LiveEvent{Type: livePrompt})
	counts := map[LiveType]int{}
	for event, found := queue.popEvent(); found; event, found = queue.popEvent() {
		counts[event.Type]++
	}
	if counts[LiveText] != maxQueuedBytes/len(chunk) || counts[LiveNotice] != 1 || counts[livePrompt] != 1 {
		t.Errorf("event counts: %v", counts)
	}
	queue.pushEvent(LiveEvent{Type: LiveText})
	if _, found := queue.popEvent(); !found {
		t.Error("an empty queue dropped an event")
	}
}
