package cli_test

import (
	"fmt"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

func TestPagination_LimitSpansPages(t *testing.T) {
	const total, limit = schema.MaxPageSize + 2, schema.MaxPageSize + 1
	db := testkit.NewDB(t)
	client := testkit.Spawn(t, db)
	for i := range total {
		client.Create(fmt.Sprintf("s%04d", i))
	}
	for range total - 1 {
		client.Call("goals.charge", M{"session": "s0000", "tokens": 1})
	}
	runAsJSON := func(args ...string) testkit.Object {
		return testkit.Parse(t, testkit.Run(db, append(args, "--json")...).RequireExit(t, 0).Stdout)
	}
	runAsJSON("history", "s0000").RequireFields("events.#", total, "events.1001.seq", total, "next", nil)
	runAsJSON("history", "s0000", "--limit", fmt.Sprint(limit)).RequireFields("events.#", limit, "next", limit)
	runAsJSON("list", "--order", "session", "--all").RequireFields("sessions.#", total, "next", nil)
	cursor := runAsJSON("list", "--order", "session", "--limit", fmt.Sprint(limit)).RequireFields("sessions.#", limit).Text("next")
	runAsJSON("list", "--cursor", cursor).RequireFields("sessions.#", 1, "sessions.0.session", "s1001", "next", nil)
}
