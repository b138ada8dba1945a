package cli

import (
	"os"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

func newSchemaCommand() *cobra.Command {
	return &cobra.Command{
		Use: "schema", Short: "Print the OpenRPC document", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error {
			_, err := os.Stdout.WriteString(schema.OpenRPC)
			return err
		},
	}
}
