package engine

import (
	"container/list"

	"github.com/goal-sidecar/goal-sidecar/core"
)

// cache is an LRU cache of session states, bounded by limit bytes.
type cache struct {
	limit, size int
	sessions    map[string]*list.Element
	lru         *list.List
	// lagging holds the sessions whose watchers wait for a long replay. They are exempt from eviction, or the replay might never finish.
	lagging map[string]*watcherLag
}

type cacheEntry struct {
	session string
	state   *core.State
	size    int
	// stale is set while the log may have events that state has not replayed.
	stale bool
	// startedInBatch is the number of the batch in which replay last started from the first event.
	startedInBatch int64
	// restarted is set while the replay in progress is a second one, to confirm damage.
	restarted bool
	// checkedInBatch is the number of the latest batch that read the session or relied on it, and savedInBatch that of the latest that modified it.
	checkedInBatch, savedInBatch int64
}

// restartReplay discards the replayed state. An apparently invalid event may be a valid repair
// of earlier events that were corrupted after this process replayed them.
func (c *cacheEntry) restartReplay() {
	*c.state = core.State{}
	c.restarted = true
}

func newCache(limit int) cache {
	return cache{limit: limit, sessions: map[string]*list.Element{}, lru: list.New(), lagging: map[string]*watcherLag{}}
}

// peekEntry returns a session's entry, or nil, without changing the LRU order.
func (c *cache) peekEntry(session string) *cacheEntry {
	if element := c.sessions[session]; element != nil {
		return element.Value.(*cacheEntry)
	}
	return nil
}

// getOrCreate returns a session's entry, and marks it most recently used. A new entry is empty and stale.
func (c *cache) getOrCreate(session string) *cacheEntry {
	element := c.sessions[session]
	if element == nil {
		element = c.lru.PushFront(&cacheEntry{session: session, state: new(core.State), stale: true})
		c.sessions[session] = element
	}
	c.lru.MoveToFront(element)
	return element.Value.(*cacheEntry)
}

// updateSize recomputes an entry's size after a change.
func (c *cache) updateSize(entry *cacheEntry) {
	size := entry.state.Size() + len(entry.session)
	c.size += size - entry.size
	entry.size = size
}

// evictToLimit evicts entries until size is within limit, but never the most recently used.
func (c *cache) evictToLimit() {
	for element := c.lru.Back(); c.size > c.limit && element != c.lru.Front(); {
		session := element.Value.(*cacheEntry).session
		element = element.Prev()
		if c.lagging[session] == nil {
			c.evictSession(session)
		}
	}
}

func (c *cache) evictSession(session string) {
	if element := c.sessions[session]; element != nil {
		c.size -= c.lru.Remove(element).(*cacheEntry).size
		delete(c.sessions, session)
	}
}
