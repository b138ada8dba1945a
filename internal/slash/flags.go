package slash

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/limits"
	"github.com/goal-sidecar/goal-sidecar/internal/text/quantity"
)

// dashes are the accepted flag prefix characters. Chat applications replace two hyphens with an en or em dash.
const dashes = "-–—"

// parseFlagName returns the name of the flag in word, or false if word is not a flag.
func parseFlagName(word string) (string, bool) {
	name := strings.TrimLeft(word, dashes)
	first, _ := utf8.DecodeRuneInString(name)
	return strings.ToLower(name), name != word && first <= unicode.MaxASCII && unicode.IsLetter(first)
}

func startsWithFlag(text string) bool {
	word, _ := splitFirstWord(text)
	_, isFlag := parseFlagName(word)
	return isFlag
}

// parseFlagsAndText parses the leading flags of text, and stores the remainder in l.Text. A bare -- ends the flags.
func (l *Line) parseFlagsAndText(text string) error {
	for startsWithFlag(text) {
		var err error
		text, err = l.parseFlag(text)
		if err != nil {
			return err
		}
	}
	if word, rest := splitFirstWord(text); word == "--" {
		l.Text = rest
		return nil
	}
	l.Text = text
	return checkNoFlagAtEnd(text)
}

// parseFlag parses the flag at the start of text, and returns the remainder.
func (l *Line) parseFlag(text string) (rest string, err error) {
	word, rest := splitFirstWord(text)
	word, joined, isJoined := strings.Cut(word, "=")
	if isJoined {
		rest = joined + " " + rest
	}
	name, _ := parseFlagName(word)
	flag := limits.FindFlag(name)
	if flag == nil {
		return "", fmt.Errorf("%s is not a flag, so %w", core.Excerpt(word), ErrUsage)
	}
	value, rest := parseFlagValue(rest, flag.IsDuration)
	if value == "" {
		return "", fmt.Errorf("--%s needs a value", name)
	}
	if err := flag.Set(&l.Limits, value); err != nil {
		return "", fmt.Errorf("--%s %s: %w", name, core.Excerpt(value), err)
	}
	return rest, nil
}

// parseFlagValue consumes a quoted value, or one word and its continuations, as in 2 hours, 1h 30m or 2 million.
func parseFlagValue(text string, isTime bool) (value, rest string) {
	text = core.Trim(text)
	const quotes = `"'“”‘’`
	if quote, size := utf8.DecodeRuneInString(text); strings.ContainsRune(quotes, quote) {
		if end := strings.IndexAny(text[size:], quotes); end >= 0 {
			_, closing := utf8.DecodeRuneInString(text[size+end:])
			return text[size : size+end], core.Trim(text[size+end+closing:])
		}
	}
	value, rest = splitFirstWord(text)
	for {
		next, after := splitFirstWord(rest)
		if !isValueContinuation(value, next, isTime) {
			return value, rest
		}
		value, rest = value+" "+next, after
	}
}

func isValueContinuation(value, next string, isTime bool) bool {
	if !isTime {
		return slices.Contains([]string{"thousand", "million", "billion"}, strings.ToLower(next))
	}
	before, errBefore := quantity.ParseDuration(value)
	after, errAfter := quantity.ParseDuration(value + " " + next)
	if next == "" || errAfter != nil {
		return false
	}
	// next is either the unit of a bare number or a smaller component. A single letter may start the objective instead.
	return errBefore != nil && len(next) > 1 || before < after && after < 2*before
}

// checkNoFlagAtEnd rejects a limit flag after the objective, where it would silently have no effect.
func checkNoFlagAtEnd(text string) error {
	const maxFlagBytes = 60
	words := strings.Fields(text[max(0, len(text)-maxFlagBytes):])
	for i := range words {
		var trailing Line
		flag := strings.Join(words[i:], " ")
		if !startsWithFlag(flag) {
			continue
		}
		if rest, err := trailing.parseFlag(flag); err == nil && rest == "" {
			return errors.New(core.Excerpt(flag) + " could be a limit or part of the objective. " +
				"Put a limit before the objective, or put -- before an objective that ends with a flag")
		}
	}
	return nil
}
