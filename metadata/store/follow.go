package store

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/nats-io/nats-server/v2/server"
	"golang.org/x/time/rate"

	"firn/internal/idle"
	"firn/metadata"
)

const (
	tailInterval = 500 * time.Millisecond
	retryDelay   = 25 * time.Millisecond
	// quietWait is how long the KV may be out of reach before that is worth a warning.
	quietWait = 5 * time.Second
	// defaultRestartWait is far beyond any election, because a restart sets a slow one back.
	defaultRestartWait = 30 * time.Second
	maxStrain          = slowElectionLimit + quickElectionLimit
	// maxRestartDoublings only keeps the shift from overflowing.
	maxRestartDoublings = 20
)

// follower brings every entry of the KV into the Image, in order. The feed is only a shortcut:
// whatever it drops is fetched from the leader.
type follower struct {
	*Store
	turn      int
	lostSince time.Time
	restarts  int // of its own server, since lostSince
	slowReads int // timeouts in a row
	warnings  rate.Sometimes
	// strain rises while the KV does not answer and falls while it does, so that patience outlasts one answer.
	strain  time.Duration
	notedAt time.Time
	// doubtedSince is when the leader was first seen to lack entries, and deposed that it was asked to step down for it.
	doubtedSince time.Time
	deposed      bool
}

func (s *Store) follow() {
	f := &follower{Store: s, turn: rand.IntN(1 << 16), notedAt: time.Now(), warnings: rate.Sometimes{Interval: waitWarningInterval}}
	defer allowForStrain(0)
	for s.ctx.Err() == nil {
		if err := s.startNeededHosts(); err != nil {
			s.stop(err)
			return
		}
		if err := f.runSession(s.state().Cluster.Generation); err != nil {
			f.turn++
			f.noteFailure(err)
		}
	}
}

// runSession returns nil when the generation has changed.
func (f *follower) runSession(g generation) error {
	c, err := f.connect(f.ctx, g, f.turn, f.timeout())
	if err != nil {
		return err
	}
	defer c.close()
	if err := c.subscribe(); err != nil {
		return err
	}
	f.mu.Lock()
	f.session = c
	f.mu.Unlock()
	for f.ctx.Err() == nil && f.state().Cluster.Generation.ID == g.ID {
		err := f.repair(c, f.readTail(c))
		if err == nil {
			f.noteSuccess()
			err = f.readFeed(c)
		}
		if err != nil && (!c.inProcess || c.conn.IsClosed()) {
			return err
		}
		if err != nil {
			f.noteFailure(err)
		}
	}
	return nil
}

// readFeed returns when it is time to ask the leader.
func (f *follower) readFeed(c *session) error {
	due := time.After(tailInterval)
	for {
		select {
		case msg := <-c.feed:
			e, err := decodeEntry(msg.Data)
			if err != nil || f.apply(c.generation, e) != nil {
				return nil
			}
		case <-c.closed:
			return errors.New("the connection to a voter closed")
		case <-f.catchUp:
			return nil
		case <-due:
			return nil
		case <-f.ctx.Done():
			return nil
		}
	}
}

// timeout is short at first, for a quick failover, and grows with an outage, which may be only a slow link.
func (f *follower) timeout() time.Duration {
	strain := f.strain
	if !f.lostSince.IsZero() {
		strain = max(strain, time.Since(f.lostSince))
	}
	return timeoutAfter(strain)
}

func timeoutAfter(strain time.Duration) time.Duration {
	return min(requestTimeout+strain/4, longTimeout)
}

// patiently gives an operation twice as long after each timeout, so that a slow link or a huge entry still gets through.
func patiently[T any](timeouts *int, operation func(time.Duration) (T, error)) (T, error) {
	result, err := operation(requestTimeout << min(*timeouts, maxPatience))
	if errors.Is(err, context.DeadlineExceeded) {
		*timeouts++
	} else {
		*timeouts = 0
	}
	return result, err
}

func (f *follower) readTail(c *session) error {
	seen := f.markOf(c.generation).Revision
	last, err := c.lastSequence(f.ctx, f.timeout())
	l := f.state()
	if l.Cluster.Generation.ID != c.generation.ID {
		return nil
	}
	if server.IsNatsErr(err, server.JSStreamNotFoundErr) && l.Cluster.Previous == nil && !l.isSeeded() && c.inProcess {
		err = c.createStream(f.ctx, longTimeout)
	}
	switch {
	case server.IsNatsErr(err, server.JSStreamNotFoundErr) && l.isSeeded() && len(c.generation.Voters) == 1:
		return errEntriesLost
	case err != nil:
		return err
	case last == 0 && !l.isSeeded():
		return f.seed(c, l.Cluster)
	case last == 0 || c.generation.SeedRevision+last < seen:
		return errEntriesLost
	}
	if err := f.readThrough(c, last, f.Image, func(e *entry) error { return f.apply(c.generation, e) }); err != nil {
		return err
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if !f.current && f.local.isSeeded() {
		f.current = true
		f.notifyLocked()
	}
	return nil
}

// readThrough passes apply the entries that take an Image up to the given sequence.
func (f *follower) readThrough(c *session, last uint64, image func() *metadata.Image, apply func(*entry) error) error {
	seed := c.generation.SeedRevision
	for next := uint64(1); ; next++ {
		if img := image(); img != nil && img.Revision > seed {
			next = max(next, img.Revision-seed+1)
		}
		if next > last {
			return nil
		}
		e, err := patiently(&f.slowReads, func(timeout time.Duration) (*entry, error) { return c.entryFrom(f.ctx, timeout, next) })
		if (err == nil && e.Revision < seed+next) || server.IsNatsErr(err, server.JSNoMessageFoundErr) {
			err = errEntriesLost
		}
		if err == nil {
			err = apply(e)
		}
		if err != nil {
			return err
		}
	}
}

// seed writes the first entry of an empty generation. Every agent may try: all would write the same, and one succeeds.
func (f *follower) seed(c *session, d descriptor) error {
	e := &entry{Revision: d.Generation.SeedRevision + 1}
	base, err := metadata.Empty(), error(nil)
	switch {
	case d.Previous != nil:
		base, err = f.imageAtFence(d)
	case d.Snapshot != "":
		base, err = f.resumedImage(d)
	default:
		e.records = metadata.Founded(d.ClusterID, d.Era)
	}
	if err != nil {
		return err
	}
	e.setBase(base)
	data, err := e.encode()
	if err != nil {
		return err
	}
	if err := c.put(f.ctx, f.timeout(), e, data); err != nil {
		return err
	}
	idle.Wake(f.catchUp)
	return f.apply(c.generation, e)
}

// resumedImage is the first of a life. As the whole seed it saves every agent from decoding each partition twice.
func (f *follower) resumedImage(d descriptor) (_ *metadata.Image, err error) {
	parked := f.resumedFrom
	if f.resumedFrom = nil; parked == nil || parked.Revision != d.Generation.SeedRevision {
		if parked, err = readSnapshot(f.ctx, f.bucket, d.Snapshot); err != nil {
			return nil, err
		}
	}
	return parked.Apply(parked.Resumed(), parked.Revision)
}

func (f *follower) imageAtFence(d descriptor) (*metadata.Image, error) {
	img, fence := f.Image(), d.Generation.SeedRevision
	if img != nil && img.Revision == fence {
		return img, nil
	}
	f.turn++
	c, err := f.connect(f.ctx, *d.Previous, f.turn, f.timeout())
	if err != nil {
		return nil, err
	}
	defer c.close()
	err = f.readThrough(c, fence-d.Previous.SeedRevision, func() *metadata.Image { return img }, func(e *entry) (err error) {
		img, err = e.applyTo(img)
		return err
	})
	if err == nil && img.Revision != fence {
		err = fmt.Errorf("generation %d ends at revision %d, not at its fence %d", d.Previous.Number, img.Revision, fence)
	}
	return img, err
}

// apply takes a committed entry. It ignores one that is not news.
func (s *Store) apply(g generation, e *entry) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	before := s.Image()
	if g.ID != s.local.Cluster.Generation.ID || (before != nil && e.Revision <= before.Revision) {
		return nil
	}
	after := s.pending.settle(e)
	if after == nil {
		if after, err = e.applyTo(before); err != nil {
			return err
		}
	}
	if len(e.records) > 0 || before == nil || before.Revision+1 != e.Revision {
		s.contentRevision = e.Revision
	}
	s.raiseMarkLocked(g, e)
	s.log.add(e)
	s.image.Store(after)
	s.metrics.revision.Set(float64(e.Revision))
	if !s.local.isSeeded() {
		s.local.Seeded = g.ID
		s.saveLocked()
	}
	switch {
	case e.Next != nil:
		s.adoptLocked(s.local.Cluster.fencedBy(*e.Next))
	case e.Park:
		s.fenced = true
		idle.Wake(s.pollBucket)
	}
	s.notifyLocked()
	return nil
}

// noteStrain accounts for the time since it was last called.
func (f *follower) noteStrain(wasLost bool) {
	elapsed, before := time.Since(f.notedAt), f.strain
	if !wasLost {
		elapsed = -elapsed
	}
	f.strain, f.notedAt = min(max(f.strain+elapsed, 0), maxStrain), time.Now()
	if before+f.strain > 0 {
		allowForStrain(f.strain)
	}
}

func (f *follower) noteSuccess() {
	f.lastLeader.Store(new(time.Now()))
	f.metrics.waiting.Set(0)
	f.noteStrain(!f.lostSince.IsZero())
	if !f.lostSince.IsZero() && time.Since(f.lostSince) > quietWait {
		f.logger.Info("the metadata voters answer again")
	}
	f.lostSince, f.restarts = time.Time{}, 0
}

func (f *follower) noteFailure(err error) {
	if errors.Is(err, errUnreadable) {
		f.stop(err)
	}
	f.noteStrain(!f.lostSince.IsZero())
	if f.lostSince.IsZero() {
		f.lostSince = time.Now()
	}
	idle.Wake(f.askPeers)
	idle.Wake(f.pollBucket)
	lost := time.Since(f.lostSince)
	if lost > quietWait && f.ctx.Err() == nil && !f.Parked() {
		f.metrics.waiting.Set(1)
		f.warnings.Do(func() { f.warnOfWait(err) })
	}
	// A last resort against whatever else may wedge NATS. Such a restart is as safe as any other.
	if lost > f.restartWait<<min(f.restarts, maxRestartDoublings) {
		f.restarts++
		f.dropClusteredHost()
	}
	idle.Sleep(f.ctx, min(retryDelay+lost/50, tailInterval/2))
}

func (f *follower) warnOfWait(err error) {
	if f.VotersAnswer() {
		f.logger.Warn("the metadata voters are up, but do not agree in time: look for a starved CPU, a slow disk or a slow link, and read their logs",
			"voters", addressesOf(f.Voters()), "error", err)
		return
	}
	f.logger.Warn("waiting for a majority of the metadata voters: start them on their own disks, or if those are lost for good, accept the loss with the command",
		"voters", addressesOf(f.Voters()), "command", recoverCommand(f.bucket), "error", err)
}
