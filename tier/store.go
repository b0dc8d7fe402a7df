// Package tier keeps each partition's records across the local disk and the bucket.
package tier

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/time/rate"

	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/tier/compact"
	"firn/tier/hot"
)

const (
	maxOpenFiles   = 65_536
	closeWorkers   = 32
	tidyWorkers    = 4
	uploadWorkers  = 8
	retainWorkers  = 4
	mirrorWorkers  = 4
	compactWorkers = 1 // each has the whole memory budget of compaction
	// Background work that is not behind moves this much per second and core, in steps of paceStepBytes.
	pacedBytesPerCore = 192 << 20
	paceStepBytes     = 1 << 20
)

type (
	// ID names a partition.
	ID = hot.ID
	// Tiers is where a partition's records stand in the bucket.
	Tiers = hot.Tiers
	// Offsets is a consistent picture of a log.
	Offsets = hot.Offsets
	// Appended is the outcome of an append.
	Appended = hot.Appended
	// Found is a record located by its timestamp.
	Found = hot.Found
)

// Authority is the part of the agent that knows about leaders. It is called with no lock of this package held.
type Authority interface {
	// Confirm proves that this agent still leads in the epoch, and returns the topic's current settings.
	Confirm(ctx context.Context, id ID, leaderEpoch int32) (Config, error)
	// TiersChanged says that a led log's Tiers moved, that a log became Complete, or that Damage was found in one.
	TiersChanged(id ID)
	// NeedRoom asks that a followed partition's leader Hurry. It must not block.
	NeedRoom(id ID)
}

// Options configures a Store.
type Options struct {
	Dir             string
	Bucket          bucket.Bucket
	DiskBudgetBytes int64 // 0 for 80% of the volume
	AgentID         int32
	Era             int64
	Authority       Authority
	// TopicDeleted lets tail packs go that hold records of a deleted topic. It may be nil.
	TopicDeleted func(topicID [16]byte) bool
	// ReplicaCopies yields what each other replica holds of a log from an offset on. It may be nil.
	ReplicaCopies func(ctx context.Context, id ID, offset int64) iter.Seq[[]byte]
	Logger        *slog.Logger
	Metrics       prometheus.Registerer

	// The rest default to the real thing.
	FS     hot.FS
	Volume Volume
	Now    func() time.Time
}

// Store holds an agent's logs and does their background work.
type Store struct {
	options   Options
	logger    *slog.Logger
	now       func() time.Time
	disk      *hot.Disk
	cold      *cold.Store
	metrics   metrics
	budget    budget
	pace      *rate.Limiter
	complain  rate.Sometimes
	packTurn  turn
	compactor *compact.Compactor

	catalogTurn turn
	catalog     atomic.Pointer[catalog]

	unsavedAgeMs atomic.Int64

	tidying, uploading, retaining, compacting, mirroring, mendingDisk, mendingBucket *lane

	ctx     context.Context // ends at Close
	cancel  context.CancelFunc
	wake    chan struct{}
	spawnMu sync.RWMutex
	spawned sync.WaitGroup

	mu    sync.Mutex
	slots map[name]*slot
}

// A name is a folder. Two topics that had the same name at different times share it.
type name struct {
	topic string
	index int32
}

// A slot serialises opening and removing the logs of one name.
type slot struct {
	mu      sync.Mutex
	log     *Log // written under both mutexes
	waiting int  // under the store's mutex
}

// Open prepares the folder and starts the background work. It does not touch the bucket.
func Open(options Options) (*Store, error) {
	s, err := newStore(options)
	if err != nil {
		return nil, err
	}
	s.spawn(s.scanForever)
	s.spawn(s.packForever)
	s.spawn(func() { s.disk.EmptyTrash(s.ctx) })
	return s, nil
}

func newStore(options Options) (*Store, error) {
	options.Logger = cmp.Or(options.Logger, slog.Default())
	if options.FS == nil {
		options.FS = hot.OS{}
	}
	if options.Volume == nil {
		options.Volume = statVolume
	}
	if options.ReplicaCopies == nil {
		options.ReplicaCopies = func(context.Context, ID, int64) iter.Seq[[]byte] { return slices.Values([][]byte{}) }
	}
	if options.Now == nil {
		options.Now = time.Now
	}
	disk, err := hot.OpenDisk(options.Dir, options.FS, openFileLimit(), options.Logger)
	if err != nil {
		return nil, err
	}
	s := &Store{
		options: options, logger: options.Logger, now: options.Now, disk: disk,
		packTurn: newTurn(), catalogTurn: newTurn(),
		pace:     rate.NewLimiter(rate.Limit(pacedBytesPerCore*runtime.GOMAXPROCS(0)), paceStepBytes),
		complain: rate.Sometimes{Interval: 10 * time.Second},
		wake:     make(chan struct{}, 1), slots: map[name]*slot{},
	}
	if err := s.measure(); err != nil {
		return nil, fmt.Errorf("measuring the volume of %s: %w", options.Dir, err)
	}
	s.ctx, s.cancel = context.WithCancel(context.Background())
	s.tidying = s.newLane("tidy", tidyWorkers, (*Log).tidy)
	s.uploading = s.newLane("upload", uploadWorkers, (*Log).uploadRolled)
	s.retaining = s.newLane("retain", retainWorkers, (*Log).tend)
	s.compacting = s.newLane("compact", compactWorkers, (*Log).tend)
	s.mirroring = s.newLane("mirror", mirrorWorkers, func(l *Log) error { return l.mirror(l.ctx) })
	s.mendingDisk = s.newLane("repair-disk", mendWorkers, (*Log).mendDisk)
	s.mendingBucket = s.newLane("repair-bucket", mendWorkers, (*Log).mendBucketAtLeisure)
	s.cold = cold.New(cold.Options{
		Bucket: options.Bucket, Era: options.Era, AgentID: options.AgentID, Pace: s.paced, Now: options.Now, Logger: options.Logger, Metrics: options.Metrics,
	})
	s.compactor = compact.New(compact.Options{Logger: options.Logger, Metrics: options.Metrics})
	s.registerMetrics()
	return s, nil
}

// openFileLimit leaves three quarters of the process's descriptors to connections.
func openFileLimit() int {
	var limit syscall.Rlimit
	if err := syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit); err != nil {
		return maxOpenFiles
	}
	return int(min(limit.Cur/4, maxOpenFiles))
}

// spawn runs fn on a goroutine that Close waits for, unless the store is closing.
func (s *Store) spawn(fn func()) bool {
	s.spawnMu.RLock()
	defer s.spawnMu.RUnlock()
	if s.ctx.Err() != nil {
		return false
	}
	s.spawned.Go(fn)
	return true
}

// withSlot runs fn alone among the calls for one name, and stores the log that it returns.
func (s *Store) withSlot(id ID, fn func(open *Log) (*Log, error)) (*Log, error) {
	key := name{id.Topic, id.Index}
	s.mu.Lock()
	at := s.slots[key]
	if at == nil {
		at = &slot{}
		s.slots[key] = at
	}
	at.waiting++
	s.mu.Unlock()
	at.mu.Lock()
	defer at.mu.Unlock()
	l, err := fn(at.log)
	s.mu.Lock()
	defer s.mu.Unlock()
	at.log = l
	if at.waiting--; at.waiting == 0 && l == nil {
		delete(s.slots, key)
	}
	return l, err
}

// Log returns a partition's log, recovering it from the disk the first time. It does not touch the bucket.
func (s *Store) Log(id ID, config Config) (*Log, error) {
	return s.withSlot(id, func(open *Log) (*Log, error) {
		if open != nil && open.id == id {
			open.Configure(config)
			return open, nil
		}
		if open != nil {
			if err := open.remove(); err != nil {
				return nil, s.storageError(err)
			}
		}
		if s.ctx.Err() != nil {
			return nil, s.storageError(hot.ErrClosed)
		}
		l, err := s.openLog(id, config.resolved())
		return l, s.storageError(err)
	})
}

// Local lists the partitions that have a folder, open or not.
func (s *Store) Local() []ID {
	ids, err := s.disk.List()
	if err != nil {
		s.logger.Error("cannot list the log folder", "error", err)
	}
	return ids
}

// Remove deletes a partition's local copy.
func (s *Store) Remove(id ID) error {
	_, err := s.withSlot(id, func(open *Log) (*Log, error) {
		switch {
		case open == nil:
			return nil, s.disk.Remove(id)
		case open.id == id:
			return nil, open.remove()
		default:
			return open, nil
		}
	})
	s.wakeScan()
	return err
}

func (s *Store) logs() []*Log {
	s.mu.Lock()
	defer s.mu.Unlock()
	logs := make([]*Log, 0, len(s.slots))
	for _, at := range s.slots {
		if at.log != nil {
			logs = append(logs, at.log)
		}
	}
	return logs
}

func (s *Store) stopWork() {
	s.spawnMu.Lock()
	s.cancel()
	s.spawnMu.Unlock()
	s.spawned.Wait()
	s.cold.Close()
}

// Close stops the background work and makes every log durable.
func (s *Store) Close() error {
	s.stopWork()
	logs := s.logs()
	errs := make([]error, len(logs))
	var closing errgroup.Group
	closing.SetLimit(closeWorkers)
	for i, l := range logs {
		closing.Go(func() error {
			errs[i] = l.hot.Close()
			return nil
		})
	}
	return errors.Join(closing.Wait(), errors.Join(errs...))
}

type urgentKey struct{}

// urgently exempts the work done under a context from pacing.
func urgently(ctx context.Context) context.Context { return context.WithValue(ctx, urgentKey{}, true) }

// paced waits until the background budget allows sizeBytes more.
func (s *Store) paced(ctx context.Context, sizeBytes int) error {
	if ctx.Value(urgentKey{}) != nil {
		return ctx.Err()
	}
	for ; sizeBytes > 0; sizeBytes -= paceStepBytes {
		if err := s.pace.WaitN(ctx, min(sizeBytes, paceStepBytes)); err != nil {
			return err
		}
	}
	return nil
}

// A turn is a mutex that can be waited for under a context.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t turn) give() { <-t }
