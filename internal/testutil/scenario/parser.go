// Package scenario interprets the loop's text scenarios. The header of internal/driver/testdata/scenarios.txt defines the language.
//
// One interpreter runs a scenario either on a simulated clock against driver.Run, or on the real clock
// through test host processes that each use one client. Both use real SQLite. A host only executes
// commands and reports events, so every assertion is in the scenario text and applies to every client.
package scenario

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
)

// Clock selects the time source that a scenario runs on.
type Clock string

// The clocks. In scenario text, each name is also a tag that restricts a scenario or step to that clock.
const (
	Simulated Clock = "simulated"
	Real      Clock = "real"
)

// Scenario is a named sequence of commands and assertions.
type Scenario struct {
	Name string
	// tag is "slow", a clock name, or empty.
	tag   string
	steps []step
}

// RunsOn reports whether the scenario is enabled for clock.
func (s *Scenario) RunsOn(clock Clock) bool {
	return s.tag == "" || s.IsSlow() || s.tag == string(clock)
}

// IsSlow reports whether the scenario spends many seconds waiting on the real clock.
func (s *Scenario) IsSlow() bool { return s.tag == "slow" }

// step is one line of a scenario.
type step struct {
	line int
	text string
}

var (
	headingPattern = regexp.MustCompile(`^== (.+?)(?: \[(slow|simulated|real)\])?$`)
	loopPattern    = regexp.MustCompile(`^for (\w+) in (.+) \{$`)
)

// Parse parses a scenario file and unrolls its for loops.
func Parse(text string) ([]*Scenario, error) {
	var scenarios []*Scenario
	for i, line := range strings.Split(text, "\n") {
		line = strings.TrimSpace(line)
		switch head := headingPattern.FindStringSubmatch(line); {
		case line == "" || strings.HasPrefix(line, "#"):
		case head != nil:
			scenarios = append(scenarios, &Scenario{Name: head[1], tag: head[2]})
		case scenarios == nil:
			return nil, fmt.Errorf("line %d precedes the first scenario heading", i+1)
		default:
			latest := scenarios[len(scenarios)-1]
			latest.steps = append(latest.steps, step{i + 1, line})
		}
	}
	for _, scenario := range scenarios {
		steps, err := unrollLoops(scenario.steps)
		if err != nil {
			return nil, err
		}
		scenario.steps = steps
	}
	return scenarios, nil
}

func unrollLoops(steps []step) ([]step, error) {
	var unrolled []step
	for len(steps) > 0 {
		head := loopPattern.FindStringSubmatch(steps[0].text)
		if head == nil {
			unrolled, steps = append(unrolled, steps[0]), steps[1:]
			continue
		}
		end := slices.IndexFunc(steps, func(s step) bool { return s.text == "}" })
		if end < 0 {
			return nil, fmt.Errorf("the loop at line %d has no closing brace", steps[0].line)
		}
		for _, value := range parseLoopValues(head[2]) {
			for _, inner := range steps[1:end] {
				unrolled = append(unrolled, step{inner.line, strings.ReplaceAll(inner.text, "$"+head[1], value)})
			}
		}
		steps = steps[end+1:]
	}
	return unrolled, nil
}

// parseLoopValues parses a numeric range such as 1..8, or a space-separated list.
func parseLoopValues(text string) []string {
	var first, last int
	if _, err := fmt.Sscanf(text, "%d..%d", &first, &last); err != nil {
		return strings.Fields(text)
	}
	var values []string
	for n := first; n <= last; n++ {
		values = append(values, strconv.Itoa(n))
	}
	return values
}
