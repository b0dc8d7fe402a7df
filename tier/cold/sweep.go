package cold

import (
	"context"
	"maps"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"firn/tier/bucket"
)

// deleteGrace is how long an object outlives its place in the manifest.
const deleteGrace = time.Minute

// resweepAfter bounds the life of what a deposed leader uploads after its successor's first sweep.
const resweepAfter = 24 * time.Hour

type sweepMark struct {
	done          bool
	epoch         int32
	counter, atMs int64
}

// GarbageDue reports, without I/O, whether DeleteGarbage has anything to do.
func (p *Partition) GarbageDue() bool { return len(p.dueGarbage()) > 0 }

func (p *Partition) dueGarbage() (names []string) {
	if m := p.Manifest(); m != nil {
		for _, g := range m.Garbage {
			// A wait far beyond the grace period was set by a clock that was ahead.
			if leftMs := g.AfterMs - p.NowMs(); leftMs <= 0 || leftMs > 2*deleteGrace.Milliseconds() {
				names = append(names, g.Names...)
			}
		}
	}
	return names
}

// DeleteGarbage deletes the objects whose grace period is over, and only then forgets them.
func (p *Partition) DeleteGarbage(ctx context.Context, epoch int32) error {
	names := p.dueGarbage()
	if err := p.deleteNames(ctx, names); err != nil || len(names) == 0 {
		return err
	}
	slices.Sort(names)
	return p.update(ctx, epoch, func(e *edit) error {
		e.Garbage = slices.DeleteFunc(e.Garbage, func(g Garbage) bool {
			return !slices.ContainsFunc(g.Names, func(name string) bool {
				_, deleted := slices.BinarySearch(names, name)
				return !deleted
			})
		})
		return nil
	})
}

func (p *Partition) deleteNames(ctx context.Context, names []string) error {
	keys := make([]string, len(names))
	for i, name := range names {
		keys[i] = p.key(name)
	}
	return p.store.bucket.Delete(ctx, keys...)
}

// protect keeps the sweep from a key that no manifest names yet.
func (p *Partition) protect(name string) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.uploading == nil {
		p.uploading = map[string]bool{}
	}
	p.uploading[name] = true
}

// unprotect undoes protect, and asks for a sweep if the keys may be left over.
func (p *Partition) unprotect(names []string, leftOver bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, name := range names {
		delete(p.uploading, name)
	}
	if len(names) > 0 && leftOver {
		p.littered.Store(true)
	}
}

// SweepDue reports, without I/O, whether orphans are likely: after a failed write, and after a leader's first.
func (p *Partition) SweepDue(epoch int32) bool {
	m := p.Manifest()
	p.mu.Lock()
	defer p.mu.Unlock()
	last := p.swept
	return p.littered.Load() || m != nil && m.Counter > 0 && m.Epoch == epoch &&
		(!last.done || last.epoch != epoch || last.counter != m.Counter && p.NowMs()-last.atMs > resweepAfter.Milliseconds())
}

// Sweep deletes the keys of this epoch or earlier ones that no manifest names or ever will.
func (p *Partition) Sweep(ctx context.Context, epoch int32) (err error) {
	p.littered.Store(false)
	defer func() {
		if err != nil {
			p.littered.Store(true)
		}
	}()
	// The listing comes first: whatever it shows is then either in the manifest read after it, or still uploading, or dead.
	listed, err := bucket.ListAll(ctx, p.store.bucket, p.key(""))
	if err != nil {
		return err
	}
	m, named, err := p.fenceWriters(ctx, epoch)
	if err != nil {
		return err
	}
	err = p.walk(blocking(ctx), m.Entries, -1, func(e Entry) (bool, error) {
		named[e.Name] = true
		return true, nil
	})
	if err != nil {
		return err
	}
	for _, g := range m.Garbage {
		for _, name := range g.Names {
			named[name] = true
		}
	}
	var orphans []string
	for _, o := range listed {
		name := strings.TrimPrefix(o.Key, p.key(""))
		if written, ours := epochOf(name); ours && written <= int64(epoch) && !named[name] {
			orphans = append(orphans, name)
		}
	}
	if err := p.deleteNames(ctx, orphans); err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swept = sweepMark{true, epoch, m.Counter, p.NowMs()}
	return nil
}

// fenceWriters returns a manifest that no write still in flight can replace, and the uploads that may yet join it.
func (p *Partition) fenceWriters(ctx context.Context, epoch int32) (*Manifest, map[string]bool, error) {
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return nil, nil, err
	}
	defer p.writing.Release(1)
	if err := p.Load(ctx); err != nil {
		return nil, nil, err
	}
	if m := p.Manifest(); p.unsettled.Load() || m.Epoch != epoch || m.Era != p.store.options.Era {
		if err := p.updateHeld(ctx, epoch, func(*edit) error { return nil }); err != nil {
			return nil, nil, err
		}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	uploading := map[string]bool{}
	maps.Copy(uploading, p.uploading)
	return p.Manifest(), uploading, nil
}

func epochOf(name string) (epoch int64, ours bool) {
	parts := strings.Split(name, "-")
	if suffix := path.Ext(name); len(parts) != 3 || suffix != segmentSuffix && suffix != pageSuffix && suffix != scratchSuffix {
		return 0, false
	}
	epoch, err := strconv.ParseInt(parts[1], 10, 32)
	return epoch, err == nil
}

// SweepTopic deletes all that the bucket holds of a deleted topic.
func (s *Store) SweepTopic(ctx context.Context, topicID [16]byte) error {
	return s.deletePrefix(ctx, topicPrefix(topicID))
}

func (s *Store) deletePrefix(ctx context.Context, prefix string) error {
	const keysAtOnce = 1000
	var keys []string
	err := s.bucket.List(ctx, prefix, func(o bucket.Object) (err error) {
		if keys = append(keys, o.Key); len(keys) == keysAtOnce {
			keys, err = nil, s.bucket.Delete(ctx, keys...)
		}
		return err
	})
	if err != nil {
		return err
	}
	return s.bucket.Delete(ctx, keys...)
}
