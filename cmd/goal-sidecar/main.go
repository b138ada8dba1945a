// Command goal-sidecar serves goals over JSON-RPC, and has subcommands to run, inspect and control them.
package main

import (
	"os"

	"github.com/goal-sidecar/goal-sidecar/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
