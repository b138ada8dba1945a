package report

import (
	"context"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/runner"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
)

// maxDiffBytes limits the diff in a page.
const maxDiffBytes = 256 << 10

// Diff is the unified diff between two checkpoints, or the error that reading it returned.
type Diff struct {
	text        string
	isTruncated bool
	err         error
}

// ReadDiff returns the diff of round, or of the whole goal if round is 0. It returns nil if no checkpoint records one.
func (r *Report) ReadDiff(ctx context.Context, round core.Int) *Diff {
	var checkpoint *core.Checkpoint
	var base string
	if start := r.Checkpoints.GetStart(); round == 0 && start != nil {
		checkpoint, base = r.Checkpoints.FindLatest(func(*core.Checkpoint) bool { return true }), start.Commit
	} else if round >= 1 && int(round) <= len(r.Rounds.Rounds) && r.Rounds.Rounds[round-1].Checkpoint != nil {
		checkpoint = r.Rounds.Rounds[round-1].Checkpoint
		base = checkpoint.Base
	}
	if base == "" || checkpoint.Commit == "" || base == checkpoint.Commit {
		return nil
	}
	store, err := workspace.OpenStore(ctx, runner.GetLocation(checkpoint))
	diff := &Diff{err: err}
	if err == nil {
		diff.text, diff.isTruncated, diff.err = store.ReadDiff(ctx, base, checkpoint.Commit, maxDiffBytes)
	}
	return diff
}

// RenderHTML returns the diff with its lines coloured. d may be nil.
func (d *Diff) RenderHTML() g.Node {
	switch {
	case d == nil:
		return h.P(h.Class("muted"), g.Text("No changes to files are recorded."))
	case d.err != nil:
		return h.P(h.Class("muted"), Text("The diff could not be read: "+d.err.Error()))
	case d.text == "" && !d.isTruncated:
		return h.P(h.Class("muted"), g.Text("No file changed."))
	}
	var lines g.Group
	isHeader := false
	for line := range strings.Lines(d.text) {
		class := ""
		switch {
		case strings.HasPrefix(line, "diff "):
			class, isHeader = "file", true
		case strings.HasPrefix(line, "@@"):
			class, isHeader = "muted", false
		case isHeader:
			class = "muted"
		case line[0] == '+':
			class = "inserted"
		case line[0] == '-':
			class = "deleted"
		}
		lines = append(lines, h.Span(g.If(class != "", h.Class(class)), Text(line)))
	}
	truncation := h.P(h.Class("muted"), g.Text("The diff is truncated. goal-sidecar diff prints all of it."))
	return g.Group{h.Pre(h.Class("diff"), h.TabIndex("0"), lines), g.If(d.isTruncated, truncation)}
}
