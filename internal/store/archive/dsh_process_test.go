package archive

import (
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/sqlite"
)

// writerFunc lets a test run code during an export.
type writerFunc func()

func (f writerFunc) Write(text []byte) (int, error) {
	f()
	return len(text), nil
}

func TestExportDSH_ReportsConcurrentDelete(t *testing.T) {
	// The log is long enough that the store reads it in several pages.
	var file strings.Builder
	file.WriteString(harnessHeader + strings.Replace(harnessCreate, `"maxGoalRounds":5`, `"maxGoalRounds":20000`, 1))
	for round := 1; round <= 20000; round++ {
		file.WriteString(strings.Replace(harnessRound, `"round":1`, fmt.Sprintf(`"round":%d`, round), 1))
	}
	db := testkit.NewDB(t)
	testkit.RunWithInput(file.String(), "--db", db, "import", "-").RequireExit(t, 0)
	store, err := sqlite.New(db, sqlite.Options{Mode: store.ReadOnly})
	testkit.RequireNoError(t, err)
	defer store.Close()
	deleteOnce := sync.OnceFunc(func() { testkit.Run(db, "delete", "s", "--yes").RequireExit(t, 0) })
	_, err = ExportDSH(store, "s", writerFunc(deleteOnce), false)
	if !strings.Contains(fmt.Sprint(err), "a delete of its session") {
		t.Errorf("got %v", err)
	}
}
