package compact

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
	"firn/wire/batch"
)

// BenchmarkMoreKeysThanTheMapHolds compacts 3 million keys, each written twice, under the default budget.
func BenchmarkMoreKeysThanTheMapHolds(b *testing.B) {
	const keys, perBatch, perObject = 3_000_000, 500, 500_000
	for b.Loop() {
		b.StopTimer()
		store := cold.New(cold.Options{Bucket: buckettest.New(b)})
		p, log, c := store.Partition(cold.ID{}), coldtest.NewLog(), New(Options{})
		for log.End < 2*keys {
			log.Write(0, distinct(fmt.Sprint(log.End%keys, "/"), perBatch)...)
			if log.End%perObject == 0 {
				require.NoError(b, log.Upload(b.Context(), p))
				log.Batches = nil
			}
		}
		view, _ := p.View()
		b.SetBytes(view.LogBytes)
		b.StartTimer()
		require.NoError(b, c.Run(b.Context(), p, 0, compacted, func(context.Context) (Policy, error) { return compacted, nil }))
		b.StopTimer()
		left := 0
		_, err := p.Scan(b.Context(), 0, log.End, func(kept batch.Batch) error {
			left += int(kept.Count())
			return nil
		})
		require.NoError(b, err)
		require.Equal(b, keys, left)
		store.Close()
		b.StartTimer()
	}
}
