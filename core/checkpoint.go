package core

import (
	"errors"
	"fmt"
	"slices"
	"strings"
)

// CheckpointKind is the occasion of a checkpoint.
type CheckpointKind string

// The kinds of checkpoint.
const (
	// StartCheckpoint precedes the goal's first round in a working tree.
	StartCheckpoint CheckpointKind = "start"
	// RoundCheckpoint follows each attempt of a round.
	RoundCheckpoint CheckpointKind = "round"
	// ExternalCheckpoint records changes that were made between two rounds.
	ExternalCheckpoint CheckpointKind = "external"
	// BackupCheckpoint precedes a rollback, and RollbackCheckpoint follows it.
	BackupCheckpoint   CheckpointKind = "backup"
	RollbackCheckpoint CheckpointKind = "rollback"
)

var checkpointKinds = []CheckpointKind{StartCheckpoint, RoundCheckpoint, ExternalCheckpoint, BackupCheckpoint, RollbackCheckpoint}

// DiffStat counts the changed files and lines of a diff.
type DiffStat struct {
	Files      Int `json:"files"`
	Insertions Int `json:"insertions"`
	Deletions  Int `json:"deletions"`
}

// Checkpoint records a git commit of the working tree, or the failure to make one.
type Checkpoint struct {
	GoalID string `json:"goalId"`
	// Round is the round of a RoundCheckpoint. For other kinds it is the latest round before the checkpoint, or 0.
	Round Int            `json:"round"`
	Kind  CheckpointKind `json:"kind"`
	// Root is the working tree, and Repository is the git directory that holds Commit.
	Root       string `json:"root"`
	Repository string `json:"repository"`
	// Branch is set if Root is a worktree that was created for the goal.
	Branch string `json:"branch,omitzero"`
	// Commit and Tree are git object ids. They are absent if Error is set.
	Commit string `json:"commit,omitzero"`
	Tree   string `json:"tree,omitzero"`
	// Base is the commit that Stat compares Commit with. For a round, that is the working tree before its first attempt.
	Base  string   `json:"base,omitzero"`
	Stat  DiffStat `json:"stat,omitzero"`
	Error string   `json:"error,omitzero"`
}

// IsOfRound reports whether c is a RoundCheckpoint of round.
func (c *Checkpoint) IsOfRound(round Int) bool {
	return c != nil && c.Kind == RoundCheckpoint && c.Round == round
}

func (c *Checkpoint) countTextBytes() int {
	if c == nil {
		return 0
	}
	return len(c.GoalID) + len(c.Root) + len(c.Repository) + len(c.Branch) + len(c.Commit) + len(c.Tree) + len(c.Base) + len(c.Error)
}

// isObjectID reports whether id is a full SHA-1 or SHA-256 id, and so is safe to pass to git as a revision.
func isObjectID(id string) bool {
	return (len(id) == 40 || len(id) == 64) && strings.Trim(id, "0123456789abcdef") == ""
}

func (c *Checkpoint) checkValues() error {
	switch {
	case !slices.Contains(checkpointKinds, c.Kind):
		return fmt.Errorf("unknown checkpoint kind %s", Excerpt(string(c.Kind)))
	case !isInRange(c.Round) || c.Kind == RoundCheckpoint && c.Round == 0:
		return fmt.Errorf("checkpoint round %d is out of range", c.Round)
	case !isInRange(c.Stat.Files) || !isInRange(c.Stat.Insertions) || !isInRange(c.Stat.Deletions):
		return fmt.Errorf("checkpoint stat %+v is out of range", c.Stat)
	case c.Root == "" || c.Repository == "":
		return errors.New("a checkpoint requires non-empty root and repository")
	case c.Error != "" && c.Commit+c.Tree+c.Base != "":
		return errors.New("a checkpoint with an error has no commit, tree or base")
	case c.Error == "" && (!isObjectID(c.Commit) || !isObjectID(c.Tree) || c.Base != "" && !isObjectID(c.Base)):
		return errors.New("a checkpoint's commit, tree and base must be git object ids")
	case c.countTextBytes() > MaxTextBytes:
		return Errorf(TooLarge, "the checkpoint's fields total %d bytes; the limit is %d", c.countTextBytes(), MaxTextBytes)
	}
	return nil
}

// Checkpoints is the state of a goal's checkpoints. The values behind its pointers are immutable.
type Checkpoints struct {
	// Start and Latest are the latest successful StartCheckpoint and the latest successful checkpoint. Both are nil, or neither.
	Start, Latest *Checkpoint
	// earlierTrees holds the distinct trees that preceded Latest, oldest first. While Latest is a round's, the last is the tree before that round.
	earlierTrees []string
}

// treeWindowSize is the number of earlier trees that a round's tree is compared with.
const treeWindowSize = 64

// estimateSize returns the memory that c retains, in bytes.
func (c *Checkpoints) estimateSize() int {
	const perTree = 80
	return c.Start.countTextBytes() + c.Latest.countTextBytes() + perTree*len(c.earlierTrees)
}

func (s *State) stepCheckpoint(event *Event) error {
	checkpoint, goal := event.Checkpoint, s.Goal()
	if err := checkpoint.checkValues(); err != nil {
		return err
	}
	switch {
	case s.isEarlierGoal(checkpoint.GoalID):
		// The goal was cleared or replaced, and its changes to the working tree can still be rolled back.
	case goal == nil || goal.ID != checkpoint.GoalID:
		return Errorf(StaleRound, "goal %s is not the session's current goal", Excerpt(checkpoint.GoalID))
	case checkpoint.Round > goal.RoundsStarted:
		return newNotAdmittedError(checkpoint.Round, goal)
	case checkpoint.Error != "":
	case checkpoint.Kind != StartCheckpoint && goal.Checkpoints.Start == nil:
		return fmt.Errorf("a %s checkpoint requires an earlier start checkpoint", checkpoint.Kind)
	default:
		goal.Checkpoints.addCheckpoint(&checkpoint)
		goal.UserEdits.addCheckpoint(&checkpoint)
	}
	return nil
}

func (c *Checkpoints) addCheckpoint(checkpoint *Checkpoint) {
	isRetry := checkpoint.Kind == RoundCheckpoint && c.Latest.IsOfRound(checkpoint.Round)
	switch {
	case checkpoint.Kind == StartCheckpoint:
		c.Start, c.earlierTrees = checkpoint, nil
	case checkpoint.Kind == RollbackCheckpoint:
		// Redoing work that the user rolled back is progress.
		c.earlierTrees = nil
	case !isRetry:
		// The slice is cloned, because copies of the goal share it.
		trees := slices.DeleteFunc(slices.Clone(c.earlierTrees), func(tree string) bool { return tree == c.Latest.Tree })
		c.earlierTrees = append(trees[max(0, len(trees)+1-treeWindowSize):], c.Latest.Tree)
	}
	c.Latest = checkpoint
}

// classifyTree reports whether round changed the working tree, and if so whether the tree is new.
// That overrides the round's fingerprint and note. An unchanged tree is no evidence, since work can be done outside it.
func (c *Checkpoints) classifyTree(round Int) (hasChanged, isNew bool) {
	if !c.Latest.IsOfRound(round) || c.Latest.Tree == c.earlierTrees[len(c.earlierTrees)-1] {
		return false, false
	}
	return true, !slices.Contains(c.earlierTrees, c.Latest.Tree)
}

// CheckpointHistory lists the checkpoints of one goal since its latest StartCheckpoint, oldest first, including failed ones.
// The goal is the session's latest that has started a round, even if it has been cleared.
type CheckpointHistory []Checkpoint

// Add applies a valid event of the session.
func (h *CheckpointHistory) Add(event *Event) {
	checkpoint, start := event.Checkpoint, h.GetStart()
	switch {
	case event.Type == DeleteEvent, event.Type == RoundEvent && start != nil && event.Round.GoalID != start.GoalID:
		*h = nil
	case event.Type != CheckpointEvent:
	case checkpoint.Kind == StartCheckpoint && checkpoint.Error == "":
		*h = CheckpointHistory{checkpoint}
	case start != nil && checkpoint.GoalID == start.GoalID:
		*h = append(*h, checkpoint)
	}
}

// GetStart returns the StartCheckpoint, or nil if h is empty.
func (h CheckpointHistory) GetStart() *Checkpoint {
	if len(h) == 0 {
		return nil
	}
	return &h[0]
}

// FindLatest returns the latest successful checkpoint for which matches returns true, or nil.
func (h CheckpointHistory) FindLatest(matches func(*Checkpoint) bool) *Checkpoint {
	for i := len(h) - 1; i >= 0; i-- {
		if h[i].Error == "" && matches(&h[i]) {
			return &h[i]
		}
	}
	return nil
}

// FindRound returns the checkpoint of the working tree at the end of round, or nil. Round 0 is the state before the goal.
func (h CheckpointHistory) FindRound(round Int) *Checkpoint {
	return h.FindLatest(func(c *Checkpoint) bool { return c.IsOfRound(round) || c.Kind == StartCheckpoint && c.Round == round })
}
