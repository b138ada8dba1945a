package core

import (
	"path"
	"regexp"
	"strings"
	"sync"
)

// noisePatterns match the parts of a program's output that differ between two runs with the same result.
type noisePatterns struct {
	// incidental matches values that identify a run, and identifier those that may also identify an item of work.
	incidental, identifier *regexp.Regexp
	// temporaryPath has two groups: a temporary directory, and the path component after it.
	temporaryPath, randomName *regexp.Regexp
	// duration matches any duration, and runTime the text before one that says how long a run or a test took.
	duration, runTime *regexp.Regexp
	// limit matches a line that compares a measurement with a limit.
	limit *regexp.Regexp
}

// getNoisePatterns compiles the patterns on first use, so that a sidecar which compares no output does not pay for them.
var getNoisePatterns = sync.OnceValue(func() *noisePatterns {
	compile := func(alternatives ...string) *regexp.Regexp {
		return regexp.MustCompile(`(?i)` + strings.Join(alternatives, "|"))
	}
	return &noisePatterns{
		incidental: compile(
			`\x1b\[[0-9;]*[a-z]`,
			`\b(\d{4}[-/]\d\d[-/]\d\d[T ])?\d\d?:\d\d:\d\d([.,]\d+)?Z?`,
			`\b0x[0-9a-f]{6,}\b`,
			`(seed|shuffle|\b(pid|pgid|goroutine|duration_ms))["']?( is)?[:= ]+["']?-?\d[\w.]*`,
			`\b(request|trace|span|correlation|run|session|chunk|process|thread)[-_ ]?id["']?[:= ]+["']?[\w.-]+`,
			`(\blocalhost|\b127\.0\.0\.1|\[::1?\]):\d{5}\b`,
			`\(node:\d+\)|==\d+==|\bpytest-\d+\b`),
		identifier:    compile(`\b[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}\b`, `[0-9a-z]{7,}`),
		temporaryPath: compile(`(/tmp/|/var/folders/[^/\s]+/[^/\s]+/T/|\\Temp\\)([^/\\\s:'",()]+)`),
		randomName:    compile(`^\.?te?mp`, `\d{5}`),
		duration:      compile(`\b(?:\d+(?:\.\d+)? ?(?:ns|[µu]s|ms|milliseconds?|seconds?|secs?|s|minutes?|mins?|m|h))+\b`),
		runTime:       compile(`(\b(in|after|took|time|duration|elapsed|finished|real|user|sys|ok|pass|passed|fail|failed)[:= ]*|[(\[\t✓✔✗✘] *)$`),
		limit:         compile(`\b(limit|budget|threshold|target|exceed\w*|slow\w*|under|below|than|at (most|least)|max\w*|must|expected|latency|p\d\d)\b`, ` [<>]=? ?\d`),
	}
})

// StripNoise removes from a program's output the timings, seeds, temporary names and ids of the run.
// It retains other ids, which may be the items that the program works through, unless isFailure is set.
func StripNoise(text string, isFailure bool) string {
	if text == "" {
		return ""
	}
	return getNoisePatterns().duration.ReplaceAllString(stripRunValues(text, isFailure), "")
}

// stripRunValues is StripNoise without the removal of durations.
func stripRunValues(text string, stripsIDs bool) string {
	patterns := getNoisePatterns()
	text = patterns.incidental.ReplaceAllString(text, "")
	text = patterns.temporaryPath.ReplaceAllStringFunc(text, func(match string) string {
		groups := patterns.temporaryPath.FindStringSubmatch(match)
		const maxExtensionBytes = 5
		extension := path.Ext(groups[2])
		if isFileName := extension != "" && len(extension) <= maxExtensionBytes; isFileName && !patterns.randomName.MatchString(groups[2]) {
			return match
		}
		return groups[1]
	})
	if !stripsIDs {
		return text
	}
	return patterns.identifier.ReplaceAllStringFunc(text, func(word string) string {
		if isGeneratedID(word) {
			return ""
		}
		return word
	})
}

// isGeneratedID reports whether word looks like a UUID, a hash, an epoch timestamp or a random token.
func isGeneratedID(word string) bool {
	const minHashBytes, minTokenAlternations = 7, 4
	isDigit := func(c byte) bool { return '0' <= c && c <= '9' }
	if strings.Trim(word, "0123456789") == "" {
		return word[0] == '1' && (len(word) == 10 || len(word) == 13 || len(word) == 19)
	}
	alternations := 0
	for i := 1; i < len(word); i++ {
		if isDigit(word[i]) != isDigit(word[i-1]) {
			alternations++
		}
	}
	isHex := len(word) >= minHashBytes && strings.Trim(strings.ToLower(word), "0123456789abcdef-") == ""
	return isHex && alternations > 0 || alternations >= minTokenAlternations
}

// replaceDurations replaces each duration in line. isMeasurement is false for one that only says how long a run or a test took.
func replaceDurations(line string, replace func(duration string, isMeasurement bool) string) string {
	patterns := getNoisePatterns()
	matches := patterns.duration.FindAllStringIndex(line, -1)
	if matches == nil {
		return line
	}
	hasLimit := patterns.limit.MatchString(line)
	var replaced strings.Builder
	position := 0
	for _, match := range matches {
		const contextBytes = 24
		start, end := match[0], match[1]
		before := line[max(0, start-contextBytes):start]
		// A test runner appends its own timing in brackets, also to a test whose name has a word such as "limit".
		isBracketed := strings.HasSuffix(before, "(") && strings.TrimSpace(line[end:]) == ")" && len(matches) == 1
		isMeasurement := !isBracketed && !strings.HasSuffix(before, "\t") && (hasLimit || !patterns.runTime.MatchString(before))
		replaced.WriteString(line[position:start])
		replaced.WriteString(replace(line[start:end], isMeasurement))
		position = end
	}
	return replaced.String() + line[position:]
}
