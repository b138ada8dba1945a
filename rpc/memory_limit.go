package rpc

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// memoryLimitBytes is the limit for all peers of a listening server together. The garbage collector may double it.
	memoryLimitBytes = 32 << 20
	// stallTimeout is how long a stalled peer may hold reserved memory before eviction.
	stallTimeout = time.Second
)

// Each overcommit slot lets one account exceed the limit until it has nothing reserved.
// Without them, peers that each hold some memory and need more could deadlock.
const (
	responsiveSlot = iota // Prioritizes a responsive peer over any number of unknown ones.
	newestSlot            // Keeps a new request from queueing behind stalled peers.
	oldestSlot            // Prevents starvation.
	overcommitSlotCount
)

var errEvicted = errors.New("the server reached its memory limit, and this client had stalled on reading output or sending a message")
var errWouldBlock = errors.New("the memory cannot be reserved without blocking")

// memoryUsage is the bytes of one account, or the sum over all accounts.
type memoryUsage struct {
	// reserved is granted to reservations, and requested is what blocked reservations are waiting for.
	reserved, requested int
	// queued is unsent notifications, which cannot block. Watchers share their text, so it causes eviction but blocks no reservation.
	queued int
}

// memoryLimiter bounds the memory that a server holds for its peers. A large allocation is reserved first, and
// blocks at the limit (backpressure). While demand exceeds the limit, the longest-stalled peers are evicted.
type memoryLimiter struct {
	limit int

	mu sync.Mutex
	memoryUsage
	accounts map[*memoryAccount]struct{}
	// waiting lists the accounts with requested > 0, sorted by seq.
	waiting        []*memoryAccount
	lastSeq        int
	overcommitted  [overcommitSlotCount]*memoryAccount
	checkScheduled bool
}

// memoryAccount tracks one peer's usage. Stdio has a nil account, which counts nothing and never blocks.
type memoryAccount struct {
	limiter *memoryLimiter
	peer    evictablePeer
	// responsive is set once the peer has accepted the responses to all that it had sent.
	responsive atomic.Bool

	// limiter.mu guards the fields below.
	memoryUsage
	// seq is renewed only when the account holds nothing, so it keeps its queue position from one wait to the next.
	seq    int
	closed bool
	// resolved is broadcast when the requested bytes are granted or the account closes.
	resolved sync.Cond
}

// evictablePeer is what a memoryLimiter needs of a peer. Its methods run while the limiter is locked.
type evictablePeer interface {
	// stallDuration returns how long the server has been waiting for the peer to make progress.
	stallDuration() time.Duration
	// evict makes the peer's connection release its memory and close.
	evict()
}

func newMemoryLimiter(limit int) *memoryLimiter {
	return &memoryLimiter{limit: limit, accounts: map[*memoryAccount]struct{}{}}
}

func (l *memoryLimiter) openAccount(peer evictablePeer) *memoryAccount {
	l.mu.Lock()
	defer l.mu.Unlock()
	a := &memoryAccount{limiter: l, peer: peer, resolved: sync.Cond{L: &l.mu}}
	l.accounts[a] = struct{}{}
	return a
}

// closeAccount releases all of the account's memory. Its reservations then fail to grow.
func (l *memoryLimiter) closeAccount(a *memoryAccount) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.removeAccount(a)
	l.grantRequests()
}

// addUsage adds delta to the account without blocking. Negative amounts release memory.
func (a *memoryAccount) addUsage(delta memoryUsage) {
	if a == nil || delta == (memoryUsage{}) {
		return
	}
	a.limiter.mu.Lock()
	defer a.limiter.mu.Unlock()
	a.limiter.applyDelta(a, delta)
	a.limiter.grantRequests()
}

// reservation is the memory reserved for one purpose. It is not safe for concurrent use.
type reservation struct {
	account *memoryAccount
	bytes   int
}

// setSize resizes the reservation without blocking, to release memory or to record memory that is already allocated.
func (r *reservation) setSize(bytes int) {
	r.account.addUsage(memoryUsage{reserved: bytes - r.bytes})
	r.bytes = bytes
}

// tryGrow grows the reservation to bytes if that is possible without blocking, and reports whether it was.
func (r *reservation) tryGrow(bytes int) bool { return r.growTo(bytes, false) == nil }

// growOrWait grows the reservation to bytes, blocking until they are granted. It fails if the account closes first.
func (r *reservation) growOrWait(bytes int) error { return r.growTo(bytes, true) }

func (r *reservation) growTo(bytes int, canBlock bool) error {
	a, extra := r.account, bytes-r.bytes
	if a == nil || extra <= 0 {
		return nil
	}
	l := a.limiter
	l.mu.Lock()
	defer l.mu.Unlock()
	if a.reserved == 0 && a.requested == 0 {
		l.lastSeq++
		a.seq = l.lastSeq
	}
	fits := len(l.waiting) == 0 && l.reserved+extra <= l.limit
	switch {
	case fits || slices.Contains(l.overcommitted[:], a):
		l.applyDelta(a, memoryUsage{reserved: extra})
	case !canBlock:
		return errWouldBlock
	case !a.closed:
		l.waitForGrant(a, extra)
	}
	if a.closed {
		return errEvicted
	}
	r.bytes = bytes
	return nil
}

// checkStalledPeers runs periodically while demand exceeds the limit, because no event marks the moment a peer stalls.
func (l *memoryLimiter) checkStalledPeers() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.checkScheduled = false
	l.evictStalledPeers()
	l.grantRequests()
}

// The methods below require l.mu to be held.

func (l *memoryLimiter) isOverLimit() bool { return l.reserved+l.requested+l.queued > l.limit }

func (l *memoryLimiter) applyDelta(a *memoryAccount, delta memoryUsage) {
	if a.closed {
		return
	}
	for _, usage := range []*memoryUsage{&a.memoryUsage, &l.memoryUsage} {
		usage.reserved += delta.reserved
		usage.requested += delta.requested
		usage.queued += delta.queued
	}
	if slot := slices.Index(l.overcommitted[:], a); slot >= 0 && a.reserved == 0 {
		l.overcommitted[slot] = nil
	}
}

// waitForGrant releases l.mu while it blocks. An account's input and output may both wait, and are granted together.
func (l *memoryLimiter) waitForGrant(a *memoryAccount, bytes int) {
	index, found := slices.BinarySearchFunc(l.waiting, a, func(x, y *memoryAccount) int { return cmp.Compare(x.seq, y.seq) })
	if !found {
		l.waiting = slices.Insert(l.waiting, index, a)
	}
	l.applyDelta(a, memoryUsage{requested: bytes})
	l.evictStalledPeers()
	l.grantRequests()
	if a.requested > 0 {
		a.resolved.Wait()
	}
}

func (l *memoryLimiter) grantRequest(a *memoryAccount) {
	l.applyDelta(a, memoryUsage{reserved: a.requested, requested: -a.requested})
	l.waiting = slices.DeleteFunc(l.waiting, func(other *memoryAccount) bool { return other == a })
	a.resolved.Broadcast()
}

func (l *memoryLimiter) removeAccount(a *memoryAccount) {
	l.grantRequest(a) // Wakes its waiters, which then see that it is closed.
	l.applyDelta(a, memoryUsage{reserved: -a.reserved, queued: -a.queued})
	a.closed = true
	delete(l.accounts, a)
}

// grantRequests grants the newest requests while they fit, and then fills the free overcommit slots.
func (l *memoryLimiter) grantRequests() {
	for last := len(l.waiting) - 1; last >= 0 && l.reserved+l.waiting[last].requested <= l.limit; last-- {
		l.grantRequest(l.waiting[last])
	}
	for slot := range overcommitSlotCount {
		if a := l.selectWaiter(slot); a != nil {
			l.overcommitted[slot] = a
			l.grantRequest(a)
		}
	}
	if l.isOverLimit() && !l.checkScheduled {
		l.checkScheduled = true
		time.AfterFunc(stallTimeout/10, l.checkStalledPeers)
	}
}

// selectWaiter returns the waiting account that qualifies for slot, or nil if there is none or the slot is occupied.
func (l *memoryLimiter) selectWaiter(slot int) *memoryAccount {
	if l.overcommitted[slot] != nil || len(l.waiting) == 0 {
		return nil
	}
	if slot == oldestSlot {
		return l.waiting[0]
	}
	for _, a := range slices.Backward(l.waiting) {
		if slot == newestSlot || a.responsive.Load() {
			return a
		}
	}
	return nil
}

// evictStalledPeers evicts stalled peers that hold memory, the longest stalled first, until demand is within the limit.
func (l *memoryLimiter) evictStalledPeers() {
	stalls := map[*memoryAccount]time.Duration{}
	for a := range l.accounts {
		if duration := a.peer.stallDuration(); duration >= stallTimeout && a.reserved+a.queued > 0 {
			stalls[a] = duration
		}
	}
	for _, a := range slices.SortedFunc(maps.Keys(stalls), func(x, y *memoryAccount) int { return cmp.Compare(stalls[y], stalls[x]) }) {
		if l.isOverLimit() {
			a.peer.evict()
			l.removeAccount(a)
		}
	}
}
