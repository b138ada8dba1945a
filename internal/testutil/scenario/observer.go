package scenario

import (
	stdjson "encoding/json"
	"fmt"
	"maps"
	"strings"
	"testing"

	json "github.com/goccy/go-json/v2"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testkit"
	"github.com/goal-sidecar/goal-sidecar/methods"
)

// observer simulates a process that runs no loop. It reads stored state, acts as the user, and can lock the store.
type observer struct {
	conn *methods.Conn
	// locker holds the write lock while lockTx is set.
	locker core.Store
	lockTx core.Tx
}

func newObserver(t *testing.T, db string) *observer {
	service := methods.New(openStore(db), methods.Options{})
	o := &observer{conn: service.Connect(nil), locker: openStore(db)}
	t.Cleanup(func() {
		testkit.RequireNoError(t, service.Close())
		testkit.RequireNoError(t, o.locker.Close())
	})
	return o
}

func (o *observer) lockStore() (err error) {
	o.lockTx, err = store.Begin(o.locker, true)
	return err
}

func (o *observer) unlockStore() {
	if o.lockTx != nil {
		o.lockTx.Rollback()
		o.lockTx = nil
	}
}

// callMethod calls a method on the session. Like a test host, it returns the result, or an object with the error code.
func callMethod(conn *methods.Conn, row *methods.Descriptor, members ...object) any {
	all := object{"session": session}
	for _, more := range members {
		maps.Copy(all, more)
	}
	params := row.NewParams()
	if err := core.Decode(encodeJSON(all), params); err != nil {
		return object{"rejected": string(core.InvalidParams), "message": err.Error()}
	}
	prepared := conn.Prepare(row, params)
	conn.Do([]*methods.Call{&prepared})
	if prepared.Err != nil {
		return object{"rejected": string(core.CodeOf(prepared.Err)), "message": prepared.Err.Error()}
	}
	return toWireValue(prepared.Result)
}

// toWireValue returns a schema value as a peer would decode it.
func toWireValue(value any) any {
	return convertViaJSON[any](stdjson.RawMessage(testkit.Must(json.Marshal(value))))
}

// runSessionCommand runs the commands that need no round, and reports whether command is one of them.
func runSessionCommand(conn *methods.Conn, command string, args object) (response any, known bool) {
	switch command {
	case "mutate":
		return callMethod(conn, methods.Mutate.Descriptor, args), true
	case "session-charge":
		return callMethod(conn, methods.Charge.Descriptor, args), true
	case "tell":
		return callMethod(conn, methods.Tell.Descriptor, args), true
	case "driver":
		return getPath(callMethod(conn, methods.Driver.Descriptor), "driver"), true
	case "human-tool":
		return callMethod(conn, methods.CallTool.Descriptor, args, object{"humanTurn": true}), true
	}
	return nil, false
}

// executeCommand acts like the CLI: as the user, and without becoming the driver.
func (o *observer) executeCommand(command string, args object) (any, error) {
	params := object{}
	if operation := args["operation"]; operation != nil {
		params["actor"] = core.User
		if operation == string(core.Create) || operation == string(core.Resume) {
			params["drive"] = false
		}
	}
	maps.Copy(params, args)
	response, known := runSessionCommand(o.conn, command, params)
	if !known {
		return nil, fmt.Errorf("unknown user command %q", command)
	}
	return response, nil
}

func (o *observer) getGoal() any { return getPath(callMethod(o.conn, methods.Get.Descriptor), "goal") }

// readSubject returns the stored state that a step asserts on.
func (o *observer) readSubject(keywords []string) any {
	switch keywords[0] {
	case "goal":
		return o.getGoal()
	case "driver":
		if driver := getPath(callMethod(o.conn, methods.Driver.Descriptor), "driver"); driver != nil {
			return driver
		}
		return object{"state": "none"}
	case "stored":
		return o.listPayloads(keywords[1])
	case "round":
		var latest any
		for _, end := range o.listPayloads(core.EndEvent) {
			if fmt.Sprint(getPath(end, "round")) == keywords[1] {
				latest = end
			}
		}
		return latest
	}
	var operations []string
	history := o.getHistory()
	for _, event := range history {
		if getPath(event, "type") == core.ChangeEvent {
			operations = append(operations, fmt.Sprint(getPath(event, "actor"), ":", getPath(event, "data.operation")))
		}
	}
	return object{"text": string(encodeJSON(history)), "operations": strings.Join(operations, " ")}
}

func (o *observer) getHistory() []any {
	return getPath(callMethod(o.conn, methods.History.Descriptor, object{"limit": 1000}), "events").([]any)
}

func (o *observer) listPayloads(eventType string) []any {
	payloads := []any{}
	for _, event := range o.getHistory() {
		if getPath(event, "type") == eventType {
			payloads = append(payloads, getPath(event, "data"))
		}
	}
	return payloads
}
