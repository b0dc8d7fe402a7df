package hot

import (
	"errors"
	"path/filepath"
	"slices"

	"firn/internal/durable"
	"firn/wire/batch"
)

// Sync makes everything written so far durable and returns its end. Appends go on meanwhile.
func (l *Log) Sync() (int64, error) {
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	err := l.repair()
	synced, end := l.synced, l.end
	l.mu.Unlock()
	for offset := synced; err == nil && offset < end; {
		_, offset, err = l.syncSegment(offset)
	}
	if err == nil {
		err = l.syncFolder()
	}
	if err != nil {
		return synced, l.failed("syncing", err)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.synced = max(l.synced, end)
	return l.synced, nil
}

// syncSegment syncs the first segment that ends above offset, and returns it with the end that is now durable.
func (l *Log) syncSegment(offset int64) (*segment, int64, error) {
	l.mu.Lock()
	i := l.search(offset)
	if i == len(l.segments) {
		defer l.mu.Unlock()
		return nil, l.end, nil
	}
	s := l.segments[i]
	end, sizeBytes := s.End, s.SizeBytes
	file, err := s.file.acquire()
	l.mu.Unlock()
	if err != nil {
		return nil, 0, err
	}
	defer s.file.release()
	return s, end, l.noticed(end-1, s.sync(file, sizeBytes))
}

func (s *segment) sync(file File, sizeBytes int64) error {
	s.syncMu.Lock()
	defer s.syncMu.Unlock()
	if s.syncedBytes >= sizeBytes {
		return nil
	}
	if s.syncFailed {
		if err := s.rewrite(file, sizeBytes); err != nil {
			return err
		}
	}
	err := file.SyncData()
	if s.syncFailed = s.syncFailed || err != nil; err == nil {
		s.syncedBytes = sizeBytes
	}
	return err
}

// rewrite writes the unsynced batches again. After a failed sync the kernel takes their pages for clean,
// and a second sync would succeed without storing them.
func (s *segment) rewrite(file File, sizeBytes int64) error {
	c := newCursor(file, s.file.path, s.syncedBytes, sizeBytes)
	defer c.close()
	return c.each(func(b batch.Batch) error {
		_, err := file.WriteAt(b, c.position)
		return err
	})
}

// syncFolder makes the folder's entries durable. The caller holds syncMu.
func (l *Log) syncFolder() error {
	l.mu.Lock()
	isNew, changed, start := l.folderUnsynced, l.entriesChanged, l.start
	l.folderUnsynced, l.entriesChanged = false, false
	l.mu.Unlock()
	var err error
	fs := l.disk.fs
	if isNew {
		err = errors.Join(
			durable.Overwrite(fs, filepath.Join(l.dir, identityName), 0, encodeIdentity(l.id.TopicID), true),
			syncFile(fs, filepath.Join(l.dir, checkpointName)),
			fs.SyncDir(l.disk.dir))
		if start > 0 {
			err = errors.Join(err, syncFile(fs, offsetPath(l.dir, start, stateSuffix)))
		}
	}
	if isNew || changed {
		err = errors.Join(err, fs.SyncDir(l.dir))
	}
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.folderUnsynced, l.entriesChanged = l.folderUnsynced || isNew, true
	}
	return err
}

// Seal syncs each closed segment and writes its indexes and state file, after which it can be evicted.
func (l *Log) Seal() error {
	for {
		l.mu.Lock()
		i := slices.IndexFunc(l.segments, func(s *segment) bool { return !s.sealed })
		if i < 0 || l.segments[i] == l.active {
			l.mu.Unlock()
			return nil
		}
		next := l.segments[i]
		base := next.Base
		l.mu.Unlock()
		s, _, err := l.syncSegment(base)
		if err == nil && s == next {
			err = l.seal(s)
		}
		if err != nil {
			return l.failed("sealing a segment of", err)
		}
	}
}

func (l *Log) seal(s *segment) error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	l.mu.Lock()
	if err := l.repair(); err != nil || s.sealed || !slices.Contains(l.segments, s) {
		l.mu.Unlock()
		return err
	}
	x := *s.index
	s.IndexCRC, s.TimeIndexCRC = checksum(x.offsets), checksum(x.times)
	sealed := state{s.summary, s.aborted, s.history}
	l.mu.Unlock()
	if err := l.writeIndex(sealed.Base, x); err != nil {
		return err
	}
	if err := durable.Replace(l.disk.fs, offsetPath(l.dir, sealed.End, stateSuffix), sealed.encode()); err != nil {
		return err
	}
	l.syncMu.Lock()
	defer l.syncMu.Unlock()
	l.mu.Lock()
	l.entriesChanged = true
	l.mu.Unlock()
	if err := l.syncFolder(); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.sealed, s.history, l.synced = true, nil, max(l.synced, s.End)
	return nil
}

func (l *Log) checkpoint() checkpoint {
	epoch := l.history.epochs.startAt(max(l.committed, l.synced) - 1)
	return checkpoint{TopicID: l.id.TopicID, LocalStart: l.start, Committed: l.committed, Synced: l.synced, Tiers: l.tiers, Epoch: epoch}
}

// writeCheckpoint overwrites one sector in place, which works on a full disk and which a crash does not tear.
func (l *Log) writeCheckpoint(c checkpoint, sync bool) error {
	return durable.Overwrite(l.disk.fs, filepath.Join(l.dir, checkpointName), 0, envelope(checkpointMagic, c), sync)
}

// Checkpoint saves the high watermark and the tiers if they have moved. It does not sync.
func (l *Log) Checkpoint() error {
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	return l.failed("saving the checkpoint of", l.saveCheckpoint(0, false))
}

// saveCheckpoint records a local start of minStart at least. The caller holds filesMu.
func (l *Log) saveCheckpoint(minStart int64, sync bool) error {
	l.mu.Lock()
	err := l.repair()
	c := l.checkpoint()
	c.LocalStart = max(c.LocalStart, minStart)
	needless := !l.hasFolder || c == l.saved
	l.mu.Unlock()
	if err != nil || needless {
		return err
	}
	if err := l.writeCheckpoint(c, sync); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.saved = c
	return nil
}

// Close makes everything durable, the high watermark included, so that the next Open reads no batch.
func (l *Log) Close() error {
	l.Roll()
	_, err := l.Sync()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	if err == nil {
		// On a full disk this fails, and the next start reads the segment instead.
		if err := l.Seal(); err != nil {
			l.disk.logger.Warn("cannot seal a synced segment", "partition", l.id, "error", err)
		}
	}
	l.filesMu.Lock()
	defer l.filesMu.Unlock()
	err = errors.Join(err, l.failed("saving the checkpoint of", l.saveCheckpoint(0, true)))
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.retireFiles()
	return err
}

func (l *Log) retireFiles() {
	for _, s := range l.segments {
		s.file.retire()
	}
	if l.prefix != nil {
		l.prefix.file.retire()
	}
	l.grow(-l.sizeBytes)
}
