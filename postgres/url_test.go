package postgres

import (
	"errors"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
)

// New does not connect, so these tests need no server.

func TestIsURL_DistinguishesURLsFromPaths(t *testing.T) {
	for location, expected := range map[string]bool{
		"postgres://db.example/goals": true, "postgresql:///goals": true, "POSTGRES://db.example": true,
		"postgres": false, "postgres.db": false, "./postgres://goals": false, "mysql://db.example": false, "": false,
	} {
		if got := IsURL(location); got != expected {
			t.Errorf("IsURL(%q) = %t", location, got)
		}
	}
}

func TestWrapError_NamesDatabaseAndRedactsPassword(t *testing.T) {
	for _, url := range []string{
		"postgres://ann:top%40secret@db.example:6000/goals",
		"POSTGRESQL://ann@db.example:6000/goals?password=top%40secret",
	} {
		store, err := New(url, store.MustExist)
		if err != nil {
			t.Fatal(err)
		}
		err = store.wrapError(errors.New("refused\n\ttop@secret"))
		if core.CodeOf(err) != core.StoreFailed || !strings.HasSuffix(err.Error(), "postgres://db.example:6000/goals: refused ***") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestNew_RejectsInvalidURLWithoutPrintingIt(t *testing.T) {
	for _, url := range []string{
		"postgres://ann:top%secret@db.example/goals",
		"postgres://ann:123/secret@db.example/goals",
		"postgres://ann:secret@db.example:port/goals",
		"postgres://ann:secret@db.example/goals?sslmode=unknown",
	} {
		_, err := New(url, store.MustExist)
		if core.CodeOf(err) != core.StoreFailed || strings.Contains(err.Error(), "secret") {
			t.Errorf("%s: got %v", url, err)
		}
	}
}

func TestCheckServer_RejectsOldVersion(t *testing.T) {
	for version, rejected := range map[string]bool{"9.6.24": true, "12.22 (Debian 12.22-1)": true, "13.0": false, "19beta1": false} {
		err := checkServer(version, "UTF8")
		if (err != nil) != rejected || rejected && !strings.Contains(err.Error(), "needs 13 or later") {
			t.Errorf("%s: got %v", version, err)
		}
	}
}
