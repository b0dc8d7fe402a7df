package cold

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/semaphore"

	"firn/tier/bucket"
)

const (
	maxUpdateAttempts = 8
	manifestAdvice    = "unless its leader repairs it, restore it from the bucket's versions, or delete its folder to give up those records"
)

// Partition is one partition's part of the bucket. It is safe for concurrent use; keep one for each log.
type Partition struct {
	store   *Store
	id      ID
	current atomic.Pointer[loaded]

	// writing admits one manifest update at a time.
	writing *semaphore.Weighted
	// unsettled is set from a manifest write with an unknown outcome until the next that succeeds.
	unsettled atomic.Bool
	// littered is set when an upload may have been left unnamed.
	littered atomic.Bool

	mu        sync.Mutex
	uploading map[string]bool
	swept     sweepMark
	readers   *readers // nil until the first read
}

type loaded struct {
	*Manifest
	version bucket.Version
	view    View
}

// View sums up a manifest.
type View struct {
	Start, End, CompactedEnd int64
	// SizeBytes is what the objects take in the bucket, and LogBytes what their batches would on disk.
	SizeBytes, LogBytes int64
	Epoch               int32
}

// Partition returns a handle, without I/O.
func (s *Store) Partition(id ID) *Partition {
	return &Partition{store: s, id: id, writing: semaphore.NewWeighted(1)}
}

// ID names the partition.
func (p *Partition) ID() ID { return p.id }

// NowMs reads the Store's clock.
func (p *Partition) NowMs() int64 { return p.store.nowMs() }

func (p *Partition) key(name string) string { return p.id.String() + "/" + name }

// View describes the latest manifest seen, if one has been loaded.
func (p *Partition) View() (View, bool) {
	if l := p.current.Load(); l != nil {
		return l.view, true
	}
	return View{}, false
}

// Manifest is the latest manifest seen, or nil before Load.
func (p *Partition) Manifest() *Manifest {
	if l := p.current.Load(); l != nil {
		return l.Manifest
	}
	return nil
}

// Load reads the manifest. A partition that never had one is empty.
func (p *Partition) Load(ctx context.Context) error {
	key, before := p.key(manifestName), p.Manifest()
	data, version, err := p.store.bucket.Get(ctx, key)
	m := &Manifest{Epoch: -1, BatchEpoch: -1}
	if err == nil {
		if m, err = decodeManifest(data); isDamage(err) {
			err = fmt.Errorf("%w; %s", err, manifestAdvice)
		}
	} else if errors.Is(err, bucket.ErrNotFound) {
		err = nil
	}
	if err == nil && before != nil && m.Counter < before.Counter {
		err = corruptf("the manifest was deleted, or replaced by an older one")
	}
	if err == nil {
		p.install(m, version)
	}
	return p.store.alert(key, err)
}

func (p *Partition) install(m *Manifest, version bucket.Version) {
	sum := summarize(m.Entries)
	next := &loaded{m, version, View{m.Start, m.End, m.CompactedEnd, sum.SizeBytes, sum.LogBytes, m.Epoch}}
	p.mu.Lock()
	defer p.mu.Unlock()
	if old := p.current.Load(); old == nil || old.Counter <= m.Counter {
		p.current.Store(next)
	}
}

// settled returns the manifest, read again if a write of ours may have changed it unseen.
func (p *Partition) settled(ctx context.Context) (*loaded, error) {
	if p.current.Load() == nil || p.unsettled.Load() {
		if err := p.Load(ctx); err != nil {
			return nil, err
		}
	}
	return p.current.Load(), nil
}

func (p *Partition) checkFence(m *Manifest, epoch int32) error {
	if era := p.store.options.Era; m.Era > era || m.Era == era && m.Epoch > epoch {
		return fmt.Errorf("%w: %s is at era %d, epoch %d", ErrFenced, p.id, m.Era, m.Epoch)
	}
	return nil
}

// Claim puts the epoch in the manifest, after which no earlier leader can change it.
func (p *Partition) Claim(ctx context.Context, epoch int32) error {
	return p.update(ctx, epoch, func(e *edit) error {
		if e.Counter == 1 {
			return p.checkNeverHadManifest(ctx)
		}
		return nil
	})
}

// update applies change to a copy of the latest manifest, and commits it by a conditional write.
func (p *Partition) update(ctx context.Context, epoch int32, change func(*edit) error) error {
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return err
	}
	defer p.writing.Release(1)
	return p.updateHeld(ctx, epoch, change)
}

func (p *Partition) updateHeld(ctx context.Context, epoch int32, change func(*edit) error) (err error) {
	for range maxUpdateAttempts {
		if err = p.tryUpdate(ctx, epoch, change); !errors.Is(err, bucket.ErrConflict) {
			break
		}
	}
	return err
}

func (p *Partition) tryUpdate(ctx context.Context, epoch int32, change func(*edit) error) (err error) {
	old, err := p.settled(ctx)
	if err != nil {
		return err
	}
	if err := p.checkFence(old.Manifest, epoch); err != nil {
		return err
	}
	e := &edit{Manifest: *old.Manifest, partition: p}
	defer func() {
		if err != nil {
			p.littered.Store(true)
		}
	}()
	e.Counter, e.Token, e.Era, e.Epoch = old.Counter+1, rand.Text(), p.store.options.Era, max(old.Epoch, epoch)
	e.Entries, e.Garbage = slices.Clone(old.Entries), slices.Clone(old.Garbage)
	if err := change(e); err != nil {
		return err
	}
	m, err := e.finish(ctx)
	if err != nil {
		return err
	}
	data, err := wrap(m)
	if err != nil {
		return err
	}
	version, err := p.store.bucket.PutIf(ctx, p.key(manifestName), data, old.version)
	if err == nil {
		p.install(m, version)
	}
	p.unsettled.Store(err != nil)
	return err
}

func newName(base int64, epoch int32, suffix string) string {
	const uniqueChars = 16 // 80 bits
	return fmt.Sprintf("%020d-%d-%s%s", base, max(epoch, 0), rand.Text()[:uniqueChars], suffix)
}
