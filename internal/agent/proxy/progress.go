package proxy

import (
	"fmt"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// chatObserver is the runner.Observer that writes a run's progress in its chat.
type chatObserver struct{ *chat }

func (o chatObserver) OnTurnStart(request *schema.TurnRequest) {
	o.showMessage(fmt.Sprintf("Round %d of %d", request.Round, request.Goal.MaxGoalRounds))
}

func (o chatObserver) OnDriverState(report schema.DriverReport) {
	remaining := core.FormatElapsed(max(0, report.Until-core.Int(time.Now().UnixMilli())))
	switch report.State {
	case schema.Waiting:
		o.showMessage(fmt.Sprintf("Waiting %s: %s", remaining, report.Reason))
	case schema.Retrying:
		o.showMessage(fmt.Sprintf("Trying again in %s: %s", remaining, report.Reason))
	}
}

func (o chatObserver) OnNotice(text string) { o.showMessage(text) }

func (o chatObserver) OnVerifyStart() { o.showMessage("Checking the claim that the goal is complete.") }

func (chatObserver) OnVerifyOutput(string) {}

func (o chatObserver) OnClaimRejected(feedback string) {
	const maxFeedbackBytes = 2000
	o.showMessage("The claim was rejected.\n" + core.TruncateMiddle(feedback, maxFeedbackBytes))
}
