package runner

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/internal/text/format"
	"github.com/goal-sidecar/goal-sidecar/internal/workspace"
)

// WorkspaceSummary describes a goal's working tree at the end of a run.
type WorkspaceSummary struct {
	Root string `json:"root"`
	// Branch is set if Root is the goal's own worktree.
	Branch string `json:"branch,omitzero"`
	// Stat compares the latest checkpoint with the first.
	Stat core.DiffStat `json:"stat"`
	// Files lists the first core.MaxListedFiles of the files that Stat counts.
	Files []workspace.Change `json:"files,omitzero"`
	// IsUnavailable is set if the checkpoints could not be compared.
	IsUnavailable bool `json:"unavailable,omitzero"`
	// Discarded lists the files whose uncommitted work from before the goal is no longer in the working tree.
	Discarded []string `json:"discarded,omitzero"`
	// ChangedTests lists the test files that the goal's rounds have changed.
	ChangedTests []core.FileChange `json:"changedTests,omitzero"`
	// Notes is what the user needs to know or do.
	Notes []WorkspaceNote `json:"notes,omitzero"`
}

// WorkspaceNote is a message and the commands that it introduces.
type WorkspaceNote struct {
	Text     string   `json:"text"`
	Commands []string `json:"commands,omitzero"`
}

func (s *WorkspaceSummary) addNote(text string, commands ...string) {
	s.Notes = append(s.Notes, WorkspaceNote{text, commands})
}

// Summarize compares the goal's latest checkpoint with its first. A failure to do so becomes a note.
func (c *Checkpointer) Summarize() *WorkspaceSummary {
	ctx, cancel := context.WithTimeout(context.Background(), checkpointTimeout)
	defer cancel()
	summary := &WorkspaceSummary{Root: c.Workspace.Root}
	c.fillSummary(ctx, summary, c.Workspace.GetWorktree())
	return summary
}

// SummarizeHistory is Summarize for a goal that this process does not run. history must not be empty.
func SummarizeHistory(ctx context.Context, history core.CheckpointHistory, edits core.UserEdits, session string, settings *CheckpointSettings) *WorkspaceSummary {
	ctx, cancel := context.WithTimeout(ctx, checkpointTimeout)
	defer cancel()
	start := history.GetStart()
	summary := &WorkspaceSummary{Root: start.Root, Branch: start.Branch}
	store, err := workspace.OpenStore(ctx, GetLocation(start))
	if err != nil {
		summary.markUnavailable(err)
		return summary
	}
	c := &Checkpointer{Workspace: store, Start: start, settings: settings, session: session, storedEdits: &edits}
	c.Latest = history.FindLatest(func(*core.Checkpoint) bool { return true })
	if failure := history[len(history)-1].Error; failure != "" {
		c.failure = errors.New(failure)
	}
	var worktree *workspace.Worktree
	// The notes on a worktree are commands to type, so a branch that this program would not have named gets none.
	if _, err := os.Stat(start.Root); err == nil && start.Branch != "" && strings.Trim(start.Branch, branchCharacters) == "" &&
		path.Base(start.Branch) == filepath.Base(start.Root) {
		worktree = &workspace.Worktree{Location: GetLocation(start), Branch: start.Branch, Directory: start.Root}
	}
	c.fillSummary(ctx, summary, worktree)
	return summary
}

const branchCharacters = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_./"

func (c *Checkpointer) readUserEdits() (*core.UserEdits, error) {
	if c.storedEdits != nil {
		return c.storedEdits, nil
	}
	conn := c.conn.ConnectSibling(nil)
	defer conn.Close()
	goal, err := conn.GetGoalState(c.session)
	if err != nil {
		return nil, err
	}
	return &goal.UserEdits, nil
}

func (s *WorkspaceSummary) markUnavailable(err error) {
	s.IsUnavailable = true
	s.addNote("The checkpoints could not be compared: " + formatError(err))
}

// fillSummary sets all of summary but its Root. worktree is the goal's own, or nil.
func (c *Checkpointer) fillSummary(ctx context.Context, summary *WorkspaceSummary, worktree *workspace.Worktree) {
	summary.Notes = append(summary.Notes, c.notes...)
	if c.failure != nil {
		summary.addNote("The last round has no checkpoint: " + formatError(c.failure))
	}
	if err := c.compareWithStart(ctx, summary); err != nil {
		summary.markUnavailable(err)
	}
	if len(summary.Discarded) > 0 {
		text := fmt.Sprintf("Uncommitted work from before the goal was discarded in %s: %s. To restore it:",
			format.CountWithNoun(len(summary.Discarded), "file"), FormatPaths(summary.Discarded))
		summary.addNote(text, c.settings.FormatCommand("rollback", c.session, "--discarded"))
	}
	if worktree != nil {
		summary.Branch = worktree.Branch
		if worktree.IsDirty(ctx) {
			summary.addNote("The worktree has changes that are not committed to its branch.")
		}
		text := fmt.Sprintf("The work is on branch %s, in %s. To merge it and remove the worktree, run in your repository:", worktree.Branch, worktree.Root)
		summary.addNote(text, "git merge "+worktree.Branch, "git worktree remove "+worktree.GetName())
	}
}

func (c *Checkpointer) compareWithStart(ctx context.Context, summary *WorkspaceSummary) error {
	if c.Start == nil {
		return nil
	}
	changes, err := c.Workspace.ListChanges(ctx, c.Start.Commit, c.Latest.Commit)
	if err != nil {
		return err
	}
	summary.Stat = SumChanges(changes)
	for _, change := range changes[:min(len(changes), core.MaxListedFiles)] {
		change.Path = sanitizePath(change.Path)
		summary.Files = append(summary.Files, change)
	}
	if err := c.addChangedTests(ctx, summary); err != nil {
		return err
	}
	summary.Discarded, err = c.Workspace.ListDiscarded(ctx, c.Start.Commit, c.Latest.Commit)
	for i, name := range summary.Discarded {
		summary.Discarded[i] = strings.ToValidUTF8(name, "\ufffd")
	}
	return err
}

// FormatPaths quotes and joins the first of paths, and appends the count of the remainder.
func FormatPaths(paths []string) string {
	const maxPaths = 10
	var quoted []string
	for _, name := range paths[:min(maxPaths, len(paths))] {
		quoted = append(quoted, strconv.Quote(name))
	}
	if len(paths) > maxPaths {
		quoted = append(quoted, "and "+core.FormatCount(len(paths)-maxPaths)+" more")
	}
	return strings.Join(quoted, ", ")
}
