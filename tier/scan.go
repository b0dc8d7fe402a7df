package tier

import (
	"errors"
	"time"

	"firn/internal/idle"
	"firn/tier/hot"
	"firn/tier/producer"
)

const (
	scanInterval = time.Second
	// minScanGap bounds how often writers on a pressed disk can bring the scan forward.
	minScanGap = 50 * time.Millisecond
	// agePeriod is a little under scanInterval, so that every regular scan counts.
	agePeriod        = 900 * time.Millisecond
	checkpointPeriod = 5 * time.Second
	idlePeriod       = 10 * time.Second
	expiryPeriod     = time.Minute
)

// scanned is what the scan remembers of a log.
type scanned struct {
	checkpointed Offsets
	tiers        Tiers // when upkeep was last considered
	syncedMs     int64 // when all was last seen synced, or a sync was asked for
	damaged      bool
}

// A period says when a chore that is rarer than the scan comes round.
type period struct{ last time.Time }

func (p *period) elapsed(now time.Time, length time.Duration) bool {
	if since := now.Sub(p.last); since >= 0 && since < length {
		return false
	}
	p.last = now
	return true
}

// A scanner makes the passes over all logs. It decides from memory and leaves all I/O to the lanes.
type scanner struct {
	store                             *Store
	ages, checkpoints, idles, expires period
	segments                          []hot.Segment
}

// A pass is one look at every log.
type pass struct {
	now                           time.Time
	age, checkpoint, idle, expire bool

	backlogBytes, oldestUnsavedMs int64
	damaged                       int
}

func (s *Store) wakeScan() { idle.Wake(s.wake) }

func (s *Store) scanForever() {
	sc := scanner{store: s}
	ticker := time.NewTicker(scanInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		case <-s.wake:
		}
		began := time.Now()
		sc.scan()
		idle.Sleep(s.ctx, max(minScanGap, min(10*time.Since(began), scanInterval)))
	}
}

func (sc *scanner) scan() {
	s := sc.store
	now := s.now()
	p := pass{
		now: now, oldestUnsavedMs: now.UnixMilli(), age: sc.ages.elapsed(now, agePeriod),
		checkpoint: sc.checkpoints.elapsed(now, checkpointPeriod), idle: sc.idles.elapsed(now, idlePeriod), expire: sc.expires.elapsed(now, expiryPeriod),
	}
	s.budget.alerted.Store(false)
	if err := s.measure(); err != nil {
		s.complain.Do(func() { s.logger.Error("cannot measure the volume", "error", err) })
	}
	logs := s.logs()
	for _, l := range logs {
		sc.examine(l, &p)
	}
	if s.pressed() {
		s.relieve(logs)
	}
	if p.idle {
		s.disk.CloseIdleFiles()
		s.keepBallast()
	}
	s.metrics.uploadBacklogBytes.Set(float64(p.backlogBytes))
	s.unsavedAgeMs.Store(now.UnixMilli() - p.oldestUnsavedMs)
	s.metrics.unsavedAgeSeconds.Set(s.UnsavedAge().Seconds())
	s.metrics.damagedLogs.Set(float64(p.damaged))
}

// UnsavedAge is, as of the last scan, the age of the oldest committed byte of a led log that the bucket lacks.
func (s *Store) UnsavedAge() time.Duration {
	return time.Duration(s.unsavedAgeMs.Load()) * time.Millisecond
}

func (sc *scanner) examine(l *Log, p *pass) {
	s, config, nowMs := sc.store, l.config.Load(), p.now.UnixMilli()
	sc.segments = l.hot.Segments(sc.segments[:0])
	segments, o := sc.segments, l.Offsets()
	if n := len(segments); n > 0 && segments[n-1].Active && (config.dueToRoll(l.id, segments[n-1], nowMs) || segments[n-1].End <= o.ManifestEnd) {
		l.hot.Roll()
		segments[n-1].Active = false
	}
	if l.untidy(o, segments, nowMs) || (p.checkpoint && o != l.scanned.checkpointed && (len(segments) > 0 || o.LocalStart > 0)) {
		l.scanned.checkpointed = o
		s.tidying.add(l)
	}
	if o.Synced >= o.End {
		l.scanned.syncedMs = nowMs
	} else if nowMs-l.scanned.syncedMs >= config.FlushMs {
		l.scanned.syncedMs = nowMs
		l.syncWanted.Store(true)
		s.tidying.add(l)
	}
	if config.Pinned && l.mirrorIsStale(o) {
		s.mirroring.add(l)
	}
	if t := l.term.Load(); t != nil {
		l.examineLed(t, o, segments, p)
	}
	if p.age {
		l.hot.Age()
	}
	if p.idle {
		l.hot.TrimMemory()
	}
	if p.expire {
		l.hot.Producers(func(state *producer.State) { state.Expire(nowMs, config.ProducerExpiryMs) })
	}
	l.reportDamage(p)
}

func (l *Log) examineLed(t *term, o Offsets, segments []hot.Segment, p *pass) {
	savedEnd := max(o.ManifestEnd, o.PackedEnd)
	for _, s := range segments {
		if savedEnd < o.Committed && s.Base <= savedEnd && savedEnd < s.End {
			p.oldestUnsavedMs = min(p.oldestUnsavedMs, t.writtenMs(s, savedEnd, p.now))
		}
	}
	waiting := l.uploadable(o, segments)
	for _, s := range waiting {
		p.backlogBytes += s.SizeBytes
	}
	if len(waiting) > 0 {
		l.store.uploading.add(l)
	}
	if !t.upkeepSeen.Swap(true) || p.checkpoint || o.Tiers != l.scanned.tiers {
		l.scanned.tiers = o.Tiers
		l.scheduleUpkeep(t, o, segments)
	}
}

// writtenMs estimates when the first unsaved offset, which lies in s, was written.
func (t *term) writtenMs(s hot.Segment, offset int64, now time.Time) int64 {
	if offset == s.Base {
		return s.FirstWriteMs
	}
	if offset != t.unsavedOffset {
		t.unsavedOffset, t.unsavedSinceMs = offset, now.UnixMilli()
	}
	return min(t.unsavedSinceMs, s.LastWriteMs)
}

func (l *Log) reportDamage(p *pass) {
	if l.unsavedDamage() != nil {
		l.store.mendingDisk.add(l)
	} else {
		l.mendFailed.Store(false)
	}
	err := l.Damage()
	if err != nil {
		p.damaged++
	}
	if err != nil && !l.scanned.damaged {
		l.store.logger.Error("a log is damaged and no good copy is at hand; if no absent replica has the records, give them up with kafka-delete-records at this offset",
			"partition", l.id, "offset", l.hot.DamagedEnd(), "error", err)
		l.store.options.Authority.TiersChanged(l.id)
	}
	l.scanned.damaged = err != nil
}

// evictableEnd is the offset below which the disk's copy is not needed.
func (l *Log) evictableEnd(o Offsets) int64 {
	if l.config.Load().Pinned {
		return min(o.ManifestEnd, max(o.Start, l.hot.Prefix().End))
	}
	return o.ManifestEnd
}

// evictionEnd is the offset below which segments should go now.
func (l *Log) evictionEnd(o Offsets, segments []hot.Segment, nowMs int64) int64 {
	config := l.config.Load()
	if config.Pinned {
		return l.evictableEnd(o)
	}
	wantedEnd := max(o.Start, o.CompactedEnd, l.unwantedEnd.Load(), l.hot.DamagedEnd(), config.localRetentionEnd(segments, nowMs))
	return min(wantedEnd, l.evictableEnd(o))
}

func (l *Log) untidy(o Offsets, segments []hot.Segment, nowMs int64) bool {
	for _, s := range segments {
		if !s.Active && !s.Sealed {
			return true
		}
	}
	return len(segments) > 0 && !segments[0].Active && segments[0].End <= l.evictionEnd(o, segments, nowMs)
}

// tidy seals, evicts and checkpoints. It never waits for the bucket.
func (l *Log) tidy() error {
	var err error
	if l.syncWanted.Swap(false) {
		_, err = l.hot.Sync()
	}
	// Evicting first makes room for what sealing writes.
	err = errors.Join(err, l.evict(), l.hot.Seal(), l.evict(), l.hot.Checkpoint())
	l.store.noteFullDisk(err)
	return err
}

func (l *Log) evict() error {
	if !l.replays.TryLock() {
		return nil
	}
	defer l.replays.Unlock()
	return l.hot.Evict(l.evictionEnd(l.Offsets(), l.hot.Segments(nil), l.store.now().UnixMilli()))
}
