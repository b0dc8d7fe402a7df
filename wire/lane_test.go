package wire

import (
	"context"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestALaneKeepsItsBoundsAndLosesNoRoom(t *testing.T) {
	l := &lane{capacityBytes: 100}
	var clients sync.WaitGroup
	for seed := range uint64(20) {
		clients.Go(func() {
			random := rand.New(rand.NewPCG(seed, 0))
			for range 100 {
				wait := []time.Duration{0, 20 * time.Microsecond, patience}[random.IntN(3)]
				ctx, cancel := context.WithTimeout(t.Context(), wait)
				room, err := l.acquire(ctx, 1+random.Int64N(l.capacityBytes))
				cancel()
				if err != nil {
					assert.NotEqual(t, patience, wait, "a waiter was never admitted")
					continue
				}
				if random.IntN(4) == 0 {
					l.doubtWaiters()
				}
				l.change(func() {
					assert.LessOrEqual(t, l.heldBytes, l.capacityBytes)
					assert.True(t, !room.doubted || l.doubtedBytes <= max(room.bytes, l.capacityBytes/2))
				})
				l.release(room)
			}
		})
	}
	clients.Wait()
	require.Zero(t, l.doubtedBytes)
	require.True(t, l.tryAcquire(l.capacityBytes))
}
