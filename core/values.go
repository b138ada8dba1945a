package core

import (
	"errors"
	"math"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	json "github.com/goccy/go-json/v2"
)

// Limits on values. Sizes are bytes of UTF-8.
const (
	MaxInt            = 1<<53 - 1
	MaxObjectiveBytes = 256 << 10
	MaxTextBytes      = 64 << 10
	MaxNameBytes      = 512
)

// Int is an integer in JavaScript's safe range. It decodes 4.0 and 4e0 as 4.
type Int int64

var errNotSafeInteger = errors.New("must be a whole number no larger than 2^53-1")

// UnmarshalJSON parses a number as JavaScript does, and rejects one that is not a safe integer.
func (n *Int) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	integer, err := strconv.Atoi(string(text))
	value := float64(integer)
	if err != nil {
		value, err = strconv.ParseFloat(string(text), 64)
	}
	if err != nil || value != math.Trunc(value) || math.Abs(value) > MaxInt {
		return errNotSafeInteger
	}
	*n = Int(value)
	return nil
}

// Input is an optional parameter. A value of the wrong type sets Malformed instead
// of failing the decode, because a stale ref must be reported before an invalid value.
type Input[T any] struct {
	Value     T
	IsSet     bool
	Malformed bool
}

// NewInput returns an Input that is set to value.
func NewInput[T any](value T) Input[T] { return Input[T]{Value: value, IsSet: true} }

// UnmarshalJSON treats null as absent. It returns an error only for an unknown member.
func (in *Input[T]) UnmarshalJSON(text []byte) error {
	if string(text) == "null" {
		return nil
	}
	err := json.UnmarshalOf(text, &in.Value, rejectUnknown)
	if errors.Is(err, json.ErrUnknownName) {
		return nestedError{err}
	}
	in.IsSet, in.Malformed = true, err != nil
	return nil
}

// MarshalJSON encodes Value. A malformed Input is encoded as false, which is malformed for every T in use.
func (in Input[T]) MarshalJSON() ([]byte, error) {
	if in.Malformed {
		return []byte("false"), nil
	}
	return json.MarshalOf(in.Value)
}

// JSONSchemaAlias tells the schema generator to describe T.
func (Input[T]) JSONSchemaAlias() any { return new(T) }

// Trim removes what JavaScript's String.prototype.trim removes.
func Trim(text string) string { return strings.TrimFunc(text, IsSpace) }

// IsSpace reports whether JavaScript counts r as white space.
func IsSpace(r rune) bool { return r == '\ufeff' || r != '\u0085' && unicode.IsSpace(r) }

func isTrimmedText(text string) bool { return text != "" && len(Trim(text)) == len(text) }

func isKebabCase(code string) bool {
	if code == "" || code[0] < 'a' || code[0] > 'z' || strings.HasSuffix(code, "-") || strings.Contains(code, "--") {
		return false
	}
	return strings.Trim(code, "abcdefghijklmnopqrstuvwxyz0123456789-") == ""
}

// CheckSize returns TooLarge if text exceeds limit bytes. name is the parameter to report.
func CheckSize(name, text string, limit int) error {
	if len(text) > limit {
		return Errorf(TooLarge, "%s is %d bytes; the limit is %d", name, len(text), limit)
	}
	return nil
}

// CheckSession validates a session name: non-empty UTF-8 of at most MaxNameBytes. name is the parameter to report.
func CheckSession(name, session string) error {
	if session == "" {
		return Errorf(InvalidParams, "%s must be a non-empty string", name)
	}
	if !utf8.ValidString(session) {
		return Errorf(InvalidParams, "%s must be UTF-8", name)
	}
	return CheckSize(name, session, MaxNameBytes)
}

func resolveText(name string, in Input[string], limit int, code Code) (string, error) {
	text := Trim(in.Value)
	if text == "" {
		return "", Errorf(code, "%s must be a non-empty string", name)
	}
	return text, CheckSize(name, text, limit)
}

// CheckMaxGoalRounds returns InvalidMaxRounds if maxGoalRounds is set and is malformed or out of range.
func CheckMaxGoalRounds(in Input[Int]) error {
	if in.IsSet && (in.Malformed || in.Value < 1 || in.Value > MaxInt) {
		return Errorf(InvalidMaxRounds, "maxGoalRounds must be a whole number from 1 to %d", MaxInt)
	}
	return nil
}

func resolveReason(in Input[BlockedReason]) (*BlockedReason, error) {
	reason := BlockedReason{in.Value.Code, Trim(in.Value.Message)}
	if in.Malformed || !isKebabCase(reason.Code) || reason.Message == "" {
		return nil, Errorf(InvalidBlockReason, "reason needs a lower-kebab-case code and a non-empty message")
	}
	if err := CheckSize("reason.code", reason.Code, MaxTextBytes); err != nil {
		return nil, err
	}
	return &reason, CheckSize("reason.message", reason.Message, MaxTextBytes)
}
