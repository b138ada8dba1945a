package cli

import (
	"errors"
	"strconv"
	"strings"

	"github.com/spf13/cobra"

	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
)

func addQuotaFlags(command *cobra.Command, policy *acp.QuotaPolicy) {
	command.Flags().Var((*percentValue)(&policy.LimitPercent), "quota-limit", "wait for the reset once this `share` of a subscription window is used, such as 80%")
	command.Flags().BoolVar(&policy.AllowOverage, "allow-overage", false, "continue at extra cost when the subscription's quota is used up")
}

// percentValue is a pflag.Value for a percentage from 1 to 100, with an optional percent sign.
type percentValue float64

func (p *percentValue) Set(text string) error {
	number := strings.TrimSpace(strings.TrimSuffix(strings.TrimSpace(text), "%"))
	value, err := strconv.ParseFloat(number, 64)
	// A value below 1 is probably a fraction, as in 0.8 for 80%.
	if isInRange := value >= 1 && value <= 100; err != nil || !isInRange {
		return errors.New("expected a percentage from 1% to 100%")
	}
	*p = percentValue(value)
	return nil
}

func (p *percentValue) String() string {
	if *p == 0 {
		return ""
	}
	return strconv.FormatFloat(float64(*p), 'f', -1, 64) + "%"
}

func (*percentValue) Type() string { return "percent" }
