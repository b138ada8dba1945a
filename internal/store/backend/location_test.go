package backend

import (
	"errors"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

func TestResolve(t *testing.T) {
	t.Chdir("/usr")
	t.Setenv("GOAL_SIDECAR_DB", "")
	for _, test := range []struct{ home, state, location, expected string }{
		{"/home/a", "", "goals.db", "/usr/goals.db"},
		{"/home/a", "", "~/goals.db", "/home/a/goals.db"},
		{"/home/a", "", "", "/home/a/.local/state/goal-sidecar/goals.db"},
		{"/home/a", "relative", "", "/home/a/.local/state/goal-sidecar/goals.db"},
		{"", "", "postgres://db/goals", "postgres://db/goals"},
		{"", "/state", "", "/state/goal-sidecar/goals.db"},
	} {
		t.Setenv("HOME", test.home)
		t.Setenv("XDG_STATE_HOME", test.state)
		if got, err := Resolve(test.location); err != nil || got != test.expected {
			t.Errorf("%+v: got %q, %v", test, got, err)
		}
	}
}

func TestOpen_RejectsInvalidLocation(t *testing.T) {
	for _, name := range []string{"HOME", "XDG_STATE_HOME", "GOAL_SIDECAR_DB"} {
		t.Setenv(name, "")
	}
	for _, location := range []string{"", "~/goals.db", ":memory:", "mysql://db/goals", "host=db password=secret"} {
		_, err := Open(location, store.MayCreate)
		if _, ok := errors.AsType[LocationError](err); !ok {
			t.Errorf("%q: got %v", location, err)
		}
	}
}
