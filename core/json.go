package core

import (
	"bytes"
	"errors"
	"fmt"
	"reflect"
	"strings"

	"github.com/goccy/go-json/jsontext"
	json "github.com/goccy/go-json/v2"
)

var rejectUnknown = json.RejectUnknownMembers(true)

// LenientJSON accepts duplicate names and lone surrogates. It is for input that a later, strict decode validates.
var LenientJSON = json.JoinOptions(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))

// nestedError preserves the JSON pointer of an error from a nested decode, which the outer decoder would discard.
type nestedError struct{ inner error }

func (e nestedError) Error() string { return e.inner.Error() }

// Decode unmarshals JSON strictly: an unknown, duplicate or wrong-case member and a
// lone surrogate are errors. The error names the member, never a Go type.
func Decode(text []byte, target any) error {
	if err := json.Unmarshal(text, target, rejectUnknown); err != nil {
		return DescribeDecodeError(err)
	}
	return nil
}

// decodeStored is Decode that also rejects null, which never occurs in a valid log.
func decodeStored(text []byte, target any) error {
	if err := Decode(text, target); err != nil {
		return err
	}
	if !bytes.Contains(text, []byte("null")) {
		return nil
	}
	tokens := jsontext.NewDecoder(bytes.NewReader(text))
	for token, err := tokens.ReadToken(); err == nil; token, err = tokens.ReadToken() {
		if token.Kind() == 'n' {
			return fmt.Errorf("%s is null", formatMemberName(tokens.StackPointer()))
		}
	}
	return nil
}

// DescribeDecodeError converts a JSON decoding error into a human-readable one that names the member.
func DescribeDecodeError(err error) error { return describeAt("", err) }

func describeAt(parent jsontext.Pointer, err error) error {
	if syntax, ok := errors.AsType[*jsontext.SyntacticError](err); ok {
		member := formatMemberName(parent + syntax.JSONPointer)
		if errors.Is(err, jsontext.ErrDuplicateName) {
			return fmt.Errorf("%s is repeated", member)
		}
		return fmt.Errorf("%s is not valid JSON: %w", member, syntax.Err)
	}
	semantic, ok := errors.AsType[*json.SemanticError](err)
	if !ok {
		return err
	}
	path := parent + semantic.JSONPointer
	if nested, ok := errors.AsType[nestedError](err); ok {
		return describeAt(path, nested.inner)
	}
	switch {
	case errors.Is(err, json.ErrUnknownName):
		return fmt.Errorf("%s is unknown", formatMemberName(path))
	case semantic.GoType == nil:
		return fmt.Errorf("%s is malformed", formatMemberName(path))
	}
	return fmt.Errorf("%s must be %s", formatMemberName(path), describeType(semantic.GoType))
}

func formatMemberName(path jsontext.Pointer) string {
	if path == "" {
		return "the value"
	}
	return "member " + Excerpt(strings.ReplaceAll(string(path[1:]), "/", "."))
}

func describeType(t reflect.Type) string {
	switch t.Kind() {
	case reflect.Pointer:
		return describeType(t.Elem())
	case reflect.String:
		return "a string"
	case reflect.Bool:
		return "true or false"
	case reflect.Int, reflect.Int64:
		return "a whole number no larger than 2^53-1"
	case reflect.Float64:
		return "a number"
	case reflect.Slice:
		return "an array"
	default:
		return "an object"
	}
}
