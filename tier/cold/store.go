// Package cold keeps partitions in the bucket: segment objects, the manifests that name them, and tail packs.
package cold

import (
	"cmp"
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"log/slog"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"

	"firn/tier/bucket"
	"firn/wire/batch"
)

var (
	// ErrPending means that a read has been started, and is worth asking for again after the wake-up.
	ErrPending = errors.New("the read from the bucket is under way")
	// ErrExpired means that an offset lies below the log start.
	ErrExpired = errors.New("the offset is below the log start")
	// ErrFenced means that a later leader or era has written the manifest.
	ErrFenced = errors.New("a later leader has taken over the manifest")
	// ErrMoved means that the manifest is no longer what a change was made for.
	ErrMoved = errors.New("the manifest has moved on")
	// ErrCorrupt means that an object is missing or does not hold what was written.
	ErrCorrupt = errors.New("damaged data in the bucket")

	errStop = errors.New("stop")
)

const topicsPrefix = "topics/"

// ID names a partition.
type ID struct {
	TopicID [16]byte
	Index   int32
}

func topicPrefix(topicID [16]byte) string { return fmt.Sprintf("%s%x/", topicsPrefix, topicID) }

// String is the partition's folder in the bucket.
func (id ID) String() string { return topicPrefix(id.TopicID) + strconv.Itoa(int(id.Index)) }

// Scan passes emit a run of batches in order, each with its CRC verified and valid only during the call.
type Scan = func(emit func(batch.Batch) error) error

// Options configures a Store. Only Bucket is required.
type Options struct {
	Bucket  bucket.Bucket
	Era     int64
	AgentID int32
	// CacheBytes bounds what cold reads keep in memory. The default is 128 MiB.
	CacheBytes int64
	// Pace may delay background work that is about to handle so many bytes, at most 1 MiB.
	Pace    func(ctx context.Context, bytes int) error
	Limits  Limits
	Now     func() time.Time
	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Limits shapes what is written. Zero takes the default, and readers need not know what was chosen.
type Limits struct {
	// BlockBytes is the size of a block before compression: 1 MiB.
	BlockBytes int
	// BufferBytes is the memory that one writer fills before it ends an object or a pack: 16 MiB.
	BufferBytes int
	// PageEntries is the number of entries on a page of the manifest: 64.
	PageEntries int
}

// Store is one agent's access to the partitions in the bucket.
type Store struct {
	options Options
	bucket  bucket.Bucket
	cache   *cache
	packs   packLedger
	damaged prometheus.Counter
	objects prometheus.Counter
}

// New returns a Store, without I/O.
func New(o Options) *Store {
	o.CacheBytes = cmp.Or(o.CacheBytes, 128<<20)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	o.Limits = Limits{cmp.Or(o.Limits.BlockBytes, 1<<20), cmp.Or(o.Limits.BufferBytes, 16<<20), cmp.Or(o.Limits.PageEntries, 64)}
	if o.Now == nil {
		o.Now = time.Now
	}
	with := promauto.With(o.Metrics)
	return &Store{
		options: o, bucket: o.Bucket, cache: newCache(o.CacheBytes, with),
		damaged: with.NewCounter(prometheus.CounterOpts{
			Name: "firn_cold_damaged_total", Help: "Times that an object in the bucket was found missing or corrupt.",
		}),
		objects: with.NewCounter(prometheus.CounterOpts{
			Name: "firn_cold_objects_written_total", Help: "Segment objects uploaded.",
		}),
	}
}

// Close ends the reads that are under way.
func (s *Store) Close() { s.cache.close() }

func (s *Store) nowMs() int64 { return s.options.Now().UnixMilli() }

func (s *Store) pace(ctx context.Context, bytes int) error {
	const stepBytes = 1 << 20
	for ; s.options.Pace != nil && bytes > 0; bytes -= stepBytes {
		if err := s.options.Pace(ctx, min(bytes, stepBytes)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// alert reports damage, and returns err with the key in it.
func (s *Store) alert(key string, err error) error {
	if errors.Is(err, bucket.ErrShort) {
		err = fmt.Errorf("%w: %w", ErrCorrupt, err)
	}
	if errors.Is(err, ErrCorrupt) {
		s.damaged.Inc()
		s.options.Logger.Error("an object in the bucket is damaged; `firn cluster verify` lists all that are", "key", key, "error", err)
		return fmt.Errorf("%s: %w", key, err)
	}
	return err
}

// Partitions lists every partition that has a manifest.
func (s *Store) Partitions(ctx context.Context) ([]ID, error) {
	var ids []ID
	err := s.bucket.List(ctx, topicsPrefix, func(o bucket.Object) error {
		if parts := strings.Split(o.Key, "/"); len(parts) == 4 && path.Base(o.Key) == manifestName {
			topicID, idErr := hex.DecodeString(parts[1])
			index, indexErr := strconv.ParseInt(parts[2], 10, 32)
			if idErr == nil && indexErr == nil && len(topicID) == 16 {
				ids = append(ids, ID{[16]byte(topicID), int32(index)})
			}
		}
		return nil
	})
	slices.SortFunc(ids, func(a, b ID) int {
		return cmp.Or(slices.Compare(a.TopicID[:], b.TopicID[:]), cmp.Compare(a.Index, b.Index))
	})
	return ids, err
}
