//go:build unix

package tests

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// A fixture was written by the last release of its format, and is never regenerated.
// Its .jsonl file records that release's responses to an idempotent retry of every write, and to reads.

// fixtureStore is a fixture's path, and a function that restores it into a new database.
type fixtureStore struct {
	path    string
	restore func(t *testing.T, content []byte) (db string)
}

func (s fixtureStore) newCopy(t *testing.T) string {
	return s.restore(t, testkit.Must(os.ReadFile(s.path)))
}

func forEachFixtureStore(t *testing.T, name string, test func(*testing.T, fixtureStore)) {
	t.Run("sqlite", func(t *testing.T) {
		test(t, fixtureStore{"testdata/" + name + ".db", func(t *testing.T, content []byte) string {
			db := testkit.NewDB(t)
			testkit.RequireNoError(t, os.WriteFile(db, content, 0o600))
			return db
		}})
	})
	t.Run("postgres", func(t *testing.T) {
		test(t, fixtureStore{"testdata/" + name + ".sql", func(t *testing.T, content []byte) string {
			// psql may run as a user who cannot read the checkout.
			db, dump := testkit.NewPostgresDB(t), filepath.Join(testkit.PublicDir(t), "dump.sql")
			testkit.RequireNoError(t, os.WriteFile(dump, content, 0o644))
			_, err := testkit.GetPostgres(t).Run("psql", "-v", "ON_ERROR_STOP=1", "--single-transaction", "-f", dump, db)
			testkit.RequireNoError(t, err)
			return db
		}})
	})
}

// optionalFields are the fields whose absence from a recorded response is significant. Other fields may be added.
var optionalFields = []string{"blockedReason", "claim", "exhausted", "error"}

// findDifference describes the first path at which actual differs from expected, or returns "" if there is none.
func findDifference(path string, expected, actual any) string {
	expectedObject, isObject := expected.(map[string]any)
	actualObject, actualIsObject := actual.(map[string]any)
	expectedList, isList := expected.([]any)
	actualList, _ := actual.([]any)
	switch {
	case isObject && actualIsObject:
		keys := slices.Clone(optionalFields)
		for key := range expectedObject {
			keys = append(keys, key)
		}
		for _, key := range keys {
			if mismatch := findDifference(path+"."+key, expectedObject[key], actualObject[key]); mismatch != "" {
				return mismatch
			}
		}
	case isList && len(expectedList) == len(actualList):
		for i := range expectedList {
			if mismatch := findDifference(fmt.Sprint(path, ".", i), expectedList[i], actualList[i]); mismatch != "" {
				return mismatch
			}
		}
	case !reflect.DeepEqual(expected, actual):
		return fmt.Sprintf("%s: expected %v, got %v", path, expected, actual)
	}
	return ""
}

// assertRecordedResponses replays the recorded calls and compares the responses. The reads come last, so they also
// prove that no retry wrote anything.
func (s fixtureStore) assertRecordedResponses(t *testing.T, db string) *testkit.Client {
	t.Helper()
	c := testkit.Spawn(t, db)
	for line := range strings.Lines(string(testkit.Must(os.ReadFile(s.path + ".jsonl")))) {
		var recorded struct {
			Method string
			Params M
			Result map[string]any
		}
		var actual any
		testkit.RequireNoError(t, json.Unmarshal([]byte(line), &recorded))
		// Text for the model or the user is not stored, and may change.
		delete(recorded.Result, "text")
		testkit.RequireNoError(t, json.Unmarshal([]byte(c.Call(recorded.Method, recorded.Params).String()), &actual))
		if mismatch := findDifference("result", recorded.Result, actual); mismatch != "" {
			t.Errorf("%s %v: %s", recorded.Method, recorded.Params, mismatch)
		}
	}
	testkit.Run(db, "verify").RequireExit(t, 0, "OK")
	// These calls require the tables of format 2.
	c.Call("goals.reportDriver", M{"session": "silent", "driver": M{"state": "idle", "since": 1}})
	c.Call("goals.driver", M{"session": "silent"}).RequireFields("driver.state", "idle")
	return c
}
