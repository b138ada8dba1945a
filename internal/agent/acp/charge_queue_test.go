package acp_test

import (
	"testing"
	"time"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

func TestChargeQueue_RetainsChargesWhileStoreFails(t *testing.T) {
	db := testkit.NewDB(t)
	service := methods.New(testkit.Must(sqlite.New(db, sqlite.Options{Mode: store.MayCreate})), methods.Options{})
	t.Cleanup(func() { testkit.RequireNoError(t, service.Close()) })
	f, e := &fixture{t: t, service: service, conn: service.Connect(nil)}, startExporter(t, "codex")
	f.mutateGoal("s", &schema.MutateParams{Operation: core.Create, Objective: core.NewInput("Ship it")})
	fake := f.newFakeAgent("codex", e.getOptions(), func(*fakeAgent) (string, error) {
		testkit.ExecSQL(t, db, "CREATE TRIGGER outage BEFORE INSERT ON events BEGIN SELECT abs(-9223372036854775808); END")
		e.sendCodexCall("c", time.Now())
		e.sendCodexCall("c", time.Now())
		return endTurnAfter(2), nil
	})
	reply := fake.runSingleTurn(f)
	if len(reply.Charges) != 2 || f.getGoal("s").Usage.Tokens != 0 {
		t.Fatalf("the reply has %d charges for the driver to retry, expected 2", len(reply.Charges))
	}
	e.sendCodexCall("c", time.Now())

	testkit.ExecSQL(t, db, "DROP TRIGGER outage")
	for _, charge := range reply.Charges {
		testkit.Must(methods.Invoke(f.conn, methods.Charge, &charge))
	}
	e.closeMeter()
	if tokens := f.getGoal("s").Usage.Tokens; tokens != 3000 {
		t.Fatalf("%d tokens, expected 3000", tokens)
	}
}
