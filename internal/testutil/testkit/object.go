package testkit

import (
	"encoding/json"
	"fmt"
	"maps"
	"strconv"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

// M is a JSON object that a test sends.
type M map[string]any

// Merge copies the members of overrides into base, and returns base.
func Merge(base M, overrides ...M) M {
	for _, extra := range overrides {
		maps.Copy(base, extra)
	}
	return base
}

// Object is JSON that a test received. It is read by paths such as "events.0.type", where "#" is an array's length.
//
// A member may be absent only if the schema declares it. Any other path is treated as a typo
// and fails the test, because an assertion that such a path is absent could never fail.
type Object struct {
	t     testing.TB
	value any
	shape shape
}

// Parse parses JSON that has no schema, so every queried path must be present.
func Parse(t testing.TB, text string) Object {
	t.Helper()
	value, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
	if err != nil {
		t.Fatalf("%v: %.300s", err, text)
	}
	return Object{t: t, value: value}
}

// ParseAs parses JSON whose paths are those of a type in the OpenRPC document, such as GoalStatus.
// It is for CLI output, which omits activation and so does not validate against the type.
func ParseAs(t testing.TB, typeName, text string) Object {
	t.Helper()
	object := Parse(t, text)
	object.shape = shape{getProtocolSchemas().types[typeName]}
	return object
}

// validateValue may be called from any goroutine, because it reports failures with Errorf.
func validateValue(t testing.TB, schemas map[string]*jsonschema.Schema, name string, value any) {
	t.Helper()
	if schemas[name] == nil {
		t.Errorf("the schema has no %s", name)
	} else if err := schemas[name].Validate(value); err != nil {
		t.Errorf("%s does not match the schema: %v", name, err)
	}
}

// getMember follows one key of a path. It returns false if key is neither present nor declared.
func (o Object) getMember(key string) (Object, bool) {
	next := Object{t: o.t, shape: o.shape.getMember(key)}
	switch container := o.value.(type) {
	case map[string]any:
		if value, ok := container[key]; ok {
			next.value = value
			return next, true
		}
	case []any:
		if key == "#" {
			next.value = len(container)
			return next, true
		}
		index, err := strconv.Atoi(key)
		if err != nil || index < 0 || index >= len(container) {
			return next, false
		}
		next.value = container[index]
		return next, true
	}
	return next, len(next.shape) > 0
}

// Object returns the value at path, with the corresponding subschema.
func (o Object) Object(path string) Object {
	o.t.Helper()
	part := o
	for key := range strings.SplitSeq(path, ".") {
		next, known := part.getMember(key)
		if !known {
			o.t.Fatalf("bad path %s: %q is neither in the schema nor in %.1500s", path, key, part)
		}
		part = next
	}
	return part
}

// At returns the value at a path, or nil if it is null or absent.
func (o Object) At(path string) any {
	o.t.Helper()
	return o.Object(path).value
}

// Text returns the value at a path as fmt prints it.
func (o Object) Text(path string) string {
	o.t.Helper()
	return fmt.Sprint(o.At(path))
}

// Number returns the integer at a path, or 0 if it is null or absent.
func (o Object) Number(path string) int {
	o.t.Helper()
	if o.At(path) == nil {
		return 0
	}
	number, err := strconv.Atoi(o.Text(path))
	RequireNoError(o.t, err)
	return number
}

// RequireFields asserts pairs of a path and its expected value. An expected nil means that the last
// member of the path is null or absent. Its parent object must be present.
func (o Object) RequireFields(pairs ...any) Object {
	o.t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path, expected := pairs[i].(string), fmt.Sprint(pairs[i+1])
		if got := o.Text(path); got != expected {
			o.t.Fatalf("%s is %.200s, expected %.200s, in %.1500s", path, got, expected, o)
		}
		parent := o.value
		if dot := strings.LastIndex(path, "."); dot >= 0 {
			parent = o.At(path[:dot])
		}
		if parent == nil {
			o.t.Fatalf("missing parent of %s in %.1500s", path, o)
		}
	}
	return o
}

// String returns JSON with sorted keys, so equal objects give equal strings.
func (o Object) String() string { return string(Must(json.Marshal(o.value))) }
