package cold

import (
	"context"
	"crypto/rand"
	"fmt"

	"firn/tier/bucket"
	"firn/wire/batch"
)

const (
	// packBuffers times the writer's buffer is where a pack ends, if the buffer has not filled first.
	packBuffers = 4
	// Copied batches share chunks, so that a thousand short tails are not a thousand writes.
	packChunkBytes = 256 << 10
)

// packer holds the pack that is being made.
type packer struct {
	store                  *Store
	parts                  []bucket.Part
	runs                   []run
	sizeBytes, copiedBytes int64
	releases               []func()
	// stored, if set, hears of each pack that is in the bucket.
	stored func(key string, runs []run)
}

// WritePacks stores the tails in as few objects as the writer's buffer allows.
func (s *Store) WritePacks(ctx context.Context, tails []Tail) error {
	p := &packer{store: s}
	defer p.reset()
	for _, t := range tails {
		add := p.addCopy
		if t.Spans != nil {
			add = p.addInPlace
		}
		if err := add(ctx, t); err != nil {
			return err
		}
	}
	return p.put(ctx)
}

func (p *packer) addCopy(ctx context.Context, t Tail) error {
	return t.Scan(func(b batch.Batch) error {
		if err := p.putIfFull(ctx); err != nil {
			return err
		}
		p.copy(t, b)
		return nil
	})
}

func (p *packer) copy(t Tail, b batch.Batch) {
	if n := len(p.parts); n == 0 || p.parts[n-1].File != nil || len(p.parts[n-1].Bytes) >= packChunkBytes {
		p.parts = append(p.parts, bucket.Part{})
	}
	chunk := &p.parts[len(p.parts)-1].Bytes
	*chunk, p.copiedBytes = append(*chunk, b...), p.copiedBytes+int64(len(b))
	p.list(t, b)
}

func (p *packer) addInPlace(ctx context.Context, t Tail) error {
	if err := p.putIfFull(ctx); err != nil {
		return err
	}
	spans, release, err := t.Spans()
	p.parts, p.releases = append(p.parts, spans...), append(p.releases, release)
	if err != nil {
		return err
	}
	endBytes := p.sizeBytes + bucket.Body{Parts: spans}.SizeBytes()
	if err = t.Scan(func(b batch.Batch) error { p.list(t, b); return nil }); err == nil && p.sizeBytes != endBytes {
		err = fmt.Errorf("the files of %s do not hold just its batches", t.ID)
	}
	return err
}

// list enters the next batch of the pack in its directory.
func (p *packer) list(t Tail, b batch.Batch) {
	if n := len(p.runs); n == 0 || p.runs[n-1].ID != t.ID || p.runs[n-1].End != b.BaseOffset() {
		p.runs = append(p.runs, run{ID: t.ID, Start: t.Start, Base: b.BaseOffset(), Position: p.sizeBytes, FirstEpoch: b.LeaderEpoch()})
	}
	r := &p.runs[len(p.runs)-1]
	r.End, r.SizeBytes, r.CRC = b.LastOffset()+1, r.SizeBytes+uint32(len(b)), extendByBatch(r.CRC, b)
	p.sizeBytes += int64(len(b))
}

func (p *packer) putIfFull(ctx context.Context) error {
	if limitBytes := int64(p.store.options.Limits.BufferBytes); p.copiedBytes < limitBytes && p.sizeBytes < packBuffers*limitBytes {
		return nil
	}
	return p.put(ctx)
}

func (p *packer) put(ctx context.Context) error {
	defer p.reset()
	if len(p.runs) == 0 {
		return nil
	}
	directory := seal(packMagic, p.runs)
	body := bucket.Body{Parts: append(p.parts, bucket.Part{Bytes: directory})}
	for _, r := range p.runs {
		body.CRC32C = joinCRC(body.CRC32C, r.CRC, int(r.SizeBytes))
	}
	body.CRC32C = joinCRC(body.CRC32C, checksum(directory), len(directory))
	key := p.store.ownPacksPrefix() + rand.Text() + ".pack"
	if err := p.store.bucket.Put(ctx, key, body); err != nil {
		return err
	}
	p.store.packs.track(key, p.runs)
	if p.stored != nil {
		p.stored(key, p.runs)
	}
	return nil
}

func (p *packer) reset() {
	for _, release := range p.releases {
		release()
	}
	*p = packer{store: p.store, stored: p.stored}
}
