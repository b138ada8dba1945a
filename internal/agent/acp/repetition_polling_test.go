package acp

import (
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
)

func TestRepetition_LimitDependsOnTimeBetweenRepeats(t *testing.T) {
	for sleepTime, expectedPollCount := range map[time.Duration]int{time.Second: 5, 6 * time.Second: 41, 30 * time.Second: 241, 10 * time.Minute: 13} {
		detector := newRepetitionDetector()
		pollCount := 1
		for !detector.recordFinishedCall(&toolRecord{inputHash: "sleep"}, sleepTime) && !detector.recordFinishedCall(&toolRecord{inputHash: "status"}, 0) {
			pollCount++
		}
		var report core.TurnReport
		detector.annotateReport(&report)
		isWait := report.Wait != nil && report.Progressed == nil
		if pollCount != expectedPollCount || isWait != (sleepTime >= pollInterval) {
			t.Errorf("sleeps of %s: stopped after %d polls, expected %d; report %+v", sleepTime, pollCount, expectedPollCount, report)
		}
	}
}
