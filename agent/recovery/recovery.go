// Package recovery rebuilds a cluster from its bucket after every agent's disk was lost.
package recovery

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"firn/agent/group"
	"firn/agent/txn"
	"firn/metadata"
	"firn/metadata/store"
	"firn/tier"
	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/tier/hot"
	"firn/wire/batch"
)

const parallelPartitions = 32

// Partition is one log as recovery leaves it, or would.
type Partition struct {
	Topic string
	ID    cold.ID
	cold.Report
	// ParkedEnd is above End if the bucket has lost records that it held when the cluster last parked.
	ParkedEnd int64
}

// Report says what the bucket holds, and what may be incomplete.
type Report struct {
	ClusterID    string
	Voters       []store.Voter
	SnapshotTime time.Time // zero if no snapshot ever reached the bucket
	Partitions   []Partition
	// Unknown are partitions with records in the bucket that the snapshot lacks, and so are not recovered.
	Unknown []cold.ID
	// Damaged has an error for each snapshot, tail pack and object that cannot be read.
	Damaged []error

	// The rest is set only by Run.
	Era          int64
	Transactions []txn.Outcome
	// KeptPacks is whether the lost fleet's packs stay in the bucket, as they do if they hold anything not recovered.
	KeptPacks bool
}

// Survey reports what Run would restore, and changes nothing.
func Survey(ctx context.Context, b bucket.Bucket) (*Report, error) {
	plan, err := planFor(ctx, b)
	if err != nil {
		return nil, err
	}
	return survey(ctx, b, plan)
}

// planFor takes on a parked cluster only if a log falls short of where it was parked, which keeps its partition offline.
func planFor(ctx context.Context, b bucket.Bucket) (*store.Recovery, error) {
	plan, err := store.PlanRecovery(ctx, b)
	if !errors.Is(err, store.ErrParked) {
		return plan, err
	}
	if plan, err = store.PlanRecoveryEvenIfParked(ctx, b); err != nil {
		return nil, err
	}
	report, err := survey(ctx, b, plan)
	if err == nil && !slices.ContainsFunc(report.Partitions, func(p Partition) bool { return p.ParkedEnd > p.End }) {
		err = store.ErrParked
	}
	return plan, err
}

func survey(ctx context.Context, b bucket.Bucket, plan *store.Recovery) (*Report, error) {
	j, err := newJob(ctx, b, plan)
	if err != nil {
		return nil, err
	}
	defer j.cold.Close()
	return &j.Report, j.each(ctx, func(ctx context.Context, p *Partition) (err error) {
		p.Report, err = j.logs.Survey(ctx, p.ID)
		return err
	})
}

// Run recovers the cluster into a new era and parks it, unless a live fleet vetoes that within the notice period.
// If it is interrupted, it can be run again.
func Run(ctx context.Context, b bucket.Bucket, noticePeriod time.Duration) (*Report, error) {
	plan, err := planFor(ctx, b)
	if err == nil {
		err = bucket.Check(ctx, b)
	}
	if err == nil {
		err = plan.Begin(ctx, noticePeriod)
	}
	if err != nil {
		return nil, err
	}
	j, err := newJob(ctx, b, plan)
	if err == nil {
		defer j.cold.Close()
		err = j.restore(ctx, plan)
	}
	if err != nil {
		return nil, fmt.Errorf("the recovery is unfinished, and agents will wait until it is run again: %w", err)
	}
	j.KeptPacks = j.Incomplete() || j.logs.DeletePacks(ctx) != nil
	return &j.Report, nil
}

// Incomplete reports whether the bucket holds records that recovery cannot put in a log.
func (r *Report) Incomplete() bool {
	return len(r.Unknown)+len(r.Damaged) > 0 || slices.ContainsFunc(r.Partitions, func(p Partition) bool { return p.StrandedEnd > p.End })
}

type job struct {
	Report
	cold *cold.Store
	logs *cold.Recovery
}

func newJob(ctx context.Context, b bucket.Bucket, plan *store.Recovery) (*job, error) {
	j := &job{
		Report: Report{ClusterID: plan.Image.Cluster.ID, Voters: plan.Voters, SnapshotTime: plan.SnapshotTime, Era: plan.Era},
		cold:   cold.New(cold.Options{Bucket: b, Era: plan.Era}),
	}
	stored, err := j.cold.Partitions(ctx)
	if err == nil {
		j.logs, err = j.cold.Recovery(ctx, plan.LostEra, tier.AdvanceState)
	}
	if err != nil {
		j.cold.Close()
		return nil, err
	}
	j.Damaged = slices.Concat(plan.Damaged, j.logs.Damaged)
	for topic := range plan.Image.Topics() {
		for index, p := range topic.Partitions {
			j.Partitions = append(j.Partitions, Partition{Topic: topic.Name, ID: cold.ID{TopicID: topic.ID, Index: int32(index)}, ParkedEnd: p.Floor})
		}
	}
	slices.SortStableFunc(j.Partitions, func(a, b Partition) int { return cmp.Compare(a.Topic, b.Topic) })
	deleted := map[[16]byte]bool{}
	for topic := range plan.Image.DeletedTopics() {
		deleted[topic.ID] = true
	}
	j.Unknown = slices.DeleteFunc(append(stored, j.logs.Packed()...), func(id cold.ID) bool {
		return deleted[id.TopicID] || plan.Image.TopicByID(id.TopicID).Partition(id.Index) != nil
	})
	slices.SortFunc(j.Unknown, func(a, b cold.ID) int { return cmp.Compare(a.String(), b.String()) })
	j.Unknown = slices.Compact(j.Unknown)
	return j, nil
}

func (j *job) each(ctx context.Context, fn func(context.Context, *Partition) error) error {
	workers, ctx := errgroup.WithContext(ctx)
	workers.SetLimit(parallelPartitions)
	for i := range j.Partitions {
		p := &j.Partitions[i]
		workers.Go(func() error {
			if err := fn(ctx, p); err != nil {
				return fmt.Errorf("%s-%d: %w", p.Topic, p.ID.Index, err)
			}
			return nil
		})
	}
	return workers.Wait()
}

func (j *job) restore(ctx context.Context, plan *store.Recovery) error {
	// Every manifest is stamped before any is extended, so that nothing of the lost fleet can still be writing.
	if err := j.each(ctx, func(ctx context.Context, p *Partition) error { return j.logs.Stamp(ctx, p.ID) }); err != nil {
		return err
	}
	positions := map[cold.ID]int{}
	for i, p := range j.Partitions {
		positions[p.ID] = i
	}
	logs := make([]txn.RecoveredLog, len(j.Partitions))
	err := j.each(ctx, func(ctx context.Context, p *Partition) (err error) {
		if p.Report, err = j.logs.Fold(ctx, p.ID); err == nil {
			logs[positions[p.ID]], err = j.recoveredLog(ctx, p)
		}
		return err
	})
	if err != nil {
		return err
	}
	if j.Transactions, err = txn.Recover(ctx, logs, time.Now()); err != nil {
		return err
	}
	for _, l := range logs {
		if err := j.emptyGroups(ctx, l); err != nil {
			return fmt.Errorf("empty the groups of %s-%d: %w", l.Topic, l.Index, err)
		}
	}
	return plan.Finish(ctx, func(topicID [16]byte, index int32) int64 {
		return j.Partitions[positions[cold.ID{TopicID: topicID, Index: index}]].End
	})
}

func (j *job) emptyGroups(ctx context.Context, l txn.RecoveredLog) error {
	if l.Topic != metadata.OffsetsTopic {
		return nil
	}
	batches, err := group.Dismissals(func(fn func(batch.Batch) error) error { return l.Scan(ctx, 0, fn) }, time.Now())
	if errors.Is(err, cold.ErrCorrupt) {
		// No coordinator can load these groups either, and the other topics need not wait for them.
		j.Damaged = append(j.Damaged, err)
		return nil
	}
	if err != nil || len(batches) == 0 {
		return err
	}
	return l.Append(ctx, batches)
}

func (j *job) recoveredLog(ctx context.Context, p *Partition) (txn.RecoveredLog, error) {
	l := txn.RecoveredLog{Topic: p.Topic, Index: p.ID.Index}
	l.Scan = func(ctx context.Context, sinceMs int64, fn func(batch.Batch) error) error {
		stored := j.cold.Partition(p.ID)
		first, ok, err := stored.FindTime(ctx, sinceMs, 0, math.MaxInt64)
		if ok && err == nil {
			_, err = stored.Scan(ctx, first.Offset, math.MaxInt64, fn)
		}
		return err
	}
	l.Append = func(ctx context.Context, batches []batch.Batch) error {
		after, err := j.logs.Append(ctx, p.ID, batches)
		if err == nil {
			if p.StrandedEnd <= p.End {
				p.StrandedEnd = after.End
			}
			p.End = after.End
		}
		return err
	}
	if p.End == 0 {
		return l, nil
	}
	state, _, err := j.cold.Partition(p.ID).State(ctx)
	if err == nil {
		l.Producers, err = hot.ProducersOf(state)
	}
	return l, err
}
