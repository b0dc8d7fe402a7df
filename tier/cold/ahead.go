package cold

import (
	"context"
	"time"
)

const (
	maxRequestBytes = 4 << 20
	maxAheadBytes   = 48 << 20
	maxAheadObjects = 16
	// horizonLoads times a quick load is the wait that read-ahead must cover, since most loads are slower.
	horizonLoads = 4
)

// follow does what a read means for the cache: it loads the blocks ahead of a reader that goes on, and lets go of those
// behind it if the partition is too large to keep and nobody follows.
func (p *Partition) follow(m *Manifest, s stride) {
	c := p.store.cache
	horizon := horizonLoads * c.loadTime()
	view, _ := p.View()
	p.mu.Lock()
	if p.readers == nil {
		p.readers = &readers{}
	}
	left, aheadBytes := p.readers.advance(s, horizon)
	followed := p.readers.followed(s)
	p.mu.Unlock()
	if aheadBytes == 0 {
		return
	}
	if !followed && view.LogBytes > c.capacityBytes/4 {
		c.drop(left)
	}
	p.readAhead(m, s.next, aheadBytes)
}

// readAhead starts the loads for the window after offset. Their failures surface when a reader gets there.
func (p *Partition) readAhead(m *Manifest, offset, windowBytes int64) {
	objects := 0
	_ = p.eachObject(waiter{}, m, offset, m.End, func(e Entry) error {
		if objects++; objects > maxAheadObjects {
			return errStop
		}
		if e.LogBytes == 0 {
			return nil
		}
		// The index of the object after the window is loaded too, so that the window never waits for one.
		switch x, err := p.index(waiter{}, e); {
		case windowBytes <= 0:
			return errStop
		case err == nil:
			windowBytes = p.prefetch(e, x, blockPast(x.blocks, offset), windowBytes)
		default:
			windowBytes -= e.LogBytes
		}
		return nil
	})
}

// prefetch loads the missing blocks of a window, several to a request, and returns what is left of the window.
// Data that nobody has asked for yet takes at most half the cache, so it cannot push out what somebody has.
func (p *Partition) prefetch(e Entry, x *index, first int, windowBytes int64) int64 {
	c := p.store.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := first; i < len(x.blocks) && windowBytes > 0; {
		end, runBytes := i, int64(0)
		for ; end < len(x.blocks) && runBytes < min(maxRequestBytes, c.capacityBytes/8) && c.find(cacheKey{e.Name, int64(end)}) == nil; end++ {
			runBytes += int64(x.blocks[end].RawBytes)
		}
		switch {
		case end == i:
			end, runBytes = i+1, int64(x.blocks[i].RawBytes)
		case c.unreadBytes+runBytes > c.capacityBytes/2:
			return 0
		default:
			p.startBlocks(e, x, i, end)
		}
		i, windowBytes = end, windowBytes-runBytes
	}
	return windowBytes
}

// startBlocks loads adjacent blocks by one request. It needs the cache's mutex.
func (p *Partition) startBlocks(e Entry, x *index, first, end int) []*item {
	c, blocks := p.store.cache, x.blocks[first:end]
	items := make([]*item, len(blocks))
	for i, b := range blocks {
		items[i] = c.reserve(cacheKey{e.Name, int64(first + i)}, int64(b.RawBytes))
	}
	c.start(items, func(ctx context.Context, deliver func(any, error)) {
		began := time.Now()
		stored, err := p.readBlocks(ctx, e, blocks, nil)
		if err == nil {
			c.noteLoad(time.Since(began))
		}
		for _, b := range blocks {
			if err != nil {
				deliver(nil, err)
				continue
			}
			data, err := b.open(stored[:b.StoredBytes], nil)
			deliver(data, p.store.alert(p.key(e.Name), err))
			stored = stored[b.StoredBytes:]
		}
	})
	return items
}

// readBlocks reads adjacent blocks as they are stored, into room if they fit.
func (p *Partition) readBlocks(ctx context.Context, e Entry, blocks []block, room []byte) ([]byte, error) {
	last := blocks[len(blocks)-1]
	sizeBytes := last.Position + int64(last.StoredBytes) - blocks[0].Position
	if int64(cap(room)) < sizeBytes {
		room = make([]byte, sizeBytes)
	}
	key := p.key(e.Name)
	return room[:sizeBytes], p.store.alert(key, p.store.bucket.ReadAt(ctx, key, room[:sizeBytes], blocks[0].Position))
}

func (p *Partition) block(w waiter, e Entry, x *index, i int) ([]byte, error) {
	c := p.store.cache
	c.mu.Lock()
	it := c.find(cacheKey{e.Name, int64(i)})
	if it == nil && c.defers(w) {
		c.mu.Unlock()
		return nil, ErrPending
	}
	if it == nil {
		it = p.startBlocks(e, x, i, i+1)[0]
	}
	c.mu.Unlock()
	value, err := c.await(w, it)
	data, _ := value.([]byte)
	return data, err
}
