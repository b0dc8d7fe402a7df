package hot

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"firn/internal/durable"
	"firn/wire/batch"
)

// Open recovers a partition's log, or returns an empty one that makes its folder at the first write.
// The folder of an earlier topic with the same name is deleted.
func (d *Disk) Open(id ID, config Config) (*Log, error) {
	dir, err := d.folder(id)
	if err != nil {
		return nil, err
	}
	l := &Log{disk: d, id: id, dir: dir, config: config, content: content{history: newHistory()}}
	if err := l.recover(); err != nil {
		l.retireFiles()
		return nil, fmt.Errorf("opening %s: %w", dir, err)
	}
	return l, nil
}

// Lost reports that recovery found less than this log had synced or seen committed, so that it is not whole.
func (l *Log) Lost() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.lost
}

// A listing is the numbered files of a folder.
type listing struct {
	names  []string
	bases  []int64 // of the .log files, rising
	states []int64
}

func list(dir string) (files listing, err error) {
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		files.names = append(files.names, entry.Name())
		switch offset, suffix := splitName(entry.Name()); suffix {
		case logSuffix:
			files.bases = append(files.bases, offset)
		case stateSuffix:
			files.states = append(files.states, offset)
		}
	}
	return files, err
}

// splitName returns an empty suffix for a file that is not named after an offset.
func splitName(name string) (offset int64, suffix string) {
	digits, suffix, _ := strings.Cut(name, ".")
	offset, err := strconv.ParseInt(digits, 10, 64)
	if err != nil || offset < 0 {
		return 0, ""
	}
	return offset, "." + suffix
}

// guessStart stands in for a checkpoint that cannot be read.
func (files listing) guessStart() int64 {
	if len(files.bases) > 0 {
		return files.bases[0]
	}
	return slices.Max(append(files.states, 0))
}

// unusable tells content that is missing or damaged from a failure to read it, which must never cost data.
func unusable(err error) bool {
	return (errors.Is(err, ErrDamaged) || errors.Is(err, os.ErrNotExist)) && !errors.Is(err, syscall.EIO)
}

func (l *Log) recover() error {
	files, err := list(l.dir)
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	if err != nil {
		return err
	}
	saved, err := readCheckpoint(l.dir)
	if unusable(err) {
		saved = checkpoint{LocalStart: files.guessStart()}
	} else if err != nil {
		return err
	}
	topicID, known := readTopicID(l.dir)
	if known && topicID != l.id.TopicID {
		return l.disk.discard(l.dir)
	}
	if known {
		l.start, l.end = saved.LocalStart, saved.LocalStart
		if saved.Synced >= l.start {
			l.synced = l.start
		}
		if err = l.recoverSegments(files, saved); err == nil {
			return l.finishRecovery(files, saved)
		}
		if !unusable(err) {
			return err
		}
	}
	l.retireFiles()
	l.content = content{history: newHistory(), lost: len(files.bases) > 0 || saved.Committed > 0}
	if err := l.setAside(files.bases); err != nil {
		return err
	}
	return l.disk.discard(l.dir)
}

// recoverSegments takes sealed segments on trust and reads the others up to the first bad batch.
func (l *Log) recoverSegments(files listing, saved checkpoint) error {
	first, _ := slices.BinarySearch(files.bases, l.start)
	bases := append(slices.Clone(files.bases[first:]), math.MaxInt64)
	trusted, err := l.adoptSealed(bases, files.states)
	if err != nil {
		return err
	}
	if l.history, err = l.storedHistory(l.end); err != nil {
		return err
	}
	for i := trusted; i < len(bases)-1 && bases[i] == l.end; i++ {
		s := l.newSegment(bases[i])
		l.adopt(s)
		if err := l.rescan(s, bases[i+1], saved); err != nil {
			return err
		}
		l.end = s.End
		l.grow(s.SizeBytes)
		if s.SizeBytes == 0 {
			l.active = s
		} else {
			s.close(l.history)
		}
	}
	return nil
}

func (l *Log) adopt(s *segment) {
	l.segments, l.end = append(l.segments, s), s.End
	l.grow(s.SizeBytes)
}

func (l *Log) adoptSealed(bases, stateOffsets []int64) (count int, err error) {
	for _, offset := range stateOffsets {
		if offset <= l.end || bases[count] != l.end {
			continue
		}
		sealed, err := readState(l.dir, offset)
		if unusable(err) || (err == nil && sealed.Base != l.end) {
			continue
		}
		info, statErr := os.Stat(offsetPath(l.dir, l.end, logSuffix))
		if err := errors.Join(err, statErr); err != nil {
			return 0, err
		}
		next := bases[count+1]
		if (sealed.End == next && sealed.SizeBytes <= info.Size()) || (sealed.End < next && sealed.SizeBytes == info.Size()) {
			s := l.newSegment(l.end)
			s.summary, s.aborted, s.index, s.sealed, s.syncedBytes = sealed.summary, sealed.aborted, nil, true, sealed.SizeBytes
			l.adopt(s)
			l.synced = s.End
			count++
		}
	}
	return count, nil
}

func (l *Log) rescan(s *segment, nextBase int64, saved checkpoint) error {
	file, err := s.file.acquire()
	if err != nil {
		return err
	}
	defer s.file.release()
	info, err := file.OS().Stat()
	if err != nil {
		return err
	}
	s.FirstWriteMs, s.LastWriteMs = info.ModTime().UnixMilli(), info.ModTime().UnixMilli()
	c := newCursor(file, s.file.path, 0, info.Size())
	defer c.close()
	err = c.each(func(b batch.Batch) error {
		if b.BaseOffset() != s.End || b.LastOffset() >= nextBase || b.LeaderEpoch() < l.history.epochs.Last() || saved.contradicts(b) {
			return errStop
		}
		l.history.apply(s, b, l.config.IndexIntervalBytes)
		return nil
	})
	if errors.Is(err, errStop) || unusable(err) {
		return nil
	}
	return err
}

func (l *Log) finishRecovery(files listing, saved checkpoint) error {
	l.hasFolder, l.saved = true, saved
	l.folderUnsynced, l.entriesChanged = l.synced == 0, l.synced < l.end || l.active != nil
	l.committed = max(l.start, min(saved.Committed, l.end))
	l.tiers, l.fresh, l.nextFresh = saved.Tiers, l.end, l.end
	if l.lost = max(saved.Committed, saved.Synced) > l.end; l.lost {
		l.disk.logger.Warn("the log is shorter than it was", "partition", l.id, "end", l.end, "committed", saved.Committed, "synced", saved.Synced)
	}
	if saved.Synced > l.end {
		cut, _ := slices.BinarySearch(files.bases, l.end)
		if err := l.setAside(files.bases[max(0, cut-1):]); err != nil {
			return err
		}
	}
	if err := l.openPrefix(); err != nil {
		return err
	}
	for _, s := range l.segments {
		if !s.sealed && saved.Synced <= l.end {
			l.repairs = append(l.repairs, func() error { return trim(s) })
		}
	}
	if strays := l.strays(files); len(strays) > 0 {
		l.repairs = append(l.repairs, func() error { return l.removeFiles(strays) }, l.syncEntries)
	}
	if l.lost || saved.TopicID != l.id.TopicID {
		l.saved = l.checkpoint()
		l.repairs = append(l.repairs, func() error { return l.writeCheckpoint(l.saved, true) })
	}
	if err := l.repair(); err != nil {
		l.disk.logger.Warn("cannot tidy a recovered log; it will be tried again before the next write", "partition", l.id, "error", err)
	}
	return nil
}

// strays lists the files that belong to no recovered segment, newest first.
func (l *Log) strays(files listing) (paths []string) {
	bases, states := map[int64]bool{}, map[int64]bool{l.start: true}
	for _, s := range l.segments {
		bases[s.Base] = true
		states[s.End] = states[s.End] || s.sealed
	}
	for _, name := range slices.Backward(files.names) {
		offset, suffix := splitName(name)
		ofSegment := suffix == logSuffix || suffix == indexSuffix || suffix == timeIndexSuffix
		if strings.HasSuffix(name, durable.PartialSuffix) || (suffix == stateSuffix && !states[offset]) || (ofSegment && !bases[offset]) {
			paths = append(paths, filepath.Join(l.dir, name))
		}
	}
	return paths
}

// setAside keeps segments that recovery must drop although they may hold the only copy of acknowledged records.
func (l *Log) setAside(bases []int64) error {
	if len(bases) == 0 {
		return nil
	}
	aside, err := l.disk.asideFolder(l.id)
	if err != nil {
		return err
	}
	for _, base := range bases {
		keep := os.Link
		if l.active != nil && base == l.active.Base {
			// Nothing of this file could be read. The log goes on in a new one.
			keep = l.disk.fs.Rename
			l.active.file.retire()
			l.segments, l.active = l.segments[:len(l.segments)-1], nil
		}
		if err := keep(offsetPath(l.dir, base, logSuffix), offsetPath(aside, base, logSuffix)); err != nil {
			return err
		}
	}
	l.disk.logger.Error("a log is damaged; the segments that were dropped from it are kept for inspection", "partition", l.id, "folder", aside)
	return nil
}
