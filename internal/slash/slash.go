// Package slash parses the text that a user types after /goal, and formats the response.
//
// A typo never starts work: a line that is neither a command nor a sentence returns the usage text.
// Stored text is sanitized for terminals before it is included in a response.
package slash

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"golang.org/x/text/width"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Verb is the action that a line requests.
type Verb string

// The verbs.
const (
	Status Verb = "status"
	Help   Verb = "help"
	Create Verb = "create"
	Edit   Verb = "edit"
	Pause  Verb = "pause"
	Resume Verb = "resume"
	Clear  Verb = "clear"
	Reopen Verb = "reopen"
	Tell   Verb = "tell"
)

// Line is a parsed command line.
type Line struct {
	Verb Verb
	// Text is the objective, or the feedback for Tell.
	Text string
	// Limits holds the line's flags.
	Limits schema.GoalLimits
}

// standaloneVerbs maps the words that form a command when they appear alone or with only fillerWords.
var standaloneVerbs = map[string]Verb{
	"status": Status, "show": Status, "help": Help,
	"pause": Pause, "stop": Pause, "cancel": Pause, "off": Pause,
	"resume": Resume, "clear": Clear, "reopen": Reopen,
}

var (
	// courtesyWords never change the meaning of a line.
	courtesyWords = []string{"please", "pls", "plz", "now", "thanks", "thx", "ok", "okay", "just"}
	// fillerWords are ignored next to a verb. Next to any other word they form a sentence, as in "ship it".
	fillerWords = []string{"it", "this", "that", "the", "my", "me", "goal", "current", "for", "again", "right", "thank", "you", "can", "could", "turn"}
)

// IsReadOnly reports whether line is a read-only command.
func IsReadOnly(line string) bool {
	verb, isStandalone := parseStandaloneVerb(trimGoalPrefix(line))
	return isStandalone && (verb == Status || verb == Help)
}

// trimGoalPrefix removes a leading /goal, for hosts that forward the entire input.
func trimGoalPrefix(line string) string {
	if word, rest := splitFirstWord(line); strings.EqualFold(word, "/goal") {
		return rest
	}
	return core.Trim(line)
}

func splitFirstWord(text string) (word, rest string) {
	text = core.Trim(text)
	if end := strings.IndexFunc(text, core.IsSpace); end >= 0 {
		return text[:end], core.Trim(text[end:])
	}
	return text, ""
}

// normalizeWord converts word to narrow lower case, and trims punctuation, symbols and invisible characters.
func normalizeWord(word string) string {
	isTrimmed := func(r rune) bool { return unicode.In(r, unicode.P, unicode.S, unicode.Cf, unicode.Variation_Selector) }
	return strings.TrimFunc(strings.ToLower(width.Narrow.String(word)), isTrimmed)
}

// listSignificantWords returns the words of line other than courtesyWords. short is false if line is too long to be a command.
func listSignificantWords(line string) (words []string, short bool) {
	const maxCommandBytes = 200
	if len(line) > maxCommandBytes {
		return nil, false
	}
	for _, word := range strings.FieldsFunc(line, core.IsSpace) {
		if word := normalizeWord(word); word != "" && !slices.Contains(courtesyWords, word) {
			words = append(words, word)
		}
	}
	return words, true
}

// parseStandaloneVerb returns the verb of a line that has no other significant content.
func parseStandaloneVerb(line string) (Verb, bool) {
	if line == "" {
		return Status, true
	}
	if line == "?" || line == "-h" {
		return Help, true
	}
	words, _ := listSignificantWords(line)
	var found Verb
	for _, word := range words {
		switch verb := standaloneVerbs[word]; {
		case slices.Contains(fillerWords, word):
		case verb == "" || found != "" && found != verb:
			return "", false
		default:
			found = verb
		}
	}
	return found, found != ""
}

// isProbableTypo reports whether line is too short to be an objective: no words, or one ASCII word. Other scripts may not use spaces.
func isProbableTypo(line string) bool {
	words, short := listSignificantWords(line)
	isASCII := func(word string) bool {
		return !strings.ContainsFunc(word, func(r rune) bool { return r > unicode.MaxASCII })
	}
	return short && (len(words) == 0 || len(words) == 1 && isASCII(words[0]))
}

// ErrUsage is wrapped by the error for a line that cannot be parsed. The response to such an error includes the usage text.
var ErrUsage = errors.New("nothing was started")

// ParseLine parses a line. goal is the session's current goal, or nil.
func ParseLine(input string, goal *core.Goal) (*Line, error) {
	input = trimGoalPrefix(input)
	if verb, isStandalone := parseStandaloneVerb(input); isStandalone {
		return &Line{Verb: verb}, nil
	}
	word, rest := splitFirstWord(input)
	switch verb := Verb(normalizeWord(word)); {
	case verb == Edit:
		return parseEdit(rest, goal)
	case verb == Tell && (goal != nil || rest == ""):
		if rest == "" {
			return nil, errors.New("tell needs what to say, as in /goal tell use the staging database")
		}
		return &Line{Verb: Tell, Text: rest}, nil
	case standaloneVerbs[string(verb)] != "" && startsWithFlag(rest):
		return parseVerbWithFlags(standaloneVerbs[string(verb)], rest)
	}
	line := &Line{Verb: Create}
	if err := line.parseFlagsAndText(input); err != nil {
		return nil, err
	}
	switch _, isVerb := parseStandaloneVerb(line.Text); {
	case line.Text == "":
		return nil, errors.New("the flags need an objective after them. To change this goal's limits, use /goal edit with the flags")
	case isVerb || isProbableTypo(line.Text):
		return nil, fmt.Errorf("%s is not a command, and an objective needs a few words, so %w", core.Excerpt(line.Text), ErrUsage)
	}
	return line, nil
}

func parseEdit(rest string, goal *core.Goal) (*Line, error) {
	line := &Line{Verb: Edit}
	if err := line.parseFlagsAndText(rest); err != nil {
		return nil, err
	}
	switch finished := goal != nil && goal.Phase == core.Complete; {
	case line.Text == "" && line.Limits == schema.GoalLimits{}:
		return nil, errors.New("edit needs the new objective, or flags such as --tokens 500k")
	case finished && line.Text == "":
		return nil, errors.New("the goal is complete. To go on with other limits, use /goal reopen with the flags")
	case finished:
		line.Verb = Create
	}
	return line, nil
}

func parseVerbWithFlags(verb Verb, rest string) (*Line, error) {
	line := &Line{Verb: verb}
	if verb != Resume && verb != Reopen {
		return nil, fmt.Errorf("%s takes no flags, so %w", verb, ErrUsage)
	}
	if err := line.parseFlagsAndText(rest); err != nil {
		return nil, err
	}
	if line.Text != "" {
		return nil, fmt.Errorf("%s takes flags but no objective, so %w", verb, ErrUsage)
	}
	return line, nil
}
