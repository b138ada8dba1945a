package acp

import (
	"cmp"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/goal-sidecar/goal-sidecar/internal/metering/otlp"
)

const (
	// maxRecentEntries bounds each generation of a recentMap.
	maxRecentEntries = 10_000
	// maxUnattributedCalls bounds the calls that wait for their conversation to be identified.
	maxUnattributedCalls = 256
	// flushTimeout limits the wait for an agent's last exports before it is stopped.
	flushTimeout = 3 * time.Second
)

// FailedCall is a model call that failed, as seen in an agent's telemetry. It is never stored.
type FailedCall struct {
	otlp.CallError
	Time time.Time
}

// Meter charges the model calls of one agent process to the goals of its conversations. It is safe for concurrent use.
//
// Each call in the agent's telemetry becomes one charge. The usage that the agent reports over ACP is a cross-check,
// or the only source if there is no telemetry. Records from any other process are ignored.
type Meter struct {
	agent *Agent
	// receiver is nil if the agent is metered by turn, and byTurnReason then explains why, unless it is a custom agent.
	receiver     *otlp.Receiver
	byTurnReason string
	queue        chargeQueue
	closeOnce    sync.Once

	// mu guards the remaining fields, and every ledger.
	mu sync.Mutex
	// changed is closed and replaced whenever a record, a usage update or a quota update arrives.
	changed chan struct{}
	// ledgers has the ACP sessions, and internal has the agent's other conversations, such as those of subagents.
	ledgers  map[string]*ledger
	internal recentMap[internalConversation]
	// activeLedger is the ledger with the latest activity. It owns an internal conversation that names no parent.
	activeLedger *ledger
	titleQueue   titleQueue
	// ownProcess is the otlp.Record.Process of the agent, once a record has named one of its ACP sessions.
	ownProcess   string
	seenCalls    recentMap[struct{}]
	unattributed []otlp.Record
	quota        quotaStatus
	// sentNotices holds the keys of the notices that are sent only once.
	sentNotices map[string]bool
	// stopProcess terminates the agent. It is nil once it has been called.
	stopProcess func()
}

type internalConversation struct {
	owner      *ledger
	isSubagent bool
	// hasPrompt is true once the conversation has had a Prompt record.
	hasPrompt bool
}

func newMeter(agent *Agent) *Meter {
	return &Meter{agent: agent, changed: make(chan struct{}), ledgers: map[string]*ledger{}, sentNotices: map[string]bool{}}
}

// SetStopFunc sets the function that terminates an agent that keeps calling the model after its goal has stopped.
func (m *Meter) SetStopFunc(stop func()) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.stopProcess = stop
}

// Flush waits for the exports of an agent that does not send them at exit. It must precede the end of the process.
func (m *Meter) Flush() {
	if m.receiver == nil || !m.agent.quirks.losesExportsAtExit {
		return
	}
	for deadline := time.Now().Add(flushTimeout); time.Now().Before(deadline); {
		remaining := m.agent.quirks.exportDelay - m.receiver.GetIdleTime()
		if remaining <= 0 {
			return
		}
		time.Sleep(remaining)
	}
}

// close stores the remaining charges, after the process has exited. It is idempotent.
func (m *Meter) close() {
	m.closeOnce.Do(func() {
		if m.receiver != nil {
			m.receiver.Close()
		}
	})
	m.queue.waitUntilEmpty()
}

// hasTelemetry reports whether the agent has sent any export.
func (m *Meter) hasTelemetry() bool { return m.receiver != nil && m.receiver.HasExport() }

// notifyChange requires m.mu.
func (m *Meter) notifyChange() {
	close(m.changed)
	m.changed = make(chan struct{})
}

var errChargeBacklog = errors.New("too many charges are waiting for the store")

// handleRecords is the receiver's callback.
func (m *Meter) handleRecords(records []otlp.Record) error {
	if m.queue.isFull() {
		return errChargeBacklog
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	for index := range records {
		m.handleRecord(&records[index])
	}
	// One of these records may have identified the process or the parent of an earlier call.
	earlier := m.unattributed
	m.unattributed = nil
	for index := range earlier {
		m.handleRecord(&earlier[index])
	}
	m.unattributed = slices.Delete(m.unattributed, 0, max(0, len(m.unattributed)-maxUnattributedCalls))
	m.notifyChange()
	return nil
}

func (m *Meter) handleRecord(record *otlp.Record) {
	owner := m.attributeRecord(record)
	switch {
	case owner == nil && record.Kind == otlp.Call:
		m.unattributed = append(m.unattributed, *record)
	case owner == nil:
	case record.Kind == otlp.Failure:
		owner.recordFailure(record)
	case record.Kind == otlp.Call:
		if _, isDuplicate := m.seenCalls.get(record.ID); !isDuplicate {
			m.seenCalls.set(record.ID, struct{}{})
			owner.recordCall(record)
		}
	}
}

// attributeRecord returns the ledger that a record belongs to, and corrects its Caller. It returns nil for a foreign record.
func (m *Meter) attributeRecord(record *otlp.Record) *ledger {
	if owner := m.ledgers[record.Conversation]; owner != nil {
		m.ownProcess = record.Process
		if record.Kind != otlp.Start {
			m.activeLedger = owner
		}
		if record.Kind == otlp.Prompt && m.agent.telemetry == otlp.Codex {
			m.titleQueue.enqueueIfUntitled(owner, record.Time)
		}
		return owner
	}
	conversation, isKnown := m.internal.get(record.Conversation)
	if parent := m.findOwner(record.Parent); parent != nil {
		conversation = internalConversation{owner: parent, isSubagent: true}
	} else if !isKnown {
		// A program that the agent starts can inherit the receiver's URL, but has its own process identity.
		if record.Process != m.ownProcess || m.activeLedger == nil {
			return nil
		}
		conversation.owner = m.activeLedger
	}
	if record.Kind == otlp.Prompt && !conversation.isSubagent && !conversation.hasPrompt {
		conversation.hasPrompt = true
		conversation.owner = cmp.Or(m.titleQueue.dequeueOwner(record.Time), conversation.owner)
	}
	m.internal.set(record.Conversation, conversation)
	// Codex does not label its calls. It makes titles and reviews in conversations that have no parent.
	if m.agent.telemetry == otlp.Codex {
		record.Caller = otlp.Utility
		if conversation.isSubagent {
			record.Caller = otlp.Subagent
		}
	}
	return conversation.owner
}

func (m *Meter) findOwner(conversationID string) *ledger {
	if owner := m.ledgers[conversationID]; owner != nil {
		return owner
	}
	conversation, _ := m.internal.get(conversationID)
	return conversation.owner
}

// recentMap is a map that retains at least the latest maxRecentEntries keys that were set, and at most twice as many.
type recentMap[V any] struct{ current, previous map[string]V }

func (r *recentMap[V]) get(key string) (V, bool) {
	value, found := r.current[key]
	if !found {
		value, found = r.previous[key]
	}
	return value, found
}

func (r *recentMap[V]) set(key string, value V) {
	if r.current == nil || len(r.current) >= maxRecentEntries {
		r.current, r.previous = map[string]V{}, r.current
	}
	r.current[key] = value
}
