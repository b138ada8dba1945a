package scenario

import (
	"encoding/json"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// object is a JSON object.
type object = map[string]any

// clause is an argument or an assertion, such as usage.tokens=500 or prompt~"round 2".
type clause struct{ path, operator, value string }

// statement is a parsed step.
type statement struct {
	keywords []string
	clauses  []clause
	// responseClauses holds the assertions after "->". It is nil if the step has no arrow.
	responseClauses []clause
}

var (
	tokenPattern      = regexp.MustCompile(`([\w.#]+)(=|~|!~)("(?:[^"\\]|\\.)*"|\S+)|\S+`)
	repetitionPattern = regexp.MustCompile(`\{(.)\*(\d+)\}`)
)

func parseStatement(text string, clock Clock) statement {
	var s statement
	clauses := &s.clauses
	for _, match := range tokenPattern.FindAllStringSubmatch(text, -1) {
		switch value := clock.selectValue(match[3]); {
		case match[0] == "->":
			s.responseClauses = []clause{}
			clauses = &s.responseClauses
		case match[1] == "":
			s.keywords = append(s.keywords, clock.selectValue(match[0]))
		case value != "":
			*clauses = append(*clauses, clause{match[1], match[2], repetitionPattern.ReplaceAllStringFunc(value, expandRepetition)})
		}
	}
	return s
}

// selectValue returns this clock's side of a value such as 15m|2s.
func (c Clock) selectValue(value string) string {
	onSimulated, onReal, differs := strings.Cut(value, "|")
	switch {
	case !differs || strings.HasPrefix(value, `"`):
		return value
	case c == Simulated:
		return onSimulated
	}
	return onReal
}

func expandRepetition(text string) string {
	match := repetitionPattern.FindStringSubmatch(text)
	return strings.Repeat(match[1], testkit.Must(strconv.Atoi(match[2])))
}

// toJSON passes valid JSON through verbatim, so that a lone surrogate reaches the host unchanged.
func toJSON(value string) json.RawMessage {
	if json.Valid([]byte(value)) {
		return json.RawMessage(value)
	}
	if duration, err := time.ParseDuration(value); err == nil {
		return encodeJSON(duration.Milliseconds())
	}
	return encodeJSON(value)
}

func encodeJSON(value any) []byte { return testkit.Must(json.Marshal(value)) }

// convertViaJSON converts value to type T through its JSON encoding.
func convertViaJSON[T any](value any) T {
	var converted T
	if err := json.Unmarshal(encodeJSON(value), &converted); err != nil {
		panic(err)
	}
	return converted
}

// buildArguments builds the nested object that clauses describe.
func buildArguments(clauses []clause) object {
	root := object{}
	for _, t := range clauses {
		parent, keys := root, strings.Split(t.path, ".")
		for _, key := range keys[:len(keys)-1] {
			if parent[key] == nil {
				parent[key] = object{}
			}
			parent = parent[key].(object)
		}
		parent[keys[len(keys)-1]] = toJSON(t.value)
	}
	return root
}

// getPath returns the value at path, or nil. The key # is the length of an array, or of a string in bytes.
func getPath(value any, path string) any {
	for key := range strings.SplitSeq(path, ".") {
		index, indexErr := strconv.Atoi(key)
		parent := value
		value = nil
		switch parent := parent.(type) {
		case object:
			value = parent[key]
		case string:
			if key == "#" {
				value = float64(len(parent))
			}
		case []any:
			if key == "#" {
				value = float64(len(parent))
			} else if indexErr == nil && index < len(parent) {
				value = parent[index]
			}
		}
	}
	return value
}

// checkClauses returns an error for the first clause that value does not satisfy.
func checkClauses(value any, clauses []clause, clock Clock) error {
	for _, t := range clauses {
		if got := getPath(value, t.path); !t.isSatisfiedBy(got, clock) {
			return fmt.Errorf("expected %s%s%.200s, got %.3000s\nin %.1500s", t.path, t.operator, t.value, encodeJSON(got), encodeJSON(value))
		}
	}
	return nil
}

func (c clause) isSatisfiedBy(got any, clock Clock) bool {
	expected := convertViaJSON[any](toJSON(c.value))
	if c.operator != "=" {
		text, isText := got.(string)
		return isText && strings.Contains(text, fmt.Sprint(expected)) == (c.operator == "~")
	}
	minValue, maxValue, isRange := strings.Cut(c.value, "..")
	if !isRange || strings.HasPrefix(c.value, `"`) {
		return string(encodeJSON(got)) == string(encodeJSON(expected))
	}
	if maxValue == "" {
		maxValue = minValue
	}
	// A loaded machine can be arbitrarily slow, so on the real clock a duration has no upper bound.
	unbounded := clock == Real && !json.Valid([]byte(maxValue))
	number, isNumber := got.(float64)
	return isNumber && number >= convertViaJSON[float64](toJSON(minValue)) && (unbounded || number <= convertViaJSON[float64](toJSON(maxValue)))
}
