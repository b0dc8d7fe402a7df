package hot

import (
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"time"

	"firn/internal/durable"
	"firn/tier/producer"
	"firn/wire/batch"
	"firn/wire/kafkaerr"

	"github.com/twmb/franz-go/pkg/kerr"
)

// Config sizes a log's segments.
type Config struct{ SegmentBytes, IndexIntervalBytes int64 }

// Offsets is a consistent picture of a log.
type Offsets struct {
	LocalStart int64
	End        int64
	Committed  int64 // the high watermark
	Stable     int64 // the last stable offset
	Synced     int64
	Tiers
}

// Log is one partition's folder. It is safe for concurrent use.
type Log struct {
	disk *Disk
	id   ID
	dir  string

	// The mutexes are taken in this order. Only mu is on the path of an append or a read.
	filesMu sync.Mutex // held to delete segments and to write state files and checkpoints
	syncMu  sync.Mutex
	mu      sync.Mutex

	config Config
	closed bool
	content
}

// content is everything that Reset forgets.
type content struct {
	start, end, committed, synced int64
	tiers                         Tiers
	history                       history
	segments                      []*segment // contiguous from start to end
	active                        *segment   // the last of them, or nil between a roll and the next write
	prefix                        *prefix
	sizeBytes                     int64
	saved                         checkpoint
	damage                        error
	damagedEnd                    int64 // of the last segment in which damage was found
	lost                          bool
	// Offsets from fresh on were written since the last call of Age but one, and those from nextFresh since the last.
	fresh, nextFresh int64

	hasFolder      bool
	folderUnsynced bool // its own entry and its first small files
	entriesChanged bool
	repairs        []func() error // what the files still need before they may be written again
}

// Appended is the outcome of an append. A duplicate has the offsets of its original.
type Appended struct {
	Base, End   int64
	Duplicate   bool
	TimestampMs int64
}

// Append checks a batch against its producer's state, stamps it in place and writes it.
func (l *Log) Append(b batch.Batch, origin producer.Origin, leaderEpoch int32, now time.Time) (Appended, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	original, duplicate, err := l.history.producers.Check(b, origin)
	if err != nil || duplicate {
		return Appended{Base: original.Base, End: original.End, Duplicate: duplicate, TimestampMs: original.TimestampMs}, err
	}
	b.Stamp(l.end, leaderEpoch)
	if err := l.write(b, b.LastOffset(), now); err != nil {
		return Appended{}, err
	}
	return Appended{Base: b.BaseOffset(), End: l.end, TimestampMs: b.MaxTimestamp()}, nil
}

// Replicate writes a leader's batches, which must start at the log's end.
func (l *Log) Replicate(batches []byte, now time.Time) error {
	if len(batches) == 0 {
		return nil
	}
	first, end, err := checkRun(batches)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if first.BaseOffset() != l.end || first.LeaderEpoch() < l.history.epochs.Last() {
		return kafkaerr.New(kerr.OffsetOutOfRange, "%s ends at offset %d in leader epoch %d and cannot continue with offset %d in epoch %d",
			l.id, l.end, l.history.epochs.Last(), first.BaseOffset(), first.LeaderEpoch())
	}
	return l.write(batches, end-1, now)
}

// checkRun verifies that batches are intact and follow each other.
func checkRun(batches []byte) (first batch.Batch, end int64, err error) {
	var previous, b batch.Batch
	for len(batches) > 0 {
		if b, batches, err = batch.Next(batches); err != nil {
			return nil, 0, err
		}
		if err := b.CheckCRC(); err != nil {
			return nil, 0, err
		}
		if b.LastOffset() < b.BaseOffset() {
			return nil, 0, kafkaerr.New(kerr.CorruptMessage, "the batch at offset %d ends before it begins", b.BaseOffset())
		}
		if previous == nil {
			first = b
		} else if b.BaseOffset() != end || b.LeaderEpoch() < previous.LeaderEpoch() {
			return nil, 0, kafkaerr.New(kerr.CorruptMessage, "the batch at offset %d does not follow the one that ends at %d", b.BaseOffset(), end)
		}
		previous, end = b, b.LastOffset()+1
	}
	return first, end, nil
}

func (l *Log) write(batches []byte, lastOffset int64, now time.Time) error {
	if err := l.repair(); err != nil {
		return err
	}
	if s := l.active; s != nil && (s.SizeBytes+int64(len(batches)) > l.config.SegmentBytes || lastOffset-s.Base > math.MaxInt32) {
		l.roll()
	}
	if l.active == nil {
		if err := l.openSegment(); err != nil {
			return err
		}
	}
	s := l.active
	if err := l.writeFile(s, batches); err != nil {
		return err
	}
	s.LastWriteMs = now.UnixMilli()
	if s.SizeBytes == 0 {
		s.FirstWriteMs = s.LastWriteMs
	}
	for rest := batches; len(rest) > 0; {
		size := batch.Size(rest)
		l.history.apply(s, rest[:size], l.config.IndexIntervalBytes)
		rest = rest[size:]
	}
	l.end = s.End
	l.grow(int64(len(batches)))
	return nil
}

func (l *Log) writeFile(s *segment, data []byte) error {
	file, err := s.file.acquire()
	if err != nil {
		return err
	}
	defer s.file.release()
	if _, err = file.WriteAt(data, s.SizeBytes); err != nil {
		l.repairs = append(l.repairs, func() error { return trim(s) })
		return errors.Join(err, l.repair())
	}
	return nil
}

// trim cuts off whatever follows a segment's last batch. No span can cover those bytes.
func trim(s *segment) error {
	file, err := s.file.acquire()
	if errors.Is(err, ErrClosed) {
		return nil
	}
	if err != nil {
		return err
	}
	defer s.file.release()
	return file.Truncate(s.SizeBytes)
}

// repair finishes, in order, the file operations that memory already assumes.
func (l *Log) repair() error {
	if l.closed {
		return ErrClosed
	}
	for len(l.repairs) > 0 {
		if err := l.repairs[0](); err != nil {
			return err
		}
		l.repairs = l.repairs[1:]
	}
	return nil
}

func (l *Log) grow(sizeBytes int64) {
	l.sizeBytes += sizeBytes
	l.disk.usedBytes.Add(sizeBytes)
}

func (l *Log) openSegment() error {
	if err := l.makeFolder(); err != nil {
		return err
	}
	s := l.newSegment(l.end)
	if _, err := s.file.acquireWith(os.O_CREATE | os.O_TRUNC); err != nil {
		return err
	}
	s.file.release()
	l.segments, l.active, l.entriesChanged = append(l.segments, s), s, true
	return nil
}

// makeFolder stores an empty log. Nothing in it is synced yet.
func (l *Log) makeFolder() error {
	if l.hasFolder {
		return nil
	}
	fs := l.disk.fs
	if err := fs.Mkdir(l.dir); err != nil {
		return err
	}
	if err := durable.Overwrite(fs, filepath.Join(l.dir, identityName), os.O_TRUNC, encodeIdentity(l.id.TopicID), false); err != nil {
		return err
	}
	if l.start > 0 {
		seed := state{summary: summary{Base: l.start, End: l.start}, history: l.history.encode()}
		if err := durable.Overwrite(fs, offsetPath(l.dir, l.start, stateSuffix), os.O_TRUNC, seed.encode(), false); err != nil {
			return err
		}
	}
	if err := l.writeCheckpoint(l.checkpoint(), false); err != nil {
		return err
	}
	l.saved, l.hasFolder, l.folderUnsynced = l.checkpoint(), true, true
	return nil
}

// Roll closes the active segment, unless it is empty. It touches no file.
func (l *Log) Roll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.roll()
}

func (l *Log) roll() {
	if s := l.active; s != nil && s.SizeBytes > 0 {
		s.close(l.history)
		l.active = nil
	}
}

func (s *segment) close(atEnd history) {
	s.indexTime()
	s.history = atEnd.encode()
}

// Commit raises the high watermark, as far as the log's end at most.
func (l *Log) Commit(highWatermark int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.committed = max(l.committed, min(highWatermark, l.end))
}

// Advance raises each of the tiers that is lower than given, and reports whether any was.
func (l *Log) Advance(to Tiers) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	was := l.tiers
	l.tiers = Tiers{max(was.Start, to.Start), max(was.ManifestEnd, to.ManifestEnd), max(was.PackedEnd, to.PackedEnd), max(was.CompactedEnd, to.CompactedEnd)}
	return l.tiers != was
}

// ForgetPackedPastEnd is for a new leader, whose next records are in no pack whatever it heard as a follower.
func (l *Log) ForgetPackedPastEnd() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tiers.PackedEnd = min(l.tiers.PackedEnd, l.end)
}

// Offsets returns the log's offsets at one moment.
func (l *Log) Offsets() Offsets {
	l.mu.Lock()
	defer l.mu.Unlock()
	o := Offsets{LocalStart: l.start, End: l.end, Committed: l.committed, Synced: l.synced, Tiers: l.tiers}
	o.Start, o.ManifestEnd = min(o.Start, o.End), max(o.ManifestEnd, o.LocalStart)
	o.Committed = max(o.Committed, o.Start)
	o.Stable = max(l.history.producers.FirstUnstable(o.Committed), o.Start)
	return o
}

// Configure applies to what is written from now on.
func (l *Log) Configure(config Config) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.config = config
}

// Epochs returns the leader epochs of every batch the partition has had, on this disk or not.
func (l *Log) Epochs() Epochs {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.history.epochs
}

// Producers runs fn on the producers' state at the log's end, while nothing is appended.
func (l *Log) Producers(fn func(*producer.State)) {
	l.mu.Lock()
	defer l.mu.Unlock()
	fn(l.history.producers)
}

// SizeBytes is the size of the log's batches on the disk.
func (l *Log) SizeBytes() int64 {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.sizeBytes
}

// Segment describes one segment. Its write times are by the agent's clock.
type Segment struct {
	Base, End, SizeBytes      int64
	MaxTimestampMs            int64
	FirstWriteMs, LastWriteMs int64
	Active, Sealed            bool
}

// Segments appends a description of each segment that is not empty, oldest first.
func (l *Log) Segments(to []Segment) []Segment {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if s.SizeBytes > 0 {
			to = append(to, Segment{s.Base, s.End, s.SizeBytes, s.MaxTimestampMs, s.FirstWriteMs, s.LastWriteMs, s == l.active, s.sealed})
		}
	}
	return to
}

// TrimMemory forgets which bytes were verified, and the indexes and positions of segments that nobody has used since the last call.
func (l *Log) TrimMemory() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, s := range l.segments {
		if !s.used {
			s.recent = nil
			if s.sealed {
				s.index = nil
			}
		}
		s.used, s.verified = false, stretch{}
	}
}

func (l *Log) failed(doing string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s %s: %w", doing, l.id, err)
}
