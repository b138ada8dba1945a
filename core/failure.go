package core

import (
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// Failure is what is compared between two rejections, or between the outputs of two failed checks.
type Failure struct {
	// Hash is equal for outputs that differ only in noise, in the order of their lines, and in Measurements.
	Hash string `json:"hash"`
	FailureMetrics
}

// FailureMetrics are the numbers in a failure that a fix would lower.
type FailureMetrics struct {
	// The number of failures that the text states.
	Count Int `json:"count,omitzero"`
	// The durations that the text measures, in microseconds, after the size of any truncated part.
	Measurements []Int `json:"measurements,omitzero"`
}

const maxMeasurements = 32

var (
	getFailureCountPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`(?i)\b(\d+) (?:\w+ )?(?:fail(?:ed|ing|ures?)?|errors?|problems?)\b|\b(?:fail(?:ed|ures)?|errors)[:=] ?(\d+)\b|^\W*fail (\d+)$`)
	})
	getTruncationPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`(?m)^\[(\d+) bytes left out\]$`) })
)

// ParseFailure returns the comparable form of a verifier's feedback or a failed check's output.
func ParseFailure(output string) Failure {
	var failure Failure
	lines, omittedBytes := splitRetainedLines(output)
	// The lines are sorted, because parallel tests finish in any order.
	type parsedLine struct {
		text         string
		measurements []Int
	}
	var parsed []parsedLine
	for _, line := range lines {
		var measurements []Int
		// Where a higher value is better, each value is a different failure.
		isLowerBound := strings.Contains(line, "at least")
		line = replaceDurations(stripRunValues(line, true), func(duration string, isMeasurement bool) string {
			switch {
			case isMeasurement && isLowerBound:
				return duration
			case isMeasurement:
				measurements = append(measurements, parseMicroseconds(duration))
			}
			return ""
		})
		failure.Count = addSaturating(failure.Count, parseFailureCount(line))
		// Punctuation remains, because a row of dots and Fs may be all that shows a test run's progress.
		if text := strings.Join(strings.Fields(strings.ToLower(strings.Trim(line, "=-_!. \t\r"))), " "); text != "" || measurements != nil {
			parsed = append(parsed, parsedLine{text, measurements})
		}
	}
	slices.SortStableFunc(parsed, func(a, b parsedLine) int { return strings.Compare(a.text, b.text) })
	var texts []string
	if omittedBytes > 0 {
		failure.Measurements = []Int{omittedBytes}
	}
	for _, line := range parsed {
		texts = append(texts, line.text)
		failure.Measurements = append(failure.Measurements, line.measurements...)
	}
	failure.Measurements = slices.Clip(failure.Measurements[:min(len(failure.Measurements), maxMeasurements)])
	failure.Hash = hashText("feedback", strings.Join(texts, "\n"))
	return failure
}

// splitRetainedLines returns the lines of output. If its middle was truncated, it omits the lines near the truncation, which noise shifts.
func splitRetainedLines(output string) (lines []string, omittedBytes Int) {
	marker := getTruncationPattern().FindStringSubmatchIndex(output)
	if marker == nil {
		return strings.Split(output, "\n"), 0
	}
	const maxHeadLines, maxTailLines = 20, 60
	head := strings.Split(strings.TrimSuffix(output[:marker[0]], "\n"), "\n")
	tail := strings.Split(strings.TrimPrefix(output[marker[1]:], "\n"), "\n")
	head = head[:max(1, min(len(head)-1, maxHeadLines))]
	tail = tail[min(len(tail)-1, max(1, len(tail)-maxTailLines)):]
	return slices.Concat(head, tail), parseCount(output[marker[2]:marker[3]])
}

func parseCount(digits string) Int {
	count, _ := strconv.ParseInt(digits, 10, 64) // An overflow yields the maximum.
	return Int(min(count, MaxInt))
}

func parseFailureCount(line string) Int {
	var total Int
	for _, groups := range getFailureCountPattern().FindAllStringSubmatch(line, -1) {
		total = addSaturating(total, parseCount(groups[1]+groups[2]+groups[3]))
	}
	return total
}

// parseMicroseconds converts a match of the duration pattern, rounding up.
func parseMicroseconds(text string) Int {
	units := strings.NewReplacer(" ", "", "milliseconds", "ms", "millisecond", "ms", "seconds", "s", "second", "s", "secs", "s", "sec", "s",
		"minutes", "m", "minute", "m", "mins", "m", "min", "m")
	duration, err := time.ParseDuration(units.Replace(strings.ToLower(text)))
	if err != nil {
		return MaxInt // The duration overflows.
	}
	return RoundUp(float64(duration) / float64(time.Microsecond))
}

// failureTrend relates a failure to the earlier ones.
type failureTrend uint8

const (
	// newFailure differs from the recent failures, and is no measurable improvement.
	newFailure failureTrend = iota
	// improvedFailure has the lowest count or measurement so far.
	improvedFailure
	// recoveringFailure repeats a recent failure, but has a lower count than the previous one.
	recoveringFailure
	repeatedFailure
)

// failureHistory holds recent distinct failures, oldest first, each with its lowest measurements. It is immutable.
type failureHistory []Failure

// addFailure returns the history with failure as its latest of at most windowSize entries, and failure's trend.
func (h failureHistory) addFailure(failure Failure, windowSize int) (failureHistory, failureTrend) {
	index := slices.IndexFunc(h, func(earlier Failure) bool { return earlier.Hash == failure.Hash })
	hasFewerThan := func(earlier Failure) bool { return failure.Count > 0 && failure.Count < earlier.Count }
	isFalling := len(h) > 0 && hasFewerThan(h[len(h)-1])
	trend, others := repeatedFailure, slices.Clone(h)
	switch {
	case index < 0 && isFalling:
		trend = improvedFailure
	case index < 0:
		trend = newFailure
	case isFalling:
		trend = recoveringFailure
	}
	if index >= 0 {
		var isLower bool
		if failure.Measurements, isLower = mergeLowest(h[index].Measurements, failure.Measurements); isLower {
			trend = improvedFailure
		}
		others = slices.Delete(others, index, index+1)
	}
	return append(others[max(0, len(others)+1-windowSize):], failure), trend
}

// mergeLowest lowers each of lowest that current undercuts by more than 1%, and reports whether there was one.
// Jitter sets a new low ever more rarely, so it cannot hide a repeat for long.
func mergeLowest(lowest, current []Int) (merged []Int, isLower bool) {
	if len(lowest) != len(current) {
		return current, false
	}
	merged = slices.Clone(lowest)
	for i, value := range current {
		if value < lowest[i]-lowest[i]/100 {
			merged[i], isLower = value, true
		}
	}
	return merged, isLower
}
