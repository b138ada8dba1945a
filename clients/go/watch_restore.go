package goalsidecar

import (
	"context"
	"maps"

	"github.com/goal-sidecar/goal-sidecar/schema"
)

// notifyDisarmed reports each armed goal as disarmed. Activation does not survive the link, and a
// running turn must be notified even if reconnecting fails.
func (ws *watchRegistry) notifyDisarmed() {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.link = nil
	for s, group := range ws.byScope {
		for w := range group {
			goal, seq := w.Latest()
			if goal == nil || goal.Activation != Armed {
				continue
			}
			disarmed := *goal
			disarmed.Activation = Disarmed
			if !w.enqueueChange(Change{Session: s.session, Seq: seq, Goal: &disarmed}) {
				ws.endWatchLocked(w, ErrFellBehind)
			}
		}
	}
}

// restoreSubscriptions resubscribes on a new link before any other call, and delivers the current state to each watch.
func (ws *watchRegistry) restoreSubscriptions(l *link) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.link = l
	for s := range ws.byScope {
		if s == passiveScope {
			continue
		}
		params, _ := s.encodeWatchParams() // Encoding already succeeded when the watch was opened.
		waitForResponse := l.sendRequest(MethodWatch.name, params, newResultHandler(func(current *schema.Current) {
			if s != allSessions {
				ws.deliverStatus(s, s.session, current)
			}
		}))
		go ws.finishRestore(l, s, waitForResponse)
	}
}

// finishRestore ends the watches of s if the sidecar rejects them. If the link is lost, the next link retries.
func (ws *watchRegistry) finishRestore(l *link, s scope, waitForResponse responseWaiter) {
	_, err := waitForResponse(context.Background())
	if err == nil && s == allSessions {
		err = ws.deliverAllStatuses(l)
	}
	if err == nil || isConnectionError(err) {
		return
	}
	ws.mu.Lock()
	defer ws.mu.Unlock()
	for w := range ws.byScope[s] {
		ws.endWatchLocked(w, err)
	}
}

func (ws *watchRegistry) deliverStatus(s scope, session string, current *schema.Current) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.deliverChange(s, Change{Session: session, Seq: current.Seq, Goal: current.Goal})
}

// deliverAllStatuses delivers a status to the all-sessions watches for each listed session, and for each whose goal was cleared.
// Each status is delivered from the read loop, so that it cannot follow a newer notification.
func (ws *watchRegistry) deliverAllStatuses(l *link) error {
	ws.mu.Lock()
	unlisted := maps.Clone(ws.sessionsWithGoal)
	ws.mu.Unlock()

	for cursor := new(""); cursor != nil; {
		params := schema.ListParams{Cursor: *cursor, Page: schema.Page{Limit: new(Int(schema.MaxPageSize))}}
		page, err := callInOrder(l, MethodList, params, func(page *ListResult) {
			for _, entry := range page.Sessions {
				if entry.Fault == nil {
					ws.deliverStatus(allSessions, entry.Session, &entry.Current)
				}
			}
		})
		if err != nil {
			return err
		}
		for _, entry := range page.Sessions {
			delete(unlisted, entry.Session)
		}
		cursor = page.Next
	}
	for session := range unlisted {
		params := schema.GetParams{Target: schema.Target{Session: session}}
		_, err := callInOrder(l, MethodGet, params, func(current *schema.GoalResult) { ws.deliverStatus(allSessions, session, &current.Current) })
		if err != nil {
			return err
		}
	}
	return nil
}

// callInOrder makes a call on l, and passes its result to handleResult before any later notification is handled.
func callInOrder[P, R any](l *link, method Method[P, R], params P, handleResult func(*R)) (*R, error) {
	text, err := encodeParams(&params)
	if err != nil {
		return nil, err
	}
	return decodeResult[R](l.sendRequest(method.name, text, newResultHandler(handleResult))(context.Background()))
}
