package methods_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
)

func TestList_PaginationSkipsNoSession(t *testing.T) {
	testkit.OnBothStores(t, func(t *testing.T, db string) {
		c := testkit.Spawn(t, db)
		// After 1,024 events, the heads table has current rows for some sessions, stale rows for others, and none for the rest.
		var recent, paused []string
		for i := range 1100 {
			recent = append(recent, fmt.Sprint([]string{"a", "B", "é", "\x00"}[i%4], i*7919%10007))
			c.Create(recent[i])
		}
		for i, session := range slices.Clone(recent[:60]) {
			recent = recent[1:]
			if i%2 == 0 {
				c.Mutate(session, "clear")
				continue
			}
			c.Mutate(session, "pause")
			recent, paused = append(recent, session), append(paused, session)
		}
		slices.Reverse(recent)
		assertListings := func() {
			t.Helper()
			fresh := testkit.Spawn(t, db)
			if !slices.Equal(fresh.ListAll(M{"limit": 97, "order": "recent"}), recent) ||
				!slices.Equal(fresh.ListAll(M{}), slices.Sorted(slices.Values(recent))) ||
				!slices.Equal(fresh.ListAll(M{"limit": 7, "phase": "paused"}), slices.Sorted(slices.Values(paused))) ||
				len(fresh.ListAll(M{"phase": "active", "limit": 5000})) != 1040 {
				t.Fatal("a listing does not match the expected sessions")
			}
		}
		assertListings()
		heads, rebuildSQL := "heads", "DELETE FROM heads"
		if testkit.IsPostgres(db) {
			heads, rebuildSQL = "goal_heads", "SELECT goal_rebuild_heads()"
		}
		testkit.ExecSQL(t, db, "DELETE FROM "+heads+" WHERE position = 500")
		testkit.Run(db, "verify").RequireExit(t, 1, rebuildSQL)
		testkit.ExecSQL(t, db, rebuildSQL)
		assertListings()
		testkit.Run(db, "verify").RequireExit(t, 0)
	})
}

func TestPagination_LimitsPageBytes(t *testing.T) {
	c := testkit.Spawn(t, testkit.NewDB(t))
	large := M{"objective": strings.Repeat("x", 250_000)}
	for i := range 6 {
		c.Create(fmt.Sprint(i), large)
		c.Mutate("0", "edit", large)
	}
	c.History("0").RequireFields("events.#", 4, "next", 4)
	c.Call("goals.history", M{"session": "0", "after": 4}).RequireFields("events.#", 3, "events.0.seq", 5, "next", nil)
	c.Call("goals.list", nil).RequireFields("sessions.#", 4)
	if all := c.ListAll(M{}); len(all) != 6 {
		t.Error(all)
	}
}
