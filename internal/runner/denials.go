package runner

import (
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/agent/acp"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// denialLog accumulates the permissions that were denied in one run of the driver.
type denialLog struct {
	all []core.Denial
	// inRound holds those of all attempts at round.
	round   core.Int
	inRound []core.Denial
}

// addTurn records an attempt's denials, and adds those of the round's earlier attempts to reply, since only the last reply is stored.
func (l *denialLog) addTurn(round core.Int, reply *schema.TurnReply) {
	if round != l.round {
		l.round, l.inRound = round, nil
	}
	l.all = core.MergeDenials(l.all, reply.Denials)
	l.inRound = core.MergeDenials(l.inRound, reply.Denials)
	reply.Denials = l.inRound
}

// ListDenials returns the permissions that were denied in the latest call of Drive, which must have returned.
func (r *Run) ListDenials() []core.Denial { return r.denials.all }

// DescribeDenials returns the lines that list denials and the --allow that would cover them, or nil if there are none.
func DescribeDenials(denials []core.Denial) []string {
	if len(denials) == 0 {
		return nil
	}
	lines := []string{"Permission was denied for:"}
	for _, denial := range denials {
		lines = append(lines, "- "+acp.DescribeDenial(denial))
	}
	if kinds := core.ListDeniedKinds(denials); kinds != nil {
		lines = append(lines, "To allow that, add "+strings.Join(kinds, ",")+" to --allow.")
	}
	return lines
}
