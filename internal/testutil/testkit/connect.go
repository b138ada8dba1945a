package testkit

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/goccy/go-json/jsontext"

	goalsidecar "github.com/goal-sidecar/goal-sidecar/clients/go"
	"github.com/goal-sidecar/goal-sidecar/internal/testutil/testserver"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// Spawn starts a sidecar on a database, and connects to it.
func Spawn(t testing.TB, db string, args ...string) *Client {
	t.Helper()
	return Connect(t, Start(t, Command(db, args...)))
}

// Connect connects the Go client to the standard input and output of a process. It never restarts the process.
func Connect(t testing.TB, process *testserver.Process) *Client {
	t.Helper()
	c := newGoClient(t)
	client, err := goalsidecar.New(t.Context(), &checkedPipes{t: t, process: process}, c.buildOptions())
	RequireNoError(t, err)
	c.client = client
	t.Cleanup(func() {
		process.Kill()
		_ = client.Close() // The connection has already ended.
	})
	return &Client{t: t, Process: process, connection: c}
}

// Dial connects the Go client to an address that Listen returned.
func Dial(t testing.TB, address string) *Client {
	t.Helper()
	c := newGoClient(t)
	client, err := goalsidecar.Connect(t.Context(), address, goalsidecar.ConnectOptions{Token: Token, Options: c.buildOptions()})
	RequireNoError(t, err)
	c.client = client
	t.Cleanup(func() { _ = client.Close() }) // The test may have killed the server.
	return &Client{t: t, connection: c}
}

// checkedPipes wraps a process's standard input and output. It validates what the Go client would
// hide: lines that are not messages, and unknown members of an error.
type checkedPipes struct {
	t       testing.TB
	process *testserver.Process
	unread  []byte
}

func (p *checkedPipes) Read(buffer []byte) (int, error) {
	if len(p.unread) == 0 {
		line, err := p.process.Receive()
		if err != nil {
			return 0, err
		}
		checkASCII(p.t, line)
		if !json.Valid(line) {
			p.t.Errorf("output is not JSON: %.300s", line)
		} else if bytes.Contains(line, []byte(`"error":`)) {
			checkMessage(p.t, "", line)
		}
		p.unread = line
	}
	n := copy(buffer, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}

func (p *checkedPipes) Write(data []byte) (int, error) { return p.process.Stdin.Write(data) }

func (p *checkedPipes) Close() error { return p.process.Stdin.Close() }

// goClient is a connection through the Go client. It uses CallRaw, so that a test controls every param.
type goClient struct {
	t      testing.TB
	client *goalsidecar.Client

	mu            sync.Mutex
	notifications []Object
	// arrived holds a value if a notification has arrived since the channel was last read.
	arrived chan struct{}
}

func newGoClient(t testing.TB) *goClient {
	return &goClient{t: t, arrived: make(chan struct{}, 1)}
}

// buildOptions skips initialize, so that the sidecar receives only the calls that a test makes.
func (c *goClient) buildOptions() goalsidecar.Options {
	return goalsidecar.Options{SkipInitialize: true, OnNotification: c.handleNotification}
}

func (c *goClient) handleNotification(method string, params jsontext.Value) {
	checkASCII(c.t, params)
	message := checkMessage(c.t, "", fmt.Appendf(nil, `{"method":%q,"params":%s}`, method, params))
	c.mu.Lock()
	defer c.mu.Unlock()
	c.notifications = append(c.notifications, message)
	select {
	case c.arrived <- struct{}{}:
	default:
	}
}

// callMethod converts the client's result or error back to a response message, so that tests treat both connection types alike.
func (c *goClient) callMethod(method string, params M) (Object, error) {
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	result, err := c.client.CallRaw(ctx, method, json.RawMessage(Must(json.Marshal(params))))
	if err == nil {
		checkASCII(c.t, result)
		return checkMessage(c.t, method, fmt.Appendf(nil, `{"result":%s}`, result)), nil
	}
	var errorObject M
	if goalErr, ok := errors.AsType[*goalsidecar.GoalError](err); ok {
		data := schema.ErrorData{Code: goalErr.Code, Goal: goalErr.Goal, Seq: goalErr.Seq}
		errorObject = M{"code": applicationErrorCode, "message": goalErr.Message, "data": data}
	} else if protocolErr, ok := errors.AsType[*goalsidecar.ProtocolError](err); ok {
		errorObject = M{"code": protocolErr.Code, "message": protocolErr.Message}
	} else {
		return Object{}, err
	}
	return checkMessage(c.t, method, Must(json.Marshal(M{"error": errorObject}))), nil
}

func (c *goClient) nextNotification() (Object, error) {
	timeout := time.After(Timeout)
	for {
		if next, ok := c.takeOldest(); ok {
			return next, nil
		}
		select {
		case <-c.arrived:
		case <-timeout:
			return Object{}, errors.New("timeout waiting for a notification")
		}
	}
}

func (c *goClient) takeOldest() (Object, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.notifications) == 0 {
		return Object{}, false
	}
	oldest := c.notifications[0]
	c.notifications = c.notifications[1:]
	return oldest, true
}

func (c *goClient) takeNotifications() []Object {
	c.mu.Lock()
	defer c.mu.Unlock()
	taken := c.notifications
	c.notifications = nil
	return taken
}

func (c *goClient) closeConnection() error { return c.client.Close() }
