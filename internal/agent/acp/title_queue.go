package acp

import (
	"slices"
	"time"
)

// titleStartTimeout is the maximum time from a session's first prompt to the prompt of its title conversation.
// A later conversation is for something else: Codex generates no title if the editor has set one.
const titleStartTimeout = 5 * time.Second

// titleQueue holds the sessions that await a title conversation, oldest first. Meter.mu guards it.
//
// Codex starts one such conversation after each untitled session's first prompt, and its telemetry does not name the session.
type titleQueue struct{ entries []pendingTitle }

type pendingTitle struct {
	owner      *ledger
	promptTime time.Time
}

// enqueueIfUntitled adds owner if its prompt at promptTime makes Codex generate a title.
func (q *titleQueue) enqueueIfUntitled(owner *ledger, promptTime time.Time) {
	if owner.hasTitle || owner.isLoaded {
		return
	}
	owner.hasTitle = true
	q.entries = append(q.entries, pendingTitle{owner, promptTime})
}

// dequeueOwner returns the owner of a parentless conversation whose first prompt is at promptTime, or nil if no session awaits a title.
func (q *titleQueue) dequeueOwner(promptTime time.Time) *ledger {
	q.entries = slices.DeleteFunc(q.entries, func(entry pendingTitle) bool { return promptTime.Sub(entry.promptTime) > titleStartTimeout })
	if len(q.entries) == 0 {
		return nil
	}
	owner := q.entries[0].owner
	q.entries = slices.Delete(q.entries, 0, 1)
	return owner
}
