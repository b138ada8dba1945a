package cli

import (
	"fmt"
	"os"
	"os/signal"
	"runtime/debug"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/rpc"
)

func (a *app) newServeCommand() *cobra.Command {
	var listen rpc.ListenOptions
	var tokenFile string
	var verbose bool
	command := &cobra.Command{
		Use: "goal-sidecar",
		Long: "goal-sidecar keeps an AI agent's goal safe across turns, processes and crashes.\n\n" +
			"With no subcommand it serves JSON-RPC 2.0 on standard input and output.",
		RunE: func(command *cobra.Command, _ []string) error {
			if command.Flags().Changed("listen") {
				return a.serveListener(listen, tokenFile, verbose)
			}
			for _, name := range []string{"token-file", "allow-origin", "tls-cert", "tls-key", "max-connections", "verbose"} {
				if command.Flags().Changed(name) {
					return usageError("--" + name + " needs --listen")
				}
			}
			return a.serveStdio()
		},
	}
	flags := command.Flags()
	flags.Bool("stdio", false, "serve on standard input and output, as is the default")
	flags.StringVar(&listen.Address, "listen", "", "serve many clients on unix:PATH, ws://HOST:PORT or wss://HOST:PORT")
	flags.StringVar(&tokenFile, "token-file", "", "the file with the WebSocket token (default $GOAL_SIDECAR_TOKEN)")
	flags.StringSliceVar(&listen.Origins, "allow-origin", nil, "a browser origin that may connect; repeat for more")
	flags.StringVar(&listen.CertFile, "tls-cert", "", "the PEM certificate for wss://")
	flags.StringVar(&listen.KeyFile, "tls-key", "", "the PEM key for wss://")
	flags.IntVar(&listen.MaxConnections, "max-connections", rpc.DefaultMaxConnections, "maximum concurrent clients")
	flags.BoolVar(&verbose, "verbose", false, "log the reason for each dropped client to standard error")
	command.MarkFlagsMutuallyExclusive("stdio", "listen")
	return command
}

func (a *app) serveStdio() error {
	ctx := newSignalContext()
	// SIGPIPE would kill the process with the store open. Ignored, it becomes a write error, and Serve returns.
	signal.Ignore(syscall.SIGPIPE)
	return a.withService(func(service *methods.Service) error {
		if render.IsTerminal(os.Stdin) {
			printNotice("goal-sidecar is waiting for JSON-RPC 2.0 on standard input, one message a line. Try:\n" +
				`  {"jsonrpc":"2.0","id":1,"method":"goals.list"}` + "\n" +
				"Ctrl-D ends it. For the commands meant for people, see goal-sidecar --help.")
		}
		return rpc.Serve(ctx, service, os.Stdin, os.Stdout)
	})
}

// listenerMemoryLimit is the Go runtime's soft memory limit in bytes. Exceeding it only makes garbage collection more frequent.
const listenerMemoryLimit = 200 << 20

func (a *app) serveListener(options rpc.ListenOptions, tokenFile string, verbose bool) error {
	token, err := readToken(tokenFile)
	if err != nil {
		return err
	}
	options.Token = token
	if verbose {
		options.OnDrop = func(peer string, reason error) { printNotice("goal-sidecar: dropped %s: %v", peer, reason) }
	}
	// Without a limit, the garbage collector lets the heap grow to twice the buffers of the maximum number of connections.
	if os.Getenv("GOMEMLIMIT") == "" {
		debug.SetMemoryLimit(listenerMemoryLimit)
	}
	ctx := newSignalContext()
	server, err := rpc.Listen(options)
	if err != nil {
		return err
	}
	defer server.Close()
	return a.withService(func(service *methods.Service) error {
		fmt.Println("listening on", server.Address())
		return server.Serve(ctx, service)
	})
}

// readToken returns the WebSocket token from a file, or from the environment if path is "".
func readToken(path string) (string, error) {
	if path == "" {
		return strings.TrimSpace(os.Getenv("GOAL_SIDECAR_TOKEN")), nil
	}
	token, err := readText(path)
	return strings.TrimSpace(token), err
}
