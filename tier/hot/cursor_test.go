package hot

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestABufferThatGrewForALargeBatchIsPooledUnlessItIsHuge(t *testing.T) {
	for sizeBytes, pooled := range map[int]bool{1 << 20: true, 3 << 20: false} {
		c := newCursor(bytes.NewReader(make([]byte, sizeBytes)), "log", 0, int64(sizeBytes))
		require.NoError(t, c.fill(sizeBytes, 0))
		c.close()
		require.Equal(t, pooled, len(*c.pooled) >= sizeBytes)
	}
}
