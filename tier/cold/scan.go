package cold

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"firn/tier/bucket"
	"firn/wire/batch"
)

// scanRoom is the memory of one scan, which leaves the cache to consumers.
type scanRoom struct{ stored, raw []byte }

var scanRooms = sync.Pool{New: func() any { return new(scanRoom) }}

// Scan passes fn the batches that hold offsets from from, or the log start, up to limit, as of
// one manifest, which it describes. A batch is valid only during the call.
func (p *Partition) Scan(ctx context.Context, from, limit int64, fn func(batch.Batch) error) (View, error) {
	l, err := p.settled(ctx)
	if err != nil {
		return View{}, err
	}
	from = max(from, l.Start)
	err = p.eachObject(blocking(ctx), l.Manifest, from, limit, func(e Entry) error {
		return p.scanObject(ctx, e, from, limit, fn, false)
	})
	if errors.Is(err, bucket.ErrNotFound) {
		// Going on in a newer manifest could miss a tombstone for what fn has seen. The caller starts over.
		if loadErr := p.Load(ctx); loadErr == nil && p.Manifest().Counter == l.Counter {
			err = p.store.alert(p.id.String(), fmt.Errorf("%w: %w", ErrCorrupt, err))
		}
	}
	return l.view, err
}

// ScanObject is Scan for one object, at the pace of background work.
func (p *Partition) ScanObject(ctx context.Context, e Entry, from, limit int64, fn func(batch.Batch) error) error {
	return p.scanObject(ctx, e, from, limit, fn, true)
}

// ScanKeys is ScanObject for a caller that needs no more of a batch than batch.Editor.Keys leaves.
// It reads the object's key list if there is one.
func (p *Partition) ScanKeys(ctx context.Context, e Entry, from, limit int64, fn func(batch.Batch) error) error {
	x, err := p.index(blocking(ctx), e)
	if err != nil {
		return err
	}
	if len(x.keyBlocks) == 0 {
		return p.scanBlocks(ctx, e, x.blocks, from, limit, fn, true)
	}
	return p.scanBlocks(ctx, e, x.keyBlocks, from, limit, fn, true)
}

func (p *Partition) scanObject(ctx context.Context, e Entry, from, limit int64, fn func(batch.Batch) error, paced bool) error {
	x, err := p.index(blocking(ctx), e)
	if err != nil {
		return err
	}
	return p.scanBlocks(ctx, e, x.blocks, from, limit, fn, paced)
}

func (p *Partition) scanBlocks(ctx context.Context, e Entry, blocks []block, from, limit int64, fn func(batch.Batch) error, paced bool) (err error) {
	if from >= limit {
		return nil
	}
	room := scanRooms.Get().(*scanRoom)
	defer scanRooms.Put(room)
	for blocks = blocks[blockPast(blocks, from):min(blockPast(blocks, limit-1)+1, len(blocks))]; len(blocks) > 0; {
		n := 1
		for n < len(blocks) && blocks[n].Position-blocks[0].Position < maxRequestBytes {
			n++
		}
		if room.stored, err = p.readBlocks(ctx, e, blocks[:n], room.stored); err != nil {
			return err
		}
		for _, b := range blocks[:n] {
			data, err := b.open(room.stored[b.Position-blocks[0].Position:][:b.StoredBytes], room.raw)
			if err != nil {
				return p.store.alert(p.key(e.Name), err)
			}
			if b.Compressed {
				room.raw = data
			}
			if paced {
				if err := p.store.pace(ctx, len(data)); err != nil {
					return err
				}
			}
			if err := eachBatch(data, from, limit, fn); err != nil {
				return err
			}
		}
		blocks = blocks[n:]
	}
	return nil
}

func eachBatch(data []byte, from, limit int64, fn func(batch.Batch) error) error {
	for len(data) > 0 {
		b, rest, err := batch.Next(data)
		if err != nil {
			return corruptf("%v", err)
		}
		if b.LastOffset() < b.BaseOffset() {
			return corruptf("the batch at offset %d ends before it begins", b.BaseOffset())
		}
		if data = rest; b.LastOffset() >= from && b.BaseOffset() < limit {
			if err := fn(b); err != nil {
				return err
			}
		}
	}
	return nil
}
