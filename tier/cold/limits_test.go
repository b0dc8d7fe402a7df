package cold_test

import (
	"context"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
)

func TestReadsKeepToTheirRequestsAndMemoryAndGiveItBack(t *testing.T) {
	const blocks, cacheBytes = 200, 60_000
	synctest.Test(t, func(t *testing.T) {
		l, b, metrics := coldtest.NewLog(), buckettest.New(t), prometheus.NewRegistry()
		for range blocks {
			l.Write(0, "k", strings.Repeat("v", 900))
		}
		require.NoError(t, l.Upload(t.Context(), load(t, b, cold.Limits{BlockBytes: 1000})))
		p := newStore(t, cold.Options{Bucket: b, CacheBytes: cacheBytes, Metrics: metrics}).Partition(id)
		heldBytes := func() float64 {
			families, err := metrics.Gather()
			require.NoError(t, err)
			require.Equal(t, "firn_cold_cache_bytes", families[0].GetName())
			return families[0].GetMetric()[0].GetGauge().GetValue()
		}
		one := func(offset int64) cold.ReadRequest {
			return cold.ReadRequest{Offset: offset, Limit: offset + 1, MaxBytes: 1000}
		}
		_, err := p.Read(t.Context(), one(0))
		require.NoError(t, err)

		var inFlight atomic.Int32
		gate := make(chan struct{})
		b.SetHook(func(_ context.Context, _ buckettest.Call, do func() error) error {
			inFlight.Add(1)
			<-gate
			return do()
		})
		for offset := range int64(blocks - 1) {
			_, err := p.TryRead(one(offset+1), nil)
			require.ErrorIs(t, err, cold.ErrPending)
		}
		synctest.Wait()
		require.EqualValues(t, 16, inFlight.Load())
		close(gate)
		synctest.Wait()
		require.InDelta(t, cacheBytes/4*3, inFlight.Load()*1226, 2000, "blocks of 970 bytes, and their overhead")

		for offset := int64(blocks - 1); offset >= 0; offset-- {
			_, err := p.Read(t.Context(), one(offset))
			require.NoError(t, err)
			require.LessOrEqual(t, heldBytes(), float64(cacheBytes))
		}
		require.Greater(t, heldBytes(), float64(cacheBytes/2))
		time.Sleep(2*time.Minute + time.Second)
		require.Zero(t, heldBytes())
	})
}
