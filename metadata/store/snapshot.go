package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"golang.org/x/time/rate"

	"firn/internal/idle"
	"firn/metadata"
	"firn/tier/bucket"
)

const (
	snapshotPrefix    = "metadata/"
	snapshotKeyFormat = snapshotPrefix + "%d-%d-%d"
	snapshotInterval  = 3 * time.Second
	snapshotTimeout   = 30 * time.Second
	snapshotsKept     = 3
)

type snapshotName struct {
	key             string
	era, generation int64
	revision        uint64
	written         time.Time
}

// writeSnapshots keeps the bucket close behind the Image while this agent is the controller.
func (s *Store) writeSnapshots() {
	warnings := rate.Sometimes{Interval: time.Minute}
	for s.await(s.ctx, func() bool { return s.leading && !s.fenced && !s.parked && s.contentRevision > s.snapshotRevision }) == nil {
		began := time.Now()
		if err := s.snapshot(); err != nil && s.ctx.Err() == nil {
			s.metrics.snapshotBehind.Set(1)
			warnings.Do(func() { s.logger.Warn("cannot keep the metadata snapshots in the bucket up to date", "error", err) })
		} else {
			s.metrics.snapshotBehind.Set(0)
		}
		if !idle.Sleep(s.ctx, snapshotInterval-time.Since(began)) {
			return
		}
	}
}

func (s *Store) snapshot() error {
	d, img := s.state().Cluster, s.Image()
	if _, err := writeSnapshot(s.ctx, s.bucket, d, img); err != nil {
		return err
	}
	s.mu.Lock()
	s.snapshotRevision = img.Revision
	s.notifyLocked()
	s.mu.Unlock()
	return s.sweepSnapshots(d.Era, img.Revision)
}

// sweepSnapshots looks only behind the one just written, so a deposed controller cannot remove its successor's.
func (s *Store) sweepSnapshots(era int64, written uint64) error {
	ctx, cancel := context.WithTimeout(s.ctx, snapshotTimeout)
	defer cancel()
	names, err := listSnapshots(ctx, s.bucket)
	if err != nil {
		return err
	}
	var keys []string
	for _, name := range names {
		if name.era < era || (name.era == era && name.revision <= written) {
			keys = append(keys, name.key)
		}
	}
	return s.bucket.Delete(ctx, keys[:max(0, len(keys)-snapshotsKept)]...)
}

func writeSnapshot(ctx context.Context, b bucket.Bucket, d descriptor, img *metadata.Image) (key string, err error) {
	ctx, cancel := context.WithTimeout(ctx, snapshotTimeout)
	defer cancel()
	e := &entry{Revision: img.Revision}
	e.setBase(img)
	data, err := e.encode()
	if err != nil {
		return "", err
	}
	key = fmt.Sprintf(snapshotKeyFormat, d.Era, d.Generation.Number, img.Revision)
	// A revision has one content, so it does not matter who got there first.
	if _, err := b.PutIf(ctx, key, data, bucket.Absent); err != nil && !errors.Is(err, bucket.ErrConflict) {
		return "", fmt.Errorf("write the metadata snapshot %s: %w", key, err)
	}
	return key, nil
}

func readSnapshot(ctx context.Context, b bucket.Bucket, key string) (img *metadata.Image, err error) {
	var e *entry
	data, _, err := b.Get(ctx, key)
	if err == nil {
		e, err = decodeEntry(data)
	}
	if err == nil {
		img, err = e.applyTo(nil)
	}
	if err != nil {
		return nil, fmt.Errorf("read the metadata snapshot %s in %s: %w", key, b, err)
	}
	return img, nil
}

// listSnapshots returns the oldest first.
func listSnapshots(ctx context.Context, b bucket.Bucket) (names []snapshotName, err error) {
	err = b.List(ctx, snapshotPrefix, func(o bucket.Object) error {
		name := snapshotName{key: o.Key, written: o.Modified}
		if _, err := fmt.Sscanf(o.Key+"\n", snapshotKeyFormat+"\n", &name.era, &name.generation, &name.revision); err == nil {
			names = append(names, name)
		}
		return nil
	})
	slices.SortFunc(names, func(a, b snapshotName) int {
		return cmp.Or(cmp.Compare(a.era, b.era), cmp.Compare(a.revision, b.revision))
	})
	return names, err
}
