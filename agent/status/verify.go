package status

import (
	"context"
	"fmt"

	"golang.org/x/sync/errgroup"

	"firn/metadata/controller"
	"firn/tier"
	"firn/tier/cold"
)

// verifyCacheBytes is enough for the manifest pages of a few partitions, since the objects are read once.
const verifyCacheBytes = 16 << 20

// Verified is the outcome of checking partitions against their manifests.
type Verified struct {
	Partitions int   `json:"partitions"`
	Objects    int64 `json:"objects"`
	SizeBytes  int64 `json:"sizeBytes"`
	// Repaired counts the damaged objects that a leader replaced.
	Repaired int `json:"repaired"`
	// Problems names each missing or damaged object, with its partition and offsets.
	Problems []string `json:"problems"`
}

// Add counts another outcome in.
func (v *Verified) Add(other Verified) {
	v.Partitions += other.Partitions
	v.Objects += other.Objects
	v.Repaired += other.Repaired
	v.SizeBytes += other.SizeBytes
	v.Problems = append(v.Problems, other.Problems...)
}

// Verify reads every object of the partitions, wherever they are led, and skips those that no longer exist.
// Leaders repair the damage that they have a copy for. Its error means that the check could not be finished.
func (s *Service) Verify(ctx context.Context, partitions []controller.TopicPartition) (total Verified, err error) {
	// A store of its own reads the bucket rather than the consumers' cache, and evicts nothing from that.
	store := cold.New(cold.Options{Bucket: s.Bucket, CacheBytes: verifyCacheBytes, Logger: s.Logger})
	defer store.Close()
	outcomes := make([]Verified, len(partitions))
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(maxVerifications)
	for i, p := range partitions {
		checks.Go(func() (err error) {
			outcomes[i], err = s.verifyPartition(ctx, store, p)
			return err
		})
	}
	err = checks.Wait()
	for _, outcome := range outcomes {
		total.Add(outcome)
	}
	return total, err
}

func (s *Service) verifyPartition(ctx context.Context, store *cold.Store, p controller.TopicPartition) (outcome Verified, err error) {
	t := s.Member.Image().Topic(p.Topic)
	if t.Partition(p.Index) == nil {
		return outcome, nil
	}
	if err := s.verifying.Acquire(ctx, 1); err != nil {
		return outcome, err
	}
	defer s.verifying.Release(1)
	id, repaired := cold.ID{TopicID: t.ID, Index: p.Index}, 0
	checked, err := store.Partition(id).Verify(ctx)
	if err == nil && len(checked.Problems) > 0 {
		if repaired, err = s.Replicas.MendBucket(ctx, tier.ID{TopicID: t.ID, Topic: t.Name, Index: p.Index}); err != nil {
			s.Logger.Warn("cannot repair a partition's objects", "topic", p.Topic, "partition", p.Index, "error", err)
		}
		if err = ctx.Err(); repaired > 0 {
			checked, err = store.Partition(id).Verify(ctx)
		}
	}
	if err != nil {
		return outcome, fmt.Errorf("cannot verify %s-%d: %w", p.Topic, p.Index, err)
	}
	outcome = Verified{Partitions: 1, Objects: checked.Objects, SizeBytes: checked.SizeBytes, Repaired: repaired}
	for _, problem := range checked.Problems {
		outcome.Problems = append(outcome.Problems, fmt.Sprintf("%s-%d: %v", p.Topic, p.Index, problem))
	}
	return outcome, nil
}
