package sqlite

import (
	"path/filepath"
	"testing"

	sqlite3 "github.com/mattn/go-sqlite3"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/storetest"
)

func TestStoreContract(t *testing.T) {
	storetest.Run(t, func(t *testing.T) storetest.Database {
		path := filepath.Join(t.TempDir(), "goals.db")
		return storetest.Database{
			Open: func() (core.Store, error) { return New(path, Options{Mode: store.MayCreate}) },
			Exec: func(sql string) error {
				other, err := openConn(path, readWrite)
				if err != nil {
					t.Fatal(err)
				}
				defer other.Close()
				return other.execScript(sql)
			},
			SetFormat: "PRAGMA user_version = %d",
		}
	})
}

func TestSQLiteVersion_IncludesMultiProcessWALFix(t *testing.T) {
	if version, number, _ := sqlite3.Version(); number <= 3_051_002 {
		t.Error(version)
	}
}
