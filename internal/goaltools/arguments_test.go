package goaltools

import (
	"strings"
	"testing"

	"github.com/goccy/go-json/jsontext"
)

func TestParseArguments_ToleratesFormattingErrors(t *testing.T) {
	expected := arguments{GoalID: "g", Revision: 1, Action: "complete", Evidence: "Done"}
	for _, input := range []string{
		`{"goal_id":"g","revision":"1","action":"complete","evidence":"Done"}`,
		`{"goal_id":"g","revision":1.0,"action":" Complete","evidence":"Done"}`,
		`"{\"goal_id\":\"g\",\"revision\":1,\"action\":\"COMPLETE\",\"evidence\":\"Done\"}"`,
		`{"goal_id":"g","revision":1,"action":"complete","evidence":"Done","blocked_reason":"N/A","objective":"Ship it","note":"","seconds":"N/A"}`,
		`{"goal_id":"g","revision":1,"action":"complete","evidence":"Done","blocked_reason":"Nothing blocks me","seconds":60}`,
	} {
		if got, err := parseArguments(UpdateGoalTool, jsontext.Value(input)); got != expected || err != nil {
			t.Errorf("%s: got %+v: %v", input, got, err)
		}
	}
	for _, input := range []string{``, `""`, `"{}"`, `null`, `{"goal_id":"g"}`} {
		if _, err := parseArguments(GetGoalTool, jsontext.Value(input)); err != nil {
			t.Errorf("%s: %v", input, err)
		}
	}
}

func TestParseArguments_RejectsInvalidArguments(t *testing.T) {
	for input, cause := range map[string]string{
		`{"action":"Clear"}`:                     "action must be",
		`{"action":"edit","token_budget":"9"}`:   "only the host sets limits",
		`{"action":"pause","revision":"latest"}`: "whole number",
		`"complete"`:                             "not valid",
	} {
		if _, err := parseArguments(UpdateGoalTool, jsontext.Value(input)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%s: %v", input, err)
		}
	}
}
