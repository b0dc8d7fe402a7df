package cold

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestReadAheadFollowsTheReadersRateAndTheBucketsDelay(t *testing.T) {
	const readBytes = 1 << 20
	settled := func(gap, horizon time.Duration) (aheadBytes int64) {
		var rs readers
		for i := range int64(1000) {
			_, aheadBytes = rs.advance(stride{i, i + 1, readBytes, time.Unix(0, i*int64(gap)), nil}, horizon)
		}
		return aheadBytes
	}
	require.EqualValues(t, maxRequestBytes, settled(time.Second, 100*time.Millisecond), "a slow reader")
	require.EqualValues(t, maxRequestBytes, settled(5*time.Millisecond, time.Millisecond), "a near bucket")
	require.InEpsilon(t, 40*readBytes, settled(5*time.Millisecond, 100*time.Millisecond), 0.05)
	require.EqualValues(t, maxAheadBytes, settled(time.Millisecond, 100*time.Millisecond))
}

func TestBlocksAreLeftOnlyWhenTheirReaderGoesOn(t *testing.T) {
	var rs readers
	first := stride{offset: 0, next: 10, sizeBytes: 1, at: time.Unix(1000, 0), passed: []cacheKey{{"object", 0}}}
	second := stride{offset: 10, next: 20, sizeBytes: 1, at: first.at}
	for range 2 {
		left, _ := rs.advance(first, time.Second)
		require.Empty(t, left)
	}
	left, _ := rs.advance(second, time.Second)
	require.Equal(t, first.passed, left)
	require.False(t, rs.followed(second), "a repeated read is not another reader")

	rs.advance(first, time.Second)
	require.True(t, rs.followed(second))
	second.at = second.at.Add(abandonedAfter)
	require.False(t, rs.followed(second), "the other has stopped")
}
