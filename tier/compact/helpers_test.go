package compact

import (
	"context"
	"crypto/rand"
	"math"
	"path"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
	"firn/wire/batch"
)

const hourMs = 3_600_000

var (
	compacted = Policy{Compact: true, DeleteRetentionMs: hourMs, RetentionMs: -1, RetentionBytes: -1, Compress: true}
	tiny      = cold.Limits{BlockBytes: 300, BufferBytes: 600, PageEntries: 2}
)

// noise is text that hardly compresses.
func noise(sizeBytes int) string {
	data := make([]byte, sizeBytes)
	_, _ = rand.Read(data) // never fails
	return string(data)
}

// leader is one partition's leader, with a clock that the test moves.
type leader struct {
	*coldtest.Log
	t         *testing.T
	bucket    *buckettest.Faulty
	limits    cold.Limits
	partition *cold.Partition
	compactor *Compactor
	policy    Policy
}

func newLeader(t *testing.T, policy Policy, limits cold.Limits, o Options) *leader {
	l := &leader{Log: coldtest.NewLog(), t: t, bucket: buckettest.New(t), limits: limits, compactor: New(o), policy: policy}
	l.failOver()
	return l
}

func (l *leader) open(b bucket.Bucket) *cold.Partition {
	store := cold.New(cold.Options{Bucket: b, Limits: l.limits, Now: func() time.Time { return time.UnixMilli(l.NowMs) }})
	l.t.Cleanup(store.Close)
	p := store.Partition(cold.ID{Index: 3})
	require.NoError(l.t, p.Load(l.t.Context()))
	return p
}

func (l *leader) failOver() {
	l.Epoch++
	l.partition = l.open(l.bucket)
}

func (l *leader) upload() { require.NoError(l.t, l.Upload(l.t.Context(), l.partition)) }

func (l *leader) run() error {
	return l.compactor.Run(l.t.Context(), l.partition, l.Epoch, l.policy, func(context.Context) (Policy, error) { return l.policy, nil })
}

// settle runs until nothing is due, and returns how many rounds that took.
func (l *leader) settle() (rounds int) {
	for ; l.compactor.Due(l.partition, l.Epoch, l.policy); rounds++ {
		require.NoError(l.t, l.run())
		require.Less(l.t, rounds, 500, "upkeep never comes to rest")
	}
	return rounds
}

func (l *leader) consume(p *cold.Partition, from int64) []coldtest.Record {
	records, err := coldtest.Consume(l.t.Context(), p, from, 400)
	require.NoError(l.t, err)
	return records
}

func (l *leader) shown() string {
	var pairs []string
	for _, r := range l.consume(l.partition, l.partition.Manifest().Start) {
		pairs = append(pairs, r.Key+"="+r.Value)
	}
	return strings.Join(pairs, " ")
}

func (l *leader) markers() (count int) {
	_, err := l.partition.Scan(l.t.Context(), 0, math.MaxInt64, func(b batch.Batch) error {
		if b.IsControl() {
			count++
		}
		return nil
	})
	require.NoError(l.t, err)
	return count
}

// requireTidy checks that the bucket holds the objects that the manifest names, whole, and no others.
func (l *leader) requireTidy() {
	ctx, p := l.t.Context(), l.open(l.bucket)
	verified, err := p.Verify(ctx)
	require.NoError(l.t, err)
	require.Empty(l.t, verified.Problems)
	listed, err := bucket.ListAll(ctx, l.bucket, "")
	require.NoError(l.t, err)
	counts := map[string]int{}
	for _, o := range listed {
		counts[path.Ext(o.Key)]++
	}
	objects := 0
	for _, e := range p.Manifest().Entries {
		objects += int(e.Objects)
	}
	require.Equal(l.t, objects, counts[".seg"])
	require.Zero(l.t, counts[".scratch"])
	// Each page stands in for PageEntries entries.
	require.Equal(l.t, objects-len(p.Manifest().Entries), counts[".page"]*(l.limits.PageEntries-1))
}
