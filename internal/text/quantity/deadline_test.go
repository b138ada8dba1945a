package quantity_test

import (
	"testing"
	"time"
	_ "time/tzdata" // The test must not depend on the system's zone files.

	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
)

func TestParseDeadline_ValidAndInvalidInput(t *testing.T) {
	newYork, err := time.LoadLocation("America/New_York")
	if err != nil {
		t.Fatal(err)
	}
	const evening = "2027-01-08T22:00:00-05:00"
	// An empty expected value means that text is invalid.
	for _, c := range []struct{ now, text, expected string }{
		{evening, "07:30", "2027-01-09T07:30:00-05:00"},
		{evening, " 7:30\u202fa.m.\r\n", "2027-01-09T07:30:00-05:00"},
		{evening, "11PM", "2027-01-08T23:00:00-05:00"},
		{evening, "12am", "2027-01-09T00:00:00-05:00"},
		{evening, "12:15 pm", "2027-01-09T12:15:00-05:00"},
		{evening, "22:00", "2027-01-09T22:00:00-05:00"},
		{evening, "22:00:01", "2027-01-08T22:00:01-05:00"},
		{evening, "midnight", "2027-01-09T00:00:00-05:00"},
		{evening, "Tomorrow at 11pm", "2027-01-09T23:00:00-05:00"},
		{evening, "2027-07-01 7:30 PM", "2027-07-01T19:30:00-04:00"},
		{evening, "2027-01-10T07:30", "2027-01-10T07:30:00-05:00"},
		{evening, "2027-01-10T07:30:00Z", "2027-01-10T02:30:00-05:00"},
		{evening, "2027-01-07 07:30", "2027-01-07T07:30:00-05:00"},
		{evening, "in 1h30m", "2027-01-08T23:30:00-05:00"},
		{"2027-03-13T22:00:00-05:00", "07:30", "2027-03-14T07:30:00-04:00"},
		{"2027-03-13T22:00:00-05:00", "02:30", "2027-03-14T03:00:00-04:00"},
		{"2027-11-06T22:00:00-04:00", "01:30", "2027-11-07T01:30:00-04:00"},
		{"2027-11-07T01:45:00-04:00", "01:30", "2027-11-07T01:30:00-05:00"},
		{evening, "", ""}, {evening, "7", ""}, {evening, "25:00", ""}, {evening, "13pm", ""}, {evening, "7:60", ""},
		{evening, "2027-01-09", ""}, {evening, "2027-02-30 07:30", ""}, {evening, "01/02/2027 07:30", ""}, {evening, "0s", ""},
	} {
		now, _ := time.Parse(time.RFC3339, c.now)
		deadline, err := quantity.ParseDeadline(c.text, now.In(newYork))
		if (err != nil) != (c.expected == "") || err == nil && deadline.Format(time.RFC3339) != c.expected {
			t.Errorf("%q at %s: got %v, %v; expected %q", c.text, c.now, deadline, err, c.expected)
		}
	}
}
