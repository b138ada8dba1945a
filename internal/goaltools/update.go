package goaltools

import (
	"cmp"
	"errors"
	"fmt"

	"github.com/goal-sidecar/goal-sidecar/core"
	"github.com/goal-sidecar/goal-sidecar/schema"
)

// roundsBeforeBlocked is the first round in which a model may report blocked, so that it does not stop at the first obstacle.
const roundsBeforeBlocked = 3

// RequestedAction is the authorized change that a tool call requests. It is empty for a read-only call.
type RequestedAction struct {
	Mutation *core.Mutation
	// HistoryNote is stored in the history with the mutation.
	HistoryNote string
	// Note is set instead of Mutation for progress and waits.
	Note *core.Note
}

// updateCall is one call of update_goal.
type updateCall struct {
	arguments
	goal *core.Goal
	call *schema.CallToolParams
}

// action is one action of update_goal.
type action struct {
	// argumentNames lists the arguments specific to this action.
	argumentNames []string
	// inRound and inHumanTurn are the kinds of turn in which the action is allowed.
	inRound, inHumanTurn bool
	handle               func(*updateCall) (RequestedAction, error)
}

var actions = map[string]action{
	"progress": {[]string{"note"}, true, false, (*updateCall).handleProgress},
	"wait":     {[]string{"note", "seconds"}, true, false, (*updateCall).handleWait},
	"ask":      {[]string{"note"}, true, true, (*updateCall).handleAsk},
	"complete": {[]string{"evidence", "note"}, true, true, (*updateCall).handleComplete},
	"blocked":  {[]string{"blocked_reason", "note"}, true, true, (*updateCall).handleBlocked},
	"edit":     {[]string{"objective"}, false, true, (*updateCall).handleEdit},
	"resume":   {nil, false, true, (*updateCall).handleResume},
	"pause":    {nil, false, true, (*updateCall).handlePause},
}

// ParseCall validates a tool call and returns the requested action, or an error that tells the model what to do instead.
func ParseCall(state *core.State, p *schema.CallToolParams) (RequestedAction, error) {
	args, err := parseArguments(p.Name, p.Arguments)
	switch {
	case err != nil || p.Name == GetGoalTool:
		return RequestedAction{}, err
	case p.Name == UpdateGoalTool:
		return parseUpdateCall(state, p, args)
	case !p.HumanTurn:
		return RequestedAction{}, errors.New("a goal can be created only in a turn that a person began. Go on without a new goal")
	}
	m := &core.Mutation{Operation: core.Create, Objective: core.NewInput(args.Objective), Drive: p.Drive}
	p.Limits.Limit(m)
	return RequestedAction{Mutation: m}, nil
}

func parseUpdateCall(state *core.State, p *schema.CallToolParams, args arguments) (RequestedAction, error) {
	if p.GoalID != "" && p.Round != nil && !p.HumanTurn {
		if err := applyRoundRef(state.Goal(), p, &args); err != nil {
			return RequestedAction{}, err
		}
	}
	if args.GoalID == "" || args.Revision == 0 {
		return RequestedAction{}, errors.New("update_goal needs goal_id and revision. Call get_goal for them")
	}
	// The model cannot change limits, so an edit of limits alone does not make its revision stale.
	ref := core.Ref{ID: args.GoalID, Revision: args.Revision}
	if goal := state.Goal(); goal != nil && goal.ChangedRevision <= ref.Revision && ref.Revision < goal.Revision {
		ref.Revision = goal.Revision
	}
	// A stale revision would send the model to get_goal, although no call of this round can succeed any more.
	if goal := state.Goal(); goal != nil && !p.HumanTurn && goal.ID == ref.ID && goal.RoundRevision <= ref.Revision && ref.Revision < goal.Revision {
		if err := checkOwnRound(goal, p.Round); err != nil {
			return RequestedAction{}, err
		}
	}
	goal, err := state.RequireGoal(ref)
	if err != nil {
		return RequestedAction{}, err
	}
	action := actions[args.Action]
	switch {
	case args.Action == "resume" && goal.Phase == core.Paused:
		err = errors.New("only a person can resume a paused goal. Stop work on it, and tell them to use /goal resume")
	case p.HumanTurn && !action.inHumanTurn:
		err = fmt.Errorf("action %s is only for a round of the goal. Say it to the person instead", args.Action)
	case p.HumanTurn:
	case !action.inRound:
		err = fmt.Errorf("you can %s a goal only in a turn that a person began. Keep to the goal as it stands", args.Action)
	default:
		err = checkOwnRound(goal, p.Round)
	}
	if err != nil {
		return RequestedAction{}, err
	}
	return action.handle(&updateCall{args, goal, p})
}

// applyRoundRef defaults goal_id and revision to those with which the call's round started, so a claim on a goal that has changed since is stale.
func applyRoundRef(goal *core.Goal, p *schema.CallToolParams, args *arguments) error {
	if goal == nil || goal.ID != p.GoalID {
		return errors.New("this round's goal has been cleared. Stop work on it and end your turn")
	}
	args.GoalID, args.Revision = cmp.Or(args.GoalID, goal.ID), cmp.Or(args.Revision, goal.RoundRevision)
	return nil
}

// checkOwnRound restricts an unattended model to the current round and the objective that the round started with.
func checkOwnRound(goal *core.Goal, round *core.Int) error {
	switch {
	case goal.Phase != core.Active:
		return fmt.Errorf("the goal is %s. Stop work on it and end your turn", goal.Phase)
	case goal.Claim != nil:
		return errors.New("your claim is already waiting to be checked. End your turn")
	case goal.RoundsStarted == 0 || round != nil && *round != goal.RoundsStarted:
		return errors.New("this turn is not the goal's current round. End your turn")
	case goal.ChangedInRound():
		return errors.New("the goal has changed since this round began. End your turn now with a summary of your work; the next round will bring the current objective and feedback")
	}
	return nil
}

func (u *updateCall) newMutation(operation core.Operation) *core.Mutation {
	return &core.Mutation{Operation: operation, Ref: u.goal.Ref()}
}

// requireNote returns the note truncated for storage. If it is empty, the error includes expectedContent.
func (u *updateCall) requireNote(expectedContent string) (string, error) {
	text := core.TruncateMiddle(u.Note, core.MaxNoteBytes)
	if text == "" {
		return "", fmt.Errorf("action %s needs note. Say %s", u.Action, expectedContent)
	}
	return text, nil
}

func (u *updateCall) handleProgress() (RequestedAction, error) {
	text, err := u.requireNote("what is new and what comes next. If nothing is new, just end your turn")
	return RequestedAction{Note: &core.Note{GoalID: u.goal.ID, Round: u.goal.RoundsStarted, Text: text}}, err
}

func (u *updateCall) handleWait() (RequestedAction, error) {
	if u.Seconds < 0 {
		return RequestedAction{}, errors.New("seconds must not be negative. Correct it and call again")
	}
	text, err := u.requireNote("what you are waiting for")
	ms := cmp.Or(1000*min(u.Seconds, core.MaxInt/1000), core.DefaultWaitMs)
	return RequestedAction{Note: &core.Note{GoalID: u.goal.ID, Round: u.goal.RoundsStarted, Text: text, WaitMs: ms}}, err
}

func (u *updateCall) handleAsk() (RequestedAction, error) {
	question, err := u.requireNote("what you need to know, so that a person can answer it without reading anything else")
	m := u.newMutation(core.Block)
	m.Reason = core.NewInput(core.BlockedReason{Code: core.NeedsInput, Message: question})
	return RequestedAction{Mutation: m}, err
}

func (u *updateCall) handleComplete() (RequestedAction, error) {
	// A complete goal can be replaced by a new one with zero usage, which would bypass the pause or the limit.
	if u.call.HumanTurn && u.goal.Phase != core.Complete && (u.goal.Phase == core.Paused || u.goal.LimitToRaise() != nil) {
		return RequestedAction{}, errors.New("only a person can end a goal that is paused or has reached a limit. Tell them to use /goal clear")
	}
	evidence := core.Trim(cmp.Or(u.Evidence, u.Note))
	requested := RequestedAction{Mutation: u.newMutation(core.Finish), HistoryNote: evidence}
	if u.goal.Completion == core.VerifiedCompletion {
		requested = RequestedAction{Mutation: u.newMutation(core.Edit)}
		requested.Mutation.Claim = &core.Claim{Evidence: evidence}
	}
	return requested, core.CheckSize("evidence", evidence, core.MaxTextBytes)
}

func (u *updateCall) handleBlocked() (RequestedAction, error) {
	if !u.call.HumanTurn && u.goal.RoundsStarted < roundsBeforeBlocked {
		return RequestedAction{}, fmt.Errorf("a goal can be reported blocked from round %d, and this is round %d. If you need a person's "+
			"decision, use action ask. If something must finish first, use action wait. Otherwise try another way", roundsBeforeBlocked, u.goal.RoundsStarted)
	}
	reason := cmp.Or(u.BlockedReason, u.Note)
	if core.Trim(reason) == "" {
		return RequestedAction{}, errors.New("action blocked needs note or blocked_reason. Say what stops you and what would remove it")
	}
	m := u.newMutation(core.Block)
	m.Reason = core.NewInput(core.BlockedReason{Code: core.ModelReported, Message: reason})
	return RequestedAction{Mutation: m}, nil
}

func (u *updateCall) handleEdit() (RequestedAction, error) {
	m := u.newMutation(core.Edit)
	m.Objective = core.NewInput(u.Objective)
	return RequestedAction{Mutation: m}, nil
}

func (u *updateCall) handleResume() (RequestedAction, error) {
	// Even a resume with no takeover would re-arm the goal's driver.
	if !core.ShouldDrive(u.call.Drive) {
		return RequestedAction{}, errors.New("work cannot be started from this turn. Tell the person to use /goal resume")
	}
	return RequestedAction{Mutation: u.newMutation(core.Resume)}, nil
}

func (u *updateCall) handlePause() (RequestedAction, error) {
	return RequestedAction{Mutation: u.newMutation(core.Pause)}, nil
}
