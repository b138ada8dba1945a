package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/mcp"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// toolTarget resolves the service and session for the MCP server's tools. It does so on each call,
// because an agent may start the server before the database or the session exists.
type toolTarget struct {
	app                  *app
	session, sessionFile string
	// round, if set, is the only round that may change the goal.
	round *core.Int
	// service is nil until the database has been opened.
	service *methods.Service
}

func (a *app) newMCPCommand() *cobra.Command {
	target := &toolTarget{app: a}
	server := &mcp.Server{CallTool: target.callTool}
	var socketPath string
	command := &cobra.Command{
		Use: "mcp --session ID", Short: "Serve a session's goal tools to an agent over MCP", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			signal.Ignore(syscall.SIGPIPE) // As in serveStdio.
			if socketPath != "" {
				return mcp.Relay(socketPath, os.Stdin, os.Stdout)
			}
			if err := target.validateFlags(); err != nil {
				return err
			}
			err := server.Serve(newSignalContext(), os.Stdin, os.Stdout)
			return errors.Join(err, target.closeService())
		},
	}
	command.Flags().StringVar(&target.session, "session", "", "the session whose goal the agent works on")
	command.Flags().StringVar(&target.sessionFile, "session-file", "", "a `file` that holds the session's name, read at each call")
	command.Flags().StringVar(&socketPath, mcp.SocketFlag, "", "relay to the run or acp process that listens on this socket")
	_ = command.Flags().MarkHidden(mcp.SocketFlag) // This fails only for an unknown flag.
	command.MarkFlagsMutuallyExclusive("session", "session-file", mcp.SocketFlag)
	addIntFlag(command, &target.round, "round", "let the agent finish the goal only while round `N` is the latest")
	return command
}

func (t *toolTarget) validateFlags() error {
	if _, err := t.app.resolveLocation(); err != nil {
		return err
	}
	if t.sessionFile != "" {
		return nil
	}
	return core.CheckSession("--session", t.session)
}

func (t *toolTarget) callTool(params *schema.CallToolParams) (*schema.TextResult, error) {
	session, err := t.resolveSession()
	if err != nil {
		return nil, err
	}
	conn := t.service.Connect(nil)
	defer conn.Close()
	params.Session, params.Round = session, t.round
	return methods.Invoke(conn, methods.CallTool, params)
}

func (t *toolTarget) resolveSession() (string, error) {
	if err := t.openService(); err != nil {
		return "", fmt.Errorf("the goal cannot be reached, so this server may need another --db: %w", err)
	}
	if t.sessionFile == "" {
		return t.session, nil
	}
	session, err := readText(t.sessionFile)
	session = core.Trim(session)
	if errors.Is(err, os.ErrNotExist) || err == nil && session == "" {
		err = mcp.ErrNoRound
	}
	return session, err
}

// openService never creates a database, because an empty one would report to the model that it has no goal.
// It skips checkAgentGuard, because these tools are intended for the model.
func (t *toolTarget) openService() error {
	if t.service != nil {
		return nil
	}
	store, err := backend.Open(t.app.db, store.MustExist)
	if err != nil {
		return err
	}
	if err := backend.Probe(store); err != nil && core.CodeOf(err) != core.StoreBusy {
		_ = store.Close() // The probe error takes precedence.
		return err
	}
	t.service = methods.New(store, t.app.newServiceOptions())
	return nil
}

func (t *toolTarget) closeService() error {
	if t.service == nil {
		return nil
	}
	return t.service.Close()
}
