package hot

import (
	"errors"
	"fmt"
	"slices"

	"firn/internal/durable"
)

// Evict deletes the sealed segments that end at or below offset.
func (l *Log) Evict(offset int64) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	count := 0
	for count < len(l.segments) && l.segments[count].sealed && l.segments[count].End <= offset {
		count++
	}
	gone := l.segments[:count:count]
	l.mu.Unlock()
	if count == 0 {
		return nil
	}
	// With the new start durable, recovery finishes the deletions whichever of them a crash has undone.
	start := gone[count-1].End
	if err := l.saveCheckpoint(start, true); err != nil {
		return l.failed("evicting from", err)
	}
	l.mu.Lock()
	l.start, l.committed, l.segments = start, max(l.committed, start), slices.Clone(l.segments[count:])
	for _, s := range gone {
		l.grow(-s.SizeBytes)
	}
	l.mu.Unlock()
	var err error
	for _, s := range gone {
		s.file.retire()
		err = errors.Join(err, l.removeFiles(append(l.paths(s.Base), offsetPath(l.dir, s.Base, stateSuffix))))
	}
	return l.failed("evicting from", err)
}

func (l *Log) removeFiles(paths []string) error {
	for _, path := range paths {
		if err := l.disk.fs.Remove(path); err != nil {
			return err
		}
	}
	return nil
}

// Truncate drops the batch that holds offset and all after it. Below the local start it leaves an empty log at 0.
// It must not run beside a write.
//
// No file is shortened: the kernel may still be sending its pages. The cut segment keeps its dead bytes,
// and a new segment at the cut tells recovery where they begin. Making that segment is the atomic step.
func (l *Log) Truncate(offset int64) error {
	if offset < l.Offsets().LocalStart {
		return l.Reset(0, nil)
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	if offset >= l.Offsets().End {
		return nil
	}
	kept, atCut, err := l.replay(offset)
	if err != nil {
		return l.failed("truncating", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err := l.repair(); err != nil {
		return fmt.Errorf("truncating %s: %w", l.id, err)
	}
	doomed := l.cut(kept, atCut)
	lowered := l.checkpoint()
	l.saved = lowered
	mark := offsetPath(l.dir, l.end, logSuffix)
	doomed = slices.DeleteFunc(doomed, func(path string) bool { return path == mark })
	l.repairs = append(l.repairs,
		func() error { return l.writeCheckpoint(lowered, true) },
		func() error { return durable.Replace(l.disk.fs, mark, nil) },
		l.syncEntries,
		func() error { return l.removeFiles(doomed) },
		l.syncEntries,
		l.openSegment)
	if err := l.repair(); err != nil {
		return fmt.Errorf("truncating %s: %w", l.id, err)
	}
	return nil
}

func (l *Log) syncEntries() error { return l.disk.fs.SyncDir(l.dir) }

// cut ends the log, in memory, with the kept part of one segment. It returns the files to delete, newest first.
func (l *Log) cut(kept *segment, atCut history) (doomed []string) {
	i := l.search(kept.Base)
	for _, s := range slices.Backward(l.segments[i:]) {
		l.grow(-s.SizeBytes)
		if s.SizeBytes > 0 {
			doomed = append(doomed, offsetPath(l.dir, s.End, stateSuffix))
		}
		if s.Base == kept.Base && kept.SizeBytes > 0 {
			kept.file = s.file
			kept.FirstWriteMs, kept.LastWriteMs = s.FirstWriteMs, s.LastWriteMs
			s.syncMu.Lock()
			kept.syncedBytes, kept.syncFailed = min(s.syncedBytes, kept.SizeBytes), s.syncFailed
			s.syncMu.Unlock()
			continue
		}
		s.file.retire()
		doomed = append(doomed, l.paths(s.Base)...)
	}
	l.segments, l.active = slices.Clone(l.segments[:i]), nil
	if kept.SizeBytes > 0 {
		kept.close(atCut)
		l.segments = append(l.segments, kept)
		l.grow(kept.SizeBytes)
	}
	end := kept.End
	l.history, l.end, l.committed, l.synced = atCut, end, min(l.committed, end), min(l.synced, end)
	l.fresh, l.nextFresh = min(l.fresh, end), min(l.nextFresh, end)
	l.tiers = Tiers{min(l.tiers.Start, end), min(l.tiers.ManifestEnd, end), min(l.tiers.PackedEnd, end), min(l.tiers.CompactedEnd, end)}
	return doomed
}

// Reset drops everything and continues from offset with a history that HistoryAt gave.
func (l *Log) Reset(offset int64, encodedHistory []byte) error {
	seeded, err := decodeHistory(encodedHistory)
	if err != nil {
		return fmt.Errorf("resetting %s: %w", l.id, err)
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.closed {
		return ErrClosed
	}
	hadFolder := l.hasFolder || len(l.repairs) > 0
	l.retireFiles()
	l.content = content{start: offset, end: offset, committed: offset, history: seeded}
	if hadFolder {
		l.repairs = append(l.repairs, func() error { return l.disk.discard(l.dir) }, func() error { return l.disk.fs.SyncDir(l.disk.dir) })
	}
	if offset > 0 {
		l.repairs = append(l.repairs, l.makeFolder)
	}
	if err := l.repair(); err != nil {
		return fmt.Errorf("resetting %s: %w", l.id, err)
	}
	return nil
}

// Abandon closes the log and syncs nothing.
func (l *Log) Abandon() {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.retireFiles()
}

// Remove closes the log and deletes its folder.
func (l *Log) Remove() error {
	l.Abandon()
	l.mu.Lock()
	owned := l.hasFolder
	l.hasFolder = false
	l.mu.Unlock()
	if owned {
		return l.disk.discard(l.dir)
	}
	return l.disk.Remove(l.id)
}
