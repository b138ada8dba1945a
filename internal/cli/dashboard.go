package cli

import (
	"context"
	"fmt"
	"sync"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/dashboard"
	"github.com/goal-sidecar/goal-sidecar/internal/store"
	"github.com/goal-sidecar/goal-sidecar/internal/store/backend"
	"github.com/goal-sidecar/goal-sidecar/methods"
	"github.com/goal-sidecar/goal-sidecar/rpc"
)

func (a *app) newDashboardCommand() *cobra.Command {
	var listen rpc.ListenOptions
	var tokenFile string
	command := &cobra.Command{
		Use: "dashboard", Short: "Serve a live page for the goals, and print its address", Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) (err error) {
			if listen.Token, err = readToken(tokenFile); err != nil {
				return err
			}
			site, err := rpc.ListenSite(listen)
			if err != nil {
				return err
			}
			defer site.Close()
			return a.withStore(store.MustExist, func(reader core.Store) error { return a.serveDashboard(site, reader) })
		},
	}
	flags := command.Flags()
	flags.StringVar(&listen.Address, "listen", "http://127.0.0.1:0", "the `address`: http://HOST:PORT or https://HOST:PORT")
	flags.StringVar(&tokenFile, "token-file", "", "the file with the token (default $GOAL_SIDECAR_TOKEN, then a random one)")
	flags.StringSliceVar(&listen.Origins, "allow-origin", nil, "another origin that serves the page, such as a proxy's; repeat for more")
	flags.StringVar(&listen.CertFile, "tls-cert", "", "the PEM certificate for https://")
	flags.StringVar(&listen.KeyFile, "tls-key", "", "the PEM key for https://")
	return command
}

func (a *app) serveDashboard(site *rpc.Site, reader core.Store) error {
	if err := backend.Probe(reader); err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(newSignalContext())
	defer cancel()
	return a.withService(func(service *methods.Service) error {
		handler := dashboard.New(dashboard.Options{Service: service, Reader: reader, Commands: a.newReportCommands(), DescribeChanges: render.DescribeChanges})
		if a.json {
			if err := printJSON(map[string]string{"url": site.URL()}); err != nil {
				return err
			}
		} else {
			fmt.Println("The dashboard is at", site.URL())
		}
		var indexer sync.WaitGroup
		indexer.Go(func() { handler.RunIndexer(ctx) })
		err := site.Serve(ctx, handler, dashboard.APIPrefix)
		cancel()
		indexer.Wait()
		return err
	})
}
