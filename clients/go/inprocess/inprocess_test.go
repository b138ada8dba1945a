package inprocess_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"os"
	"path/filepath"
	"testing"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/clients/go/inprocess"
)

func ExampleOpen() {
	dir, err := os.MkdirTemp("", "goals-")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(dir)

	ctx := context.Background()
	goals, err := inprocess.Open(ctx, inprocess.Options{DB: filepath.Join(dir, "goals.db"), DefaultMaxGoalRounds: 40})
	if err != nil {
		log.Fatal(err)
	}
	defer goals.Close()

	goal, err := goals.Session("chat-1").Create(ctx, "Ship it")
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(goal.Phase, goal.Activation, goal.MaxGoalRounds)
	// Output: active armed 40
}

func TestOpen_SharesAndPersistsDatabase(t *testing.T) {
	db := filepath.Join(t.TempDir(), "goals.db")
	open := func() *goalsidecar.Client {
		client, err := inprocess.Open(t.Context(), inprocess.Options{DB: db})
		if err != nil {
			t.Fatal(err)
		}
		t.Cleanup(func() { client.Close() })
		return client
	}
	writer, watcher := open(), open()
	watch, err := watcher.Watch(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	created, err := writer.Session("s").Create(t.Context(), "Ship it")
	if err != nil {
		t.Fatal(err)
	}
	if change, err := watch.Next(t.Context()); err != nil || change.Ref != created.Ref() {
		t.Fatalf("the watching client received %+v, %v", change, err)
	}
	if err := errors.Join(writer.Close(), watcher.Close()); err != nil {
		t.Fatal(err)
	}

	goal, err := open().Session("s").Get(t.Context())
	if err != nil || goal.Ref() != created.Ref() || goal.Activation != goalsidecar.Disarmed {
		t.Fatalf("after reopening, got %+v, %v", goal, err)
	}
}

func TestOpen_RejectsInvalidOptions(t *testing.T) {
	dir := t.TempDir()
	notes := filepath.Join(dir, "notes.txt")
	if err := os.WriteFile(notes, []byte("These are notes, and they are no database."), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, options := range []inprocess.Options{{DB: notes}, {DB: ":memory:"}, {DB: filepath.Join(dir, "goals.db"), DefaultMaxGoalRounds: -1}} {
		_, err := inprocess.Open(t.Context(), options)
		if _, ok := errors.AsType[*goalsidecar.ConnectionError](err); !ok {
			t.Errorf("%+v: got %v", options, err)
		}
	}
}
