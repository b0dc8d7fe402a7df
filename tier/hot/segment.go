package hot

import (
	"errors"
	"fmt"
	"os"
	"sort"
	"sync"

	"firn/internal/durable"
	"firn/tier/producer"
	"firn/wire/batch"
)

// maxRecent is how many batch boundaries a segment remembers, so that readers near its end need no system call.
const maxRecent = 512

// A boundary is a place between two batches.
type boundary struct{ offset, position int64 }

func (at boundary) after(b batch.Batch) boundary {
	return boundary{b.LastOffset() + 1, at.position + int64(len(b))}
}

// A segment is one .log file. It is active, then closed, and sealed once it is durable and has a state file.
// The log's mutex guards its fields.
type segment struct {
	summary
	file    *handle
	aborted []producer.Aborted // transactions whose abort marker is here
	history []byte             // at End, from closing until sealing
	sealed  bool
	damaged bool

	index          *index // nil while a sealed segment's is not in memory
	unindexedBytes int64
	recent         []boundary // the starts of the last batches
	used           bool       // since memory was last trimmed
	verified       stretch    // likewise

	syncMu      sync.Mutex // a failed sync is reported to one caller only, so they take turns
	syncedBytes int64
	syncFailed  bool
}

func (l *Log) newSegment(base int64) *segment {
	return &segment{
		summary: summary{Base: base, End: base, MaxTimestampMs: noTimestamp},
		file:    l.disk.pool.handle(offsetPath(l.dir, base, logSuffix)),
		index:   &index{},
	}
}

// open acquires the file for reading.
func (s *segment) open() (File, error) {
	file, err := s.file.acquire()
	return file, missingIsDamage(err)
}

func missingIsDamage(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	return err
}

// add accounts for a batch that was written at the end of the file.
func (s *segment) add(b batch.Batch, indexIntervalBytes int64) {
	if b.MaxTimestamp() > s.MaxTimestampMs {
		s.MaxTimestampMs, s.MaxTimeOffset = b.MaxTimestamp(), b.LastOffset()
	}
	if s.unindexedBytes > indexIntervalBytes {
		s.index.addOffset(b.LastOffset()-s.Base, s.SizeBytes)
		s.indexTime()
		s.unindexedBytes = 0
	}
	if len(s.recent) == maxRecent {
		s.recent = append(s.recent[:0], s.recent[maxRecent/2:]...)
	}
	s.recent = append(s.recent, boundary{s.End, s.SizeBytes})
	s.unindexedBytes += int64(len(b))
	s.SizeBytes += int64(len(b))
	s.End = b.LastOffset() + 1
	s.used = true
}

func (s *segment) indexTime() { s.index.addTime(s.MaxTimestampMs, s.MaxTimeOffset-s.Base) }

// recentSpan finds the batches that answer q from memory alone.
func (s *segment) recentSpan(q Query) (from, to boundary, ok bool) {
	if len(s.recent) == 0 || q.Offset < s.recent[0].offset {
		return from, to, false
	}
	at := func(i int) boundary {
		if i == len(s.recent) {
			return boundary{s.End, s.SizeBytes}
		}
		return s.recent[i]
	}
	first := sort.Search(len(s.recent), func(i int) bool { return s.recent[i].offset > q.Offset }) - 1
	from = at(first)
	count := sort.Search(len(s.recent)-first, func(i int) bool { return !q.admits(from, at(first+i+1), i == 0) })
	return from, at(first + count), true
}

// loadIndex reads a sealed segment's index files. It returns nil unless they are what sealing wrote.
func loadIndex(dir string, s summary) *index {
	offsets, _ := os.ReadFile(offsetPath(dir, s.Base, indexSuffix))
	times, _ := os.ReadFile(offsetPath(dir, s.Base, timeIndexSuffix))
	if checksum(offsets) != s.IndexCRC || checksum(times) != s.TimeIndexCRC {
		return nil
	}
	return &index{offsets, times}
}

func (l *Log) writeIndex(base int64, x index) error {
	if err := durable.Overwrite(l.disk.fs, offsetPath(l.dir, base, indexSuffix), os.O_TRUNC, x.offsets, false); err != nil {
		return err
	}
	return durable.Overwrite(l.disk.fs, offsetPath(l.dir, base, timeIndexSuffix), os.O_TRUNC, x.times, false)
}

// paths lists a segment's own files. Its state file is also the next segment's starting point.
func (l *Log) paths(base int64) []string {
	return []string{offsetPath(l.dir, base, logSuffix), offsetPath(l.dir, base, indexSuffix), offsetPath(l.dir, base, timeIndexSuffix)}
}
