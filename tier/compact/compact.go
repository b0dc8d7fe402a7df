// Package compact looks after a partition's objects in the bucket: retention, key compaction, merging and deletion.
package compact

import (
	"cmp"
	"context"
	"errors"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"golang.org/x/sync/semaphore"

	"firn/tier/cold"
)

// Policy is a topic's settings, and what the leader knows beyond the manifest.
type Policy struct {
	Delete, Compact bool
	// RetentionMs and RetentionBytes have no limit when negative.
	RetentionMs, RetentionBytes int64
	DeleteRetentionMs           int64
	// MaxCompactionLagMs sets no deadline when 0 or math.MaxInt64.
	MinCompactionLagMs, MaxCompactionLagMs int64
	MinCleanableRatio                      float64
	Compress                               bool
	// Start is the log start that DeleteRecords set.
	Start int64
	// HotBytes is the size of the log past the manifest's end.
	HotBytes int64
}

// Confirm proves that the caller still leads the partition, and returns the policy as it is now.
type Confirm = func(context.Context) (Policy, error)

// Options configures a Compactor. The zero value has the defaults.
type Options struct {
	// KeyMapBytes is the most memory that keys take, however many there are: 32 MiB. Offsets take a quarter as much.
	KeyMapBytes int
	// SmallBytes is the size below which objects are merged: 4 MiB.
	SmallBytes int64
	Logger     *slog.Logger
	Metrics    prometheus.Registerer
}

// Compactor does the upkeep of all partitions that an agent leads.
type Compactor struct {
	options Options
	// One compaction and one merge run at a time, which is what bounds their memory.
	compacting, merging               *semaphore.Weighted
	passes, merges, readBytes, spared prometheus.Counter
	freedBytes                        *prometheus.CounterVec
}

// New returns a Compactor, which holds no memory while idle.
func New(o Options) *Compactor {
	o.KeyMapBytes, o.SmallBytes = cmp.Or(o.KeyMapBytes, 32<<20), cmp.Or(o.SmallBytes, 4<<20)
	o.Logger = cmp.Or(o.Logger, slog.New(slog.DiscardHandler))
	with := promauto.With(o.Metrics)
	counter := func(name, help string) prometheus.Counter {
		return with.NewCounter(prometheus.CounterOpts{Name: name, Help: help})
	}
	return &Compactor{
		options: o, compacting: semaphore.NewWeighted(1), merging: semaphore.NewWeighted(1),
		passes:    counter("firn_compaction_passes_total", "Compaction passes committed."),
		merges:    counter("firn_compaction_merges_total", "Runs of small objects merged."),
		readBytes: counter("firn_compaction_cleaned_bytes_total", "Bytes of batches compacted for the first time."),
		spared:    counter("firn_compaction_spared_objects_total", "Objects that a pass left alone, having little to lose."),
		freedBytes: with.NewCounterVec(prometheus.CounterOpts{
			Name: "firn_cleanup_removed_bytes_total", Help: "Bytes of batches removed from logs.",
		}, []string{"by"}),
	}
}

// Due reports, without I/O, whether Run has anything to do.
func (c *Compactor) Due(p *cold.Partition, epoch int32, policy Policy) bool {
	m, nowMs := p.Manifest(), p.NowMs()
	return m != nil && (p.GarbageDue() || p.SweepDue(epoch) || expiryDue(p, policy) ||
		compactionDue(m, policy, nowMs) || len(c.mergeable(m, policy)) > 0)
}

// Run does one round of whatever is due. Only one may run for a partition, though beside its appends.
func (c *Compactor) Run(ctx context.Context, p *cold.Partition, epoch int32, policy Policy, confirm Confirm) error {
	if p.Manifest() == nil {
		if err := p.Load(ctx); err != nil {
			return err
		}
	}
	j := job{c, p, epoch, policy, confirm}
	// Damage that stops one step must not stop the others.
	var errs []error
	for _, step := range []func(context.Context) error{j.expire, j.compact, j.merge, j.deleteUnused} {
		err := step(ctx)
		if errs = append(errs, err); err != nil && !errors.Is(err, cold.ErrCorrupt) {
			break
		}
	}
	return errors.Join(errs...)
}

// job is one Run.
type job struct {
	*Compactor
	partition *cold.Partition
	epoch     int32
	policy    Policy
	confirm   Confirm
}

func (j job) deleteUnused(ctx context.Context) error {
	if err := j.partition.DeleteGarbage(ctx, j.epoch); err != nil || !j.partition.SweepDue(j.epoch) {
		return err
	}
	return j.partition.Sweep(ctx, j.epoch)
}
