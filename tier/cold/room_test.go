package cold_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
)

func TestAFetchWiderThanTheCacheLoadsEachBlockAboutOnce(t *testing.T) {
	const blocks, fetchBytes = 200, 5000
	l, b := coldtest.NewLog(), buckettest.New(t)
	for range blocks {
		l.Write(0, "k", strings.Repeat("v", 900))
	}
	require.NoError(t, l.Upload(t.Context(), load(t, b, cold.Limits{BlockBytes: 1000})))
	p := newStore(t, cold.Options{Bucket: b, CacheBytes: 60_000}).Partition(id)
	require.NoError(t, p.Load(t.Context()))

	// Each block stands for a partition. They are read from the last, so that no reader looks sequential.
	wake, done := make(chan struct{}, 1), map[int64]bool{}
	for len(done) < blocks {
		room := fetchBytes
		for offset := int64(blocks - 1); offset >= 0; offset-- {
			if done[offset] {
				continue
			}
			got, err := p.TryRead(cold.ReadRequest{Offset: offset, Limit: offset + 1, MaxBytes: room}, wake)
			if err != nil {
				require.ErrorIs(t, err, cold.ErrPending)
			} else if room -= len(got.Bytes); len(got.Bytes) > 0 {
				done[offset] = true
			}
		}
		if room == fetchBytes {
			<-wake
		}
	}
	require.Less(t, b.Count(buckettest.ReadAt), blocks*3/2)
}
