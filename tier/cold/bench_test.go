package cold_test

import (
	"context"
	"crypto/rand"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
)

// BenchmarkOneReader shows what the delay of requests alone costs: the store is a folder, and the reader does nothing with the bytes.
func BenchmarkOneReader(b *testing.B) {
	const batches, perObject = 1024, 128
	value, log, store := make([]byte, 1_000_000), coldtest.NewLog(), buckettest.New(b)
	_, _ = rand.Read(value) // never fails
	writer := cold.New(cold.Options{Bucket: store, Limits: cold.Limits{BufferBytes: 256 << 20}})
	defer writer.Close()
	for p := writer.Partition(cold.ID{}); log.End < batches; {
		if log.Write(0, "key", string(value)); log.End%perObject == 0 {
			require.NoError(b, log.Upload(b.Context(), p))
			log.Batches = nil
		}
	}
	for _, delay := range []time.Duration{0, 30 * time.Millisecond} {
		b.Run(fmt.Sprint(delay), func(b *testing.B) {
			store.SetHook(func(_ context.Context, _ buckettest.Call, do func() error) error {
				time.Sleep(delay)
				return do()
			})
			b.SetBytes(batches * int64(len(value)))
			for b.Loop() {
				reader := cold.New(cold.Options{Bucket: store})
				for p, offset := reader.Partition(cold.ID{}), int64(0); offset < batches; {
					got, err := p.Read(b.Context(), cold.ReadRequest{Offset: offset, Limit: batches, MaxBytes: 1 << 20, AtLeastOne: true})
					require.NoError(b, err)
					offset = got.Next
				}
				reader.Close()
			}
		})
	}
}
