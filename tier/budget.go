package tier

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"sync/atomic"
	"syscall"

	"github.com/dustin/go-humanize"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/hot"
	"firn/wire/kafkaerr"
)

const (
	defaultBudgetPercent = 80
	// Eviction starts at pressedPercent of the limit and stops at relievedPercent, which leaves writers room meanwhile.
	pressedPercent  = 75
	relievedPercent = 65
	// The reserve is real free space that only the metadata, pinned logs and markers may use.
	reservePercent  = 10
	maxReserveBytes = 256 << 20
	// Of the reserve, so many eighths must be left after a write to a pinned log by its leader, by a follower, and by a
	// download of its compacted copy, which is what frees the space again. The last is for the metadata and markers.
	leaderEighths, followerEighths, mirrorEighths = 3, 2, 1
	// The ballast is a file to delete when something else has filled the volume, since evicting needs a small write first.
	// A second is kept for the next start, which writes before any log is open.
	ballastName      = ".ballast"
	startBallastName = ".ballast-for-start"
	ballastBytes     = 1 << 20
	// A pinned log is hurried once its uncompacted tail takes this share of the limit, so all 100 can keep a tenth.
	pinnedTailShare    = 1000
	minPinnedTailBytes = 16 << 10
)

// Usage is the state of the disk.
type Usage struct {
	UsedBytes, BudgetBytes int64
	// LimitBytes is the budget, or less when the volume is short of space. Producers are refused there.
	LimitBytes            int64
	TotalBytes, FreeBytes int64
}

// Volume reports the size and free space of the file system that holds a folder.
type Volume func(dir string) (totalBytes, freeBytes int64, err error)

func statVolume(dir string) (totalBytes, freeBytes int64, err error) {
	var stat syscall.Statfs_t
	err = syscall.Statfs(dir, &stat)
	return int64(stat.Blocks * uint64(stat.Bsize)), int64(stat.Bavail * uint64(stat.Bsize)), err
}

type budget struct {
	sample atomic.Pointer[Usage]
	// alerted is set by the first write that finds the disk pressed, and cleared when the scan has answered.
	alerted atomic.Bool
}

func reserveBytes(u *Usage) int64 { return min(u.TotalBytes/100*reservePercent, maxReserveBytes) }

// Usage returns the disk's use now, beside the limits that the last scan worked out.
func (s *Store) Usage() Usage {
	u := *s.budget.sample.Load()
	u.UsedBytes = s.disk.UsedBytes()
	return u
}

func (s *Store) measure() error {
	totalBytes, freeBytes, err := s.options.Volume(s.options.Dir)
	if err != nil {
		return err
	}
	u := &Usage{UsedBytes: s.disk.UsedBytes(), TotalBytes: totalBytes, FreeBytes: freeBytes}
	u.BudgetBytes = cmp.Or(s.options.DiskBudgetBytes, totalBytes/100*defaultBudgetPercent)
	u.LimitBytes = max(0, min(u.BudgetBytes, u.UsedBytes+freeBytes-reserveBytes(u)))
	s.budget.sample.Store(u)
	return nil
}

func (s *Store) pressed() bool {
	return s.disk.UsedBytes() > s.budget.sample.Load().LimitBytes/100*pressedPercent
}

// admit refuses a write that does not fit. Followers get some slack, so that leaders refuse first and ISRs stay whole.
func (s *Store) admit(sizeBytes int, follower bool) error {
	u := s.budget.sample.Load()
	afterBytes, limitBytes := s.disk.UsedBytes()+int64(sizeBytes), u.LimitBytes
	if afterBytes <= limitBytes/100*pressedPercent {
		return nil
	}
	s.alert()
	if follower {
		limitBytes += min(u.BudgetBytes/8, reserveBytes(u)/2)
	}
	if afterBytes <= limitBytes {
		return nil
	}
	s.metrics.refusedWrites.Inc()
	if u.LimitBytes < u.BudgetBytes {
		return kafkaerr.New(kerr.KafkaStorageError, "the disk of agent %d is nearly full; writes resume once uploads or deletions free space", s.options.AgentID)
	}
	return kafkaerr.New(kerr.KafkaStorageError, "agent %d has spent its disk budget of %s; writes resume once uploads catch up, so check the bucket or raise --disk-budget",
		s.options.AgentID, humanize.IBytes(uint64(u.BudgetBytes)))
}

// admitPinned lets a pinned log go past the budget, but not so far that the volume has less than eighths of the reserve free.
func (s *Store) admitPinned(sizeBytes, eighths int64) error {
	u := s.budget.sample.Load()
	if u.FreeBytes-(s.disk.UsedBytes()-u.UsedBytes)-sizeBytes >= reserveBytes(u)/8*eighths {
		return nil
	}
	s.alert()
	s.metrics.refusedWrites.Inc()
	return kafkaerr.New(kerr.KafkaStorageError, "the disk of agent %d is full; offsets and transactions resume once uploads, compaction or deletions free space, so check the bucket",
		s.options.AgentID)
}

// admit refuses a write to the log that the disk has no room for.
func (l *Log) admit(sizeBytes int, follower bool) error {
	switch {
	case !l.config.Load().Pinned:
		return l.store.admit(sizeBytes, follower)
	case follower:
		return l.store.admitPinned(int64(sizeBytes), followerEighths)
	}
	return l.store.admitPinned(int64(sizeBytes), leaderEighths)
}

func (s *Store) alert() {
	if !s.budget.alerted.Load() && s.budget.alerted.CompareAndSwap(false, true) {
		s.wakeScan()
	}
}

// storageError gives a failure of the disk Kafka's retriable code. Errors that have a code keep it.
func (s *Store) storageError(err error) error {
	if _, coded := errors.AsType[*kerr.Error](err); coded || err == nil {
		return err
	}
	if errors.Is(err, hot.ErrClosed) {
		return kafkaerr.New(kerr.NotLeaderForPartition, "agent %d no longer holds the partition", s.options.AgentID)
	}
	s.noteFullDisk(err)
	s.metrics.diskErrors.Inc()
	s.complain.Do(func() { s.logger.Error("the disk failed", "error", err) })
	return kafkaerr.New(kerr.KafkaStorageError, "the disk of agent %d failed: %v", s.options.AgentID, err)
}

func (s *Store) noteFullDisk(err error) {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		_ = os.Remove(filepath.Join(s.options.Dir, ballastName)) // it may be gone already
		s.alert()
	}
}

// MakeRoomToStart frees the space that the Store in dir kept for a start on a full volume.
func MakeRoomToStart(dir string) {
	_ = os.Remove(filepath.Join(dir, startBallastName)) // there may be none
}

// keepBallast lays the ballast down again once the volume has room for it beside the reserve.
func (s *Store) keepBallast() {
	u := s.budget.sample.Load()
	if u.UsedBytes == 0 || u.FreeBytes < reserveBytes(u)+2*ballastBytes {
		return
	}
	for _, name := range []string{ballastName, startBallastName} {
		path := filepath.Join(s.options.Dir, name)
		if info, err := os.Stat(path); err == nil && info.Size() == ballastBytes {
			continue
		}
		if err := os.WriteFile(path, make([]byte, ballastBytes), 0o600); err != nil {
			s.logger.Debug("cannot write the ballast", "error", err)
		}
	}
}

// A claim is what one segment or one log holds of the disk.
type claim struct {
	log                     *Log
	end, sizeBytes, sinceMs int64
}

// relieve makes room on a pressed disk: it evicts the oldest segments that the bucket has, and if those
// are too few it has the logs with the most bytes elsewhere rolled and uploaded.
func (s *Store) relieve(logs []*Log) {
	limitBytes := s.budget.sample.Load().LimitBytes
	excessBytes := s.disk.UsedBytes() - limitBytes/100*relievedPercent
	evictable, held := claims(logs, max(limitBytes/pinnedTailShare, minPinnedTailBytes))
	slices.SortStableFunc(evictable, func(a, b claim) int { return cmp.Compare(a.sinceMs, b.sinceMs) })
	slices.SortFunc(held, func(a, b claim) int { return cmp.Compare(b.sizeBytes, a.sizeBytes) })
	for _, c := range evictable {
		if excessBytes <= 0 {
			return
		}
		excessBytes -= c.sizeBytes
		c.log.unwantedEnd.Store(max(c.end, c.log.unwantedEnd.Load()))
		s.tidying.add(c.log)
	}
	for _, c := range held {
		if excessBytes <= 0 {
			return
		}
		excessBytes -= c.sizeBytes
		c.log.Hurry()
		if c.log.term.Load() == nil {
			s.options.Authority.NeedRoom(c.log.id)
		}
	}
}

// claims sorts what is on the disk by whether the bucket has it. A pinned log cannot be evicted,
// but an upload lets compaction shrink it.
func claims(logs []*Log, pinnedTailBytes int64) (evictable, held []claim) {
	var segments []hot.Segment
	for _, l := range logs {
		pinned, safeEnd, rest := l.config.Load().Pinned, l.hot.Offsets().ManifestEnd, claim{log: l}
		segments = l.hot.Segments(segments[:0])
		for _, segment := range segments {
			if segment.End > safeEnd {
				rest.sizeBytes += segment.SizeBytes
			} else if !pinned {
				evictable = append(evictable, claim{l, segment.End, segment.SizeBytes, segment.LastWriteMs})
			}
		}
		if rest.sizeBytes > 0 && (!pinned || rest.sizeBytes >= pinnedTailBytes) {
			held = append(held, rest)
		}
	}
	return evictable, held
}
