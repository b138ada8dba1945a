//go:build unix

package postgres_test

import (
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

// M is a JSON object to send.
type M = testkit.M

// queryValue returns the result of a query that selects one value.
func queryValue(t *testing.T, db, query string) string {
	t.Helper()
	output, err := testkit.GetPostgres(t).Run("psql", "-XAtc", query, db)
	testkit.RequireNoError(t, err)
	return strings.TrimSpace(output)
}

func TestMain(m *testing.M) { testkit.Main(m) }
