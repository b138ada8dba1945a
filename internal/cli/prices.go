package cli

import (
	"fmt"
	"strconv"
	"time"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/cli/render"
	"github.com/goal-sidecar/goal-sidecar/internal/metering/pricing"
)

// pricesResult is the output of the prices subcommand.
type pricesResult struct {
	Model string `json:"model"`
	pricing.Price
	// Table names the source of list prices, and ConfigFile the user's configuration file.
	Table      string `json:"table"`
	ConfigFile string `json:"configFile"`
}

func (a *app) newPricesCommand() *cobra.Command {
	var variant string
	command := &cobra.Command{
		Use: "prices MODEL", Short: "Show the prices that apply to a model, and their source",
		Example: "  goal-sidecar prices anthropic/claude-sonnet-4-5", ValidArgsFunction: cobra.NoFileCompletions,
		RunE: func(_ *cobra.Command, args []string) error {
			if len(args) != 1 {
				return usageError("prices takes one MODEL, as in: goal-sidecar prices gpt-5")
			}
			catalog := new(pricing.Catalog)
			price, err := catalog.FindPrice(args[0], variant, time.Now())
			if err != nil {
				return err
			}
			result := &pricesResult{Model: args[0], Price: price, Table: catalog.DescribeTable(), ConfigFile: catalog.Config.DescribePath()}
			return a.printResult(result, result.writeFields)
		},
	}
	command.Flags().StringVar(&variant, "variant", "", "a service `tier` or speed, such as batch, priority or fast")
	return command
}

func (r *pricesResult) writeFields(out *render.Screen) {
	out.WriteField("Model", render.Bold, render.EscapeLine(r.Model))
	if r.ListedModel != "" {
		out.WriteField("Listed as", render.Plain, r.Provider+"/"+r.ListedModel+" in "+r.Table)
	}
	if r.ConfigKey != "" {
		out.WriteField("Config", render.Plain, fmt.Sprintf("[prices.%q] in %s", r.ConfigKey, r.ConfigFile))
	}
	out.WriteBlankLine()
	out.WriteParagraph("Dollars per million tokens:")
	rates := r.Rates
	labels := []string{"input", "cache_read", "cache_write", "cache_write_1h", "output"}
	for i, rate := range []*pricing.Rate{rates.Input, rates.CacheRead, rates.CacheWrite, rates.CacheWrite1h, rates.Output} {
		if rate != nil {
			out.WriteCommand(fmt.Sprintf("%-15s %s", labels[i], describeRate(rate)))
		}
	}
	if rates.ThousandRequests != nil {
		out.WriteParagraph("Dollars per thousand calls: %s", describeRate(rates.ThousandRequests))
	}
}

func describeRate(rate *pricing.Rate) string {
	formatPrice := func(price float64) string { return strconv.FormatFloat(price, 'f', -1, 64) }
	text := formatPrice(rate.Base)
	for _, tier := range rate.Tiers {
		text += fmt.Sprintf(", or %s above %s input tokens", formatPrice(tier.Price), core.FormatCount(tier.Above))
	}
	if rate.IsConfigured {
		text += " (configured)"
	}
	return text
}
