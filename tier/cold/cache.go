package cold

import (
	"cmp"
	"container/list"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"firn/internal/idle"
)

const (
	maxConcurrentLoads = 16
	// A failure is remembered for a moment, so that whoever waited for it sees it.
	failureLife   = 2 * time.Second
	idleLife      = time.Minute
	overheadBytes = 256
)

// waiter says what a read does when it needs the bucket: wait under ctx, or return ErrPending and signal wake.
type waiter struct {
	ctx  context.Context
	wake chan<- struct{}
}

func blocking(ctx context.Context) waiter { return waiter{ctx: ctx} }

// cacheKey names a block of an object, or with a negative part something else of it.
type cacheKey struct {
	name string
	part int64
}

type item struct {
	key       cacheKey
	sizeBytes int64
	done      chan struct{}
	wakes     []chan<- struct{}
	value     any
	err       error
	element   *list.Element // nil while loading
	used      time.Time
	unread    bool
}

// cache holds immutable things read from the bucket, and shares the requests for them.
type cache struct {
	capacityBytes int64
	ctx           context.Context
	stop          context.CancelFunc
	slots         *semaphore.Weighted
	loads         sync.WaitGroup
	hits, misses  prometheus.Counter
	size          prometheus.Gauge

	mu    sync.Mutex
	items map[cacheKey]*item
	byUse list.List // least recently used first
	// heldBytes counts loaded items; unreadBytes those loading, or loaded and not yet read.
	heldBytes, unreadBytes int64
	ageing                 *time.Timer
	room                   waitingRoom
	quickLoad              time.Duration
}

func newCache(capacityBytes int64, with promauto.Factory) *cache {
	lookups := with.NewCounterVec(prometheus.CounterOpts{
		Name: "firn_cold_cache_lookups_total", Help: "Lookups of blocks and indexes by cold reads.",
	}, []string{"result"})
	c := &cache{
		capacityBytes: capacityBytes, items: map[cacheKey]*item{}, slots: semaphore.NewWeighted(maxConcurrentLoads),
		hits: lookups.WithLabelValues("hit"), misses: lookups.WithLabelValues("miss"),
		size: with.NewGauge(prometheus.GaugeOpts{Name: "firn_cold_cache_bytes", Help: "Memory held by the cache of cold reads."}),
	}
	c.ctx, c.stop = context.WithCancel(context.Background())
	return c
}

func (c *cache) close() {
	c.mu.Lock()
	c.stop()
	c.mu.Unlock()
	c.loads.Wait()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ageing != nil {
		c.ageing.Stop()
	}
}

// get returns one thing, loading it if nobody has.
func (c *cache) get(w waiter, key cacheKey, sizeBytes int64, load func(context.Context) (any, error)) (any, error) {
	c.mu.Lock()
	it := c.find(key)
	if it == nil {
		it = c.reserve(key, sizeBytes)
		c.start([]*item{it}, func(ctx context.Context, deliver func(any, error)) { deliver(load(ctx)) })
	}
	c.mu.Unlock()
	return c.await(w, it)
}

// find, reserve and start need c.mu.
func (c *cache) find(key cacheKey) *item {
	it := c.items[key]
	if it != nil && it.err != nil && time.Since(it.used) > failureLife {
		c.evict(it)
		return nil
	}
	return it
}

func (c *cache) reserve(key cacheKey, sizeBytes int64) *item {
	it := &item{key: key, sizeBytes: sizeBytes + overheadBytes, done: make(chan struct{}), unread: true}
	c.items[key] = it
	c.unreadBytes += it.sizeBytes
	return it
}

// start runs load, which delivers each of the items in order. It outlives whoever asked.
func (c *cache) start(items []*item, load func(ctx context.Context, deliver func(any, error))) {
	deliver := func(value any, err error) {
		c.complete(items[0], value, err)
		items = items[1:]
	}
	run := func() {
		if c.slots.Acquire(c.ctx, 1) == nil {
			load(c.ctx, deliver)
			c.slots.Release(1)
		}
		for len(items) > 0 {
			deliver(nil, context.Canceled)
		}
	}
	if c.ctx.Err() != nil {
		go run()
		return
	}
	c.loads.Go(run)
}

func (c *cache) complete(it *item, value any, err error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it.value, it.err, it.used, it.element = value, err, time.Now(), c.byUse.PushBack(it)
	c.heldBytes += it.sizeBytes
	for c.heldBytes > c.capacityBytes && c.byUse.Len() > 1 {
		c.evict(c.byUse.Front().Value.(*item))
	}
	c.size.Set(float64(c.heldBytes))
	if c.ageing == nil && c.ctx.Err() == nil {
		c.ageing = time.AfterFunc(idleLife, c.age)
	}
	close(it.done)
	for _, wake := range it.wakes {
		idle.Wake(wake)
	}
	it.wakes = nil
}

func (c *cache) markRead(it *item) {
	if it.unread {
		it.unread = false
		c.unreadBytes -= it.sizeBytes
	}
}

func (c *cache) evict(it *item) {
	if c.items[it.key] == it {
		c.markRead(it)
		c.byUse.Remove(it.element)
		delete(c.items, it.key)
		c.heldBytes -= it.sizeBytes
	}
}

// drop lets go of blocks that have been read.
func (c *cache) drop(keys []cacheKey) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, key := range keys {
		if it := c.items[key]; it != nil && !it.unread {
			c.evict(it)
		}
	}
	c.size.Set(float64(c.heldBytes))
}

// noteLoad follows a quicker load at once and a slower one little by little:
// the mean would count the queue that read-ahead itself makes, and so ask for more of it.
func (c *cache) noteLoad(took time.Duration) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.quickLoad = min(took, cmp.Or(c.quickLoad, took)+(took-c.quickLoad)/16)
}

func (c *cache) loadTime() time.Duration {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.quickLoad
}

// age gives back the memory of a cache that nobody reads.
func (c *cache) age() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.byUse.Len() > 0 && time.Since(c.byUse.Front().Value.(*item).used) >= idleLife {
		c.evict(c.byUse.Front().Value.(*item))
	}
	c.size.Set(float64(c.heldBytes))
	if c.ageing = nil; c.byUse.Len() > 0 && c.ctx.Err() == nil {
		c.ageing = time.AfterFunc(idleLife, c.age)
	}
}

func (c *cache) await(w waiter, it *item) (any, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if it.element != nil {
		c.hits.Inc()
	} else if c.misses.Inc(); w.ctx == nil {
		if w.wake != nil && !slices.Contains(it.wakes, w.wake) {
			it.wakes = append(it.wakes, w.wake)
		}
		return nil, ErrPending
	} else {
		c.mu.Unlock()
		select {
		case <-it.done:
		case <-w.ctx.Done():
		}
		c.mu.Lock()
		if it.element == nil {
			return nil, w.ctx.Err()
		}
	}
	c.markRead(it)
	if it.err != nil {
		c.evict(it)
		return nil, it.err
	}
	it.used = time.Now()
	c.byUse.MoveToBack(it.element)
	return it.value, nil
}
