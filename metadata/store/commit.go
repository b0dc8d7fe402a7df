package store

import (
	"context"
	"errors"
	"fmt"
	"time"

	"firn/internal/idle"
	"firn/metadata"
)

const (
	minEntriesPerCheckpoint = 256
	partitionsPerEntry      = 50 // a larger Image is checkpointed less often
	minBytesPerCheckpoint   = 4 << 20
)

var errOutcomeUnknown = errors.New("the metadata moved on before this agent saw whether its write was taken")

// logSize measures the KV since its last checkpoint, which a joining agent must read.
type logSize struct{ entries, entryBytes, checkpointBytes int }

func (l *logSize) add(e *entry) {
	if e.Checkpoint {
		*l = logSize{checkpointBytes: e.sizeBytes}
		return
	}
	l.entries++
	l.entryBytes += e.sizeBytes
}

func (l *logSize) wantsCheckpoint(partitions int) bool {
	return l.entries >= max(minEntriesPerCheckpoint, partitions/partitionsPerEntry) ||
		l.entryBytes >= max(minBytesPerCheckpoint, 2*l.checkpointBytes)
}

// write is the one entry that this agent has in flight.
type write struct {
	entry     *entry
	after     *metadata.Image
	won, lost bool
}

// settle notes which entry took the write's revision, and returns the write's Image if it was its own.
func (w *write) settle(e *entry) *metadata.Image {
	if w == nil || e.Revision != w.entry.Revision {
		return nil
	}
	w.won = e.Writer == w.entry.Writer
	if w.lost = !w.won; w.lost {
		return nil
	}
	return w.after
}

// Commit writes records atomically, only if basis is still the latest Image, and returns the Image that they make.
// It keeps trying until ctx ends. After any error but ErrStale the records may have been written, or may yet be.
// With no records it proves that basis is the latest, and causes no snapshot.
func (s *Store) Commit(ctx context.Context, basis *metadata.Image, records []metadata.Record) (*metadata.Image, error) {
	e := &entry{records: records}
	s.mu.Lock()
	checkpoint := s.log.wantsCheckpoint(basis.PartitionCount())
	s.mu.Unlock()
	if checkpoint {
		e.setBase(basis)
	}
	began := time.Now()
	after, err := s.append(ctx, basis, e)
	if err == nil {
		s.metrics.commitSeconds.Observe(time.Since(began).Seconds())
	}
	return after, err
}

func (s *Store) append(ctx context.Context, basis *metadata.Image, e *entry) (*metadata.Image, error) {
	e.Revision, e.Writer = basis.Revision+1, newID()
	// Records that no Image can take would stop every agent, so they must never reach the KV.
	after, err := basis.Apply(e.records, e.Revision)
	if err != nil {
		return nil, err
	}
	data, err := e.encode()
	if err != nil && e.Checkpoint {
		e.Checkpoint, e.base = false, nil // too large with the Image, but perhaps the decision that shrinks it
		data, err = e.encode()
	}
	if err != nil {
		return nil, err
	}
	e.sizeBytes = len(data)

	select {
	case s.writing <- struct{}{}:
		defer func() { <-s.writing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	w := &write{entry: e, after: after}
	if !s.setPending(w) {
		return nil, ErrStale
	}
	defer s.setPending(nil)
	if err := s.deliver(ctx, w, data); err != nil {
		return nil, err
	}
	return after, nil
}

func (s *Store) setPending(w *write) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if w != nil && s.Image().Revision >= w.entry.Revision {
		return false
	}
	s.pending = w
	return true
}

// deliver repeats a write until the Image shows what took its revision. A refusal settles nothing,
// since an earlier attempt may be what it collided with.
func (s *Store) deliver(ctx context.Context, w *write, data []byte) error {
	var failure error
	for sent, began := false, time.Now(); ; {
		changed := s.Changed()
		c, done, err := s.progress(w, sent)
		if done {
			return err
		}
		if ctx.Err() != nil {
			return fmt.Errorf("the metadata voters did not take a write: %w", errors.Join(ctx.Err(), failure))
		}
		if c != nil {
			sent = true
			// Every repeat is more work for voters that may be only slow.
			if failure = c.put(ctx, timeoutAfter(time.Since(began)), w.entry, data); failure == nil {
				return s.acknowledged(ctx, c.generation, w.entry)
			}
			idle.Wake(s.catchUp)
		}
		idle.SleepOrWake(ctx, retryDelay, changed)
	}
}

func (s *Store) acknowledged(ctx context.Context, g generation, e *entry) error {
	if err := s.apply(g, e); err != nil {
		return err
	}
	return s.await(ctx, func() bool { return s.Image().Revision >= e.Revision })
}

// progress returns the write's outcome or, while it has none, a session that may take it, if there is one.
func (s *Store) progress(w *write, sent bool) (c *session, done bool, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	g := s.local.Cluster.Generation
	switch passed := s.Image().Revision >= w.entry.Revision; {
	case w.won:
		return nil, true, nil
	case w.lost, passed && !sent:
		return nil, true, ErrStale
	case passed:
		return nil, true, errOutcomeUnknown
	case s.ctx.Err() != nil:
		return nil, true, s.Err()
	case s.fenced || s.parked:
		return nil, true, ErrNewLife
	case s.session == nil || s.session.generation.ID != g.ID || w.entry.Revision <= g.SeedRevision+1:
		return nil, false, nil // the generation's first entry is its seed
	}
	return s.session, false, nil
}

// Park ends this life of the cluster at basis: a fence, a snapshot at the fence, and cluster.json marked parked.
// Once the fence is written, every agent that sees it works to finish the rest.
func (s *Store) Park(ctx context.Context, basis *metadata.Image) error {
	if _, err := s.append(ctx, basis, &entry{Park: true}); err != nil && !errors.Is(err, ErrNewLife) {
		return err
	}
	return s.await(ctx, func() bool { return s.parked })
}
