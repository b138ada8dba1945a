package acp

import (
	"bytes"
	"cmp"
	"context"
	"crypto/rand"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/logging"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

const (
	opencodePermissionEnv = "OPENCODE_PERMISSION"
	// opencodeRoundMode is the mode that gates rounds in a process that the user shares.
	opencodeRoundMode    = schema.Name
	subagentPollInterval = 250 * time.Millisecond
	opencodeCallTimeout  = 30 * time.Second
)

func getOpencodePermissions() permissionQuirks {
	return permissionQuirks{
		configure: configureOpencodePermissions,
		ownMode:   "reads in the directory, or in an editor or with OPENCODE_PERMISSION whatever its settings allow",
		ungated:   "reads in the directory",
	}
}

// getOpencodeToolKind returns the tool kind of one of opencode's permission names.
func getOpencodeToolKind(permission string) string {
	kinds := map[string]string{"bash": "execute", "edit": "edit", "webfetch": "fetch", "read": "read", "grep": "search", "glob": "search", "task": "think"}
	return cmp.Or(kinds[permission], "other")
}

// configureOpencodePermissions is needed because opencode has no sandbox, and by default runs any command without a request.
// The allowed kinds keep the user's own settings, so a command that the user has denied stays denied.
func configureOpencodePermissions(launch *Launch, allow []string) error {
	if err := exposeOpencodeServer(launch); err != nil {
		return err
	}
	userRules := launch.GetEnv(opencodePermissionEnv)
	if len(allow) == 0 && (launch.isShared || userRules != "") {
		return nil
	}
	userActions := decodeLenient[map[string]string](json.RawMessage(userRules))
	rules := map[string]any{}
	for _, permission := range []string{"bash", "edit", "webfetch"} {
		if !isKindAllowed(allow, getOpencodeToolKind(permission)) && cmp.Or(userActions[permission], userActions["*"]) != "deny" {
			rules[permission] = "ask"
		}
	}
	switch {
	case len(rules) == 0:
		return nil
	case !launch.isShared:
		return launch.MergeJSONEnv(opencodePermissionEnv, rules)
	}
	// A subagent does not inherit a mode's rules, so it would bypass them.
	rules["task"] = "deny"
	launch.roundMode = opencodeRoundMode
	mode := map[string]any{"mode": "primary", "description": "A goal's rounds, limited by --allow", "permission": rules}
	return launch.MergeJSONEnv("OPENCODE_CONFIG_CONTENT", map[string]any{"agent": map[string]any{opencodeRoundMode: mode}})
}

// opencodeServer is the HTTP API of an opencode process. A subagent's permission request is available only there:
// opencode does not forward it over ACP, and the subagent waits for it forever.
type opencodeServer struct{ address, username, password string }

// exposeOpencodeServer gives the HTTP server that opencode always starts a known loopback port, and a password.
func exposeOpencodeServer(launch *Launch) error {
	if slices.ContainsFunc(launch.Command, func(argument string) bool { return strings.HasPrefix(argument, "--port") }) {
		return nil // A custom command has configured the server itself.
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return fmt.Errorf("cannot find a free port for opencode: %w", err)
	}
	defer listener.Close()
	server := &opencodeServer{address: listener.Addr().String(), username: schema.Name, password: rand.Text()}
	launch.Command = append(launch.Command, "--hostname", "127.0.0.1", "--port", strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	launch.SetEnv("OPENCODE_SERVER_USERNAME", server.username)
	launch.SetEnv("OPENCODE_SERVER_PASSWORD", server.password)
	launch.opencodeServer = server
	return nil
}

// callAPI sends a GET, or a POST if body is not nil, and decodes the response into result.
func (s *opencodeServer) callAPI(ctx context.Context, path, directory string, body, result any) error {
	ctx, cancel := context.WithTimeout(ctx, opencodeCallTimeout)
	defer cancel()
	method, encoded := http.MethodGet, []byte(nil)
	if body != nil {
		method = http.MethodPost
		encoded, _ = json.Marshal(body) // body is a map of strings.
	}
	request, err := http.NewRequestWithContext(ctx, method, "http://"+s.address+path+"?directory="+url.QueryEscape(directory), bytes.NewReader(encoded))
	if err != nil {
		return err
	}
	request.SetBasicAuth(s.username, s.password)
	request.Header.Set("Content-Type", "application/json")
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("%s %s returned %s", method, path, response.Status)
	}
	return json.NewDecoder(io.LimitReader(response.Body, MaxLineBytes)).Decode(result)
}

// isSubagentOf reports whether the opencode session id descends from the conversation conversationID.
func (s *opencodeServer) isSubagentOf(ctx context.Context, directory, id, conversationID string) bool {
	for id != "" && id != conversationID {
		var session struct{ ParentID string }
		if s.callAPI(ctx, "/session/"+url.PathEscape(id), directory, nil, &session) != nil {
			return false
		}
		if id = session.ParentID; id == conversationID {
			return true
		}
	}
	return false
}

// opencodePermission is a pending permission request in opencode's HTTP API.
type opencodePermission struct {
	ID, SessionID, Permission string
	Patterns                  []string
	Metadata                  struct{ Command string }
}

// serveSubagents decides the permission requests of the conversation's subagents until stop is called.
func (c *Conversation) serveSubagents(ctx context.Context, server *opencodeServer, directory string) (stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var poller sync.WaitGroup
	poller.Go(func() {
		for {
			select {
			case <-ctx.Done():
				return
			case <-time.After(subagentPollInterval):
			}
			if err := c.decideSubagentRequests(ctx, server, directory); err != nil {
				logging.Logger().Debug("cannot serve the permission requests of subagents", "error", err)
			}
		}
	})
	return func() {
		cancel()
		poller.Wait()
	}
}

func (c *Conversation) decideSubagentRequests(ctx context.Context, server *opencodeServer, directory string) error {
	var pending []opencodePermission
	if err := server.callAPI(ctx, "/permission", directory, nil, &pending); err != nil {
		return err
	}
	for _, permission := range pending {
		if !server.isSubagentOf(ctx, directory, permission.SessionID, c.id) {
			continue
		}
		title := cmp.Or(permission.Metadata.Command, permission.Permission+" "+strings.Join(permission.Patterns, " "))
		request := &PermissionRequest{
			ToolCall: ToolCall{Title: title, Kind: getOpencodeToolKind(permission.Permission)},
			Options:  []permissionOption{{allowOnce, allowOnce}, {rejectOnce, rejectOnce}},
		}
		// A rejection with a message does not end the subagent's turn.
		reply := map[string]string{"reply": "reject", "message": denialHint}
		if request.isApprovedBy(c.DecidePermission(request)) {
			reply = map[string]string{"reply": "once"}
		}
		if err := server.callAPI(ctx, "/permission/"+url.PathEscape(permission.ID)+"/reply", directory, reply, new(any)); err != nil {
			return err
		}
	}
	return nil
}
