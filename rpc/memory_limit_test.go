package rpc

import (
	"errors"
	"math/rand/v2"
	"runtime"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

// stalledPeer reports a constant stall duration.
type stalledPeer struct {
	duration time.Duration
	evicted  bool
}

func (p *stalledPeer) stallDuration() time.Duration { return p.duration }
func (p *stalledPeer) evict()                       { p.evicted = true }

func newPeerWithReservation(limiter *memoryLimiter, bytes int, stalled time.Duration) (*reservation, *stalledPeer) {
	p := &stalledPeer{duration: stalled}
	c := &reservation{account: limiter.openAccount(p)}
	c.setSize(bytes)
	return c, p
}

func TestMemoryLimiter_EvictsOnlyLongestStalledPeer(t *testing.T) {
	limiter := newMemoryLimiter(30)
	_, slow := newPeerWithReservation(limiter, 10, stallTimeout/2)
	_, stalled := newPeerWithReservation(limiter, 10, 2*stallTimeout)
	evictedReservation, longestStalled := newPeerWithReservation(limiter, 10, 3*stallTimeout)
	_, empty := newPeerWithReservation(limiter, 0, 4*stallTimeout)
	newReservation, _ := newPeerWithReservation(limiter, 0, 0)
	if err := newReservation.growOrWait(10); err != nil || slow.evicted || stalled.evicted || empty.evicted || !longestStalled.evicted {
		t.Errorf("%v: evicted %v", err, []*stalledPeer{slow, stalled, longestStalled, empty})
	}
	if err := evictedReservation.growOrWait(11); !errors.Is(err, errEvicted) {
		t.Errorf("an evicted peer's reservation returned %v", err)
	}
}

func TestMemoryLimiter_EvictsStalledPeerForQueuedNotifications(t *testing.T) {
	limiter := newMemoryLimiter(30)
	c, watcher := newPeerWithReservation(limiter, 0, stallTimeout)
	c.account.addUsage(memoryUsage{queued: 31})
	limiter.checkStalledPeers()
	if !watcher.evicted || limiter.queued != 0 {
		t.Errorf("evicted %t, with %d bytes still queued", watcher.evicted, limiter.queued)
	}
}

func TestMemoryLimiter_GrowingReservationsStayBoundedWithoutDeadlock(t *testing.T) {
	const limit, steps, maxStep = 100, 4, 20
	limiter := newMemoryLimiter(limit)
	var peers sync.WaitGroup
	for seed := range uint64(50) {
		c, _ := newPeerWithReservation(limiter, 0, 0)
		c.account.responsive.Store(seed%2 == 0)
		random := rand.New(rand.NewPCG(seed, 0))
		peers.Go(func() {
			for range 50 {
				for range steps {
					err := c.growOrWait(c.bytes + 1 + random.IntN(maxStep))
					limiter.mu.Lock()
					reserved := limiter.reserved
					limiter.mu.Unlock()
					if err != nil || reserved > limit+overcommitSlotCount*steps*maxStep {
						t.Errorf("%d bytes reserved: %v", reserved, err)
					}
					runtime.Gosched()
				}
				c.setSize(0)
			}
		})
	}
	peers.Wait()
	if limiter.reserved != 0 {
		t.Errorf("%d bytes are still reserved", limiter.reserved)
	}
}

func TestMemoryLimiter_WakesEveryWaiterOfAccount(t *testing.T) {
	for name, expected := range map[string]error{"granted": nil, "closed": errEvicted} {
		synctest.Test(t, func(t *testing.T) {
			limiter := newMemoryLimiter(30)
			// These occupy newestSlot and oldestSlot, so that later requests block.
			first, _ := newPeerWithReservation(limiter, 0, 0)
			second, _ := newPeerWithReservation(limiter, 0, 0)
			if err := errors.Join(first.growOrWait(40), second.growOrWait(40)); err != nil {
				t.Fatal(err)
			}
			account, results := limiter.openAccount(new(stalledPeer)), make(chan error, 2)
			for range 2 {
				go func() { results <- (&reservation{account: account}).growOrWait(10) }()
			}
			synctest.Wait()
			if len(results) > 0 {
				t.Fatalf("%s: a request over the limit did not block", name)
			}
			if expected != nil {
				limiter.closeAccount(account)
			}
			first.setSize(0)
			for range 2 {
				if err := <-results; !errors.Is(err, expected) {
					t.Errorf("%s: got %v, expected %v", name, err, expected)
				}
			}
			limiter.closeAccount(second.account)
			limiter.closeAccount(account)
			if limiter.memoryUsage != (memoryUsage{}) {
				t.Errorf("%s: usage is %+v, expected zero", name, limiter.memoryUsage)
			}
		})
	}
}
