package status

import (
	"context"
	"fmt"

	"firn/metadata/controller"
	"firn/tier/cold"
)

// verifyCacheBytes is enough for the manifest pages of one partition, since the objects are read once.
const verifyCacheBytes = 16 << 20

// Verified is the outcome of checking partitions against their manifests.
type Verified struct {
	Partitions int   `json:"partitions"`
	Objects    int64 `json:"objects"`
	SizeBytes  int64 `json:"sizeBytes"`
	// Problems names each missing or damaged object, with its partition and offsets.
	Problems []string `json:"problems"`
}

// Add counts another outcome in.
func (v *Verified) Add(other Verified) {
	v.Partitions += other.Partitions
	v.Objects += other.Objects
	v.SizeBytes += other.SizeBytes
	v.Problems = append(v.Problems, other.Problems...)
}

// Verify reads every object of the partitions, wherever they are led, and skips those that no longer exist.
// Its error means that the check could not be finished.
func (s *Service) Verify(ctx context.Context, partitions []controller.TopicPartition) (total Verified, err error) {
	if err := s.verifying.Acquire(ctx, 1); err != nil {
		return total, err
	}
	defer s.verifying.Release(1)
	// A store of its own reads the bucket rather than the consumers' cache, and evicts nothing from that.
	store := cold.New(cold.Options{Bucket: s.Bucket, CacheBytes: verifyCacheBytes, Logger: s.Logger})
	defer store.Close()
	img := s.Member.Image()
	for _, p := range partitions {
		t := img.Topic(p.Topic)
		if t.Partition(p.Index) == nil {
			continue
		}
		checked, err := store.Partition(cold.ID{TopicID: t.ID, Index: p.Index}).Verify(ctx)
		if err != nil {
			return total, fmt.Errorf("cannot verify %s-%d: %w", p.Topic, p.Index, err)
		}
		total.Add(Verified{Partitions: 1, Objects: checked.Objects, SizeBytes: checked.SizeBytes})
		for _, problem := range checked.Problems {
			total.Problems = append(total.Problems, fmt.Sprintf("%s-%d: %v", p.Topic, p.Index, problem))
		}
	}
	return total, nil
}
