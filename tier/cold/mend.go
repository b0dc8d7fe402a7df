package cold

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"

	"firn/tier/bucket"
	"firn/tier/producer"
	"firn/wire/batch"
)

// ErrNoCopy means that the caller does not have what a damaged object held.
var ErrNoCopy = errors.New("no copy of the object's records is at hand")

// IsDamage reports an error that says that an object is missing or is not what was written.
func IsDamage(err error) bool { return isDamage(err) }

// MendManifest writes the manifest again from memory if the bucket's is damaged or gone, and reports whether it did.
// confirm must prove that the caller still leads, since the lost manifest cannot say whether a later leader wrote it.
func (p *Partition) MendManifest(ctx context.Context, epoch int32, confirm func() error) (bool, error) {
	if err := p.writing.Acquire(ctx, 1); err != nil {
		return false, err
	}
	defer p.writing.Release(1)
	known := p.Manifest()
	if known == nil || known.Counter == 0 {
		return false, nil
	}
	data, version, err := p.store.bucket.Get(ctx, p.key(manifestName))
	if err == nil {
		_, err = decodeManifest(data)
	}
	if !isDamage(err) {
		return false, err
	}
	if err := errors.Join(p.checkFence(known, epoch), confirm()); err != nil {
		return false, err
	}
	m := *known
	// The counter passes that of a write whose reply was lost, which a reader may have seen.
	m.Counter, m.Token, m.Era, m.Epoch = m.Counter+2, rand.Text(), p.store.options.Era, max(m.Epoch, epoch)
	if data, err = wrap(m); err != nil {
		return false, err
	}
	version, err = p.store.bucket.PutIf(ctx, p.key(manifestName), data, version)
	if p.unsettled.Store(err != nil); err != nil {
		return false, err
	}
	p.install(&m, version)
	return true, nil
}

// checkNeverHadManifest keeps an empty manifest from taking the place of a lost one, whose objects the sweep would then delete.
func (p *Partition) checkNeverHadManifest(ctx context.Context) error {
	return p.store.bucket.List(ctx, p.key(""), func(o bucket.Object) error {
		name := strings.TrimPrefix(o.Key, p.key(""))
		if _, ours := epochOf(name); !ours || strings.HasPrefix(name, fmt.Sprintf("%020d-", 0)) {
			return nil
		}
		return p.store.alert(p.key(manifestName), corruptf("it is missing, though its folder holds objects; %s", manifestAdvice))
	})
}

// A Copy is what an object held, from somewhere else.
type Copy struct {
	Scan    Scan
	Aborted []producer.Aborted
	State   []byte
}

// MendObjects reads the objects that hold offsets from from on, and replaces each damaged one for which find has a copy.
func (p *Partition) MendObjects(ctx context.Context, epoch int32, from int64, find func(base, end int64) (Copy, error)) (mended int, err error) {
	m := p.Manifest()
	err = p.walk(blocking(ctx), m.Entries, from, func(e Entry) (bool, error) {
		if !e.IsPage() && e.Base < from {
			return false, nil
		}
		if err := p.store.pace(ctx, int(min(e.SizeBytes, maxObjectBytes))); err != nil {
			return false, err
		}
		if err := p.verifyEntry(ctx, e, new(Verified)); !isDamage(err) {
			return true, err
		}
		if e.IsPage() {
			return false, nil
		}
		held, err := find(e.Base, e.End)
		if err == nil {
			err = p.replace(ctx, epoch, e, held)
		}
		if err == nil {
			mended++
		} else if !errors.Is(err, ErrNoCopy) && !errors.Is(err, ErrMoved) {
			return false, err
		}
		return false, nil
	})
	return mended, err
}

func (p *Partition) replace(ctx context.Context, epoch int32, old Entry, held Copy) error {
	w := p.NewWriter(epoch, Style{ListKeys: old.Keyed})
	defer w.Close()
	w.Begin(old.Base, old.OpenOffset, held.Aborted)
	if err := held.Scan(func(b batch.Batch) error { return w.Add(ctx, b, Cleanliness{}) }); err != nil {
		return err
	}
	entries, err := w.Finish(ctx, old.End, held.State)
	if err != nil {
		return err
	}
	// A copy from before a compaction is larger, and could bring back a deleted key.
	if summarize(entries).LogBytes != old.LogBytes {
		return ErrNoCopy
	}
	for i := range entries {
		entries[i].Cleanliness = old.shareOf(entries[i], p.Manifest().CompactedEnd)
	}
	return w.Commit(ctx, []Swap{{Old: []Entry{old}, New: entries}}, nil)
}

// shareOf is what compaction has yet to do for a part of the object, rounded up.
func (c Cleanliness) shareOf(part Entry, compactedEnd int64) (share Cleanliness) {
	if part.End > compactedEnd {
		share.DirtyBytes, share.DirtySinceMs = min(c.DirtyBytes, part.LogBytes), c.DirtySinceMs
	}
	if c.PendingEnd > 0 && c.PendingEnd <= part.End {
		share.PendingEnd = max(c.PendingEnd, part.Base+1)
	}
	share.Stale = slices.DeleteFunc(slices.Clone(c.Stale), func(offset int64) bool { return offset < part.Base || offset >= part.End })
	return share
}
