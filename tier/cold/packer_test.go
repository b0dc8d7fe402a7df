package cold_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
	"firn/wire/batch"
)

func TestTailsFromFilesAndCopiedOnesShareAPack(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	file, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer file.Close()
	var tails []cold.Tail
	var position int64
	held := 0
	for i := range 12 {
		base := l.End
		l.Write(0, "k", "first")
		l.Write(0, "k", "second")
		tail, span := cold.Tail{ID: id, Base: base, End: l.End, Scan: l.Scan(base, l.End)}, bucket.Part{File: file, Offset: position}
		require.NoError(t, tail.Scan(func(b batch.Batch) error {
			span.Length += int64(len(b))
			_, err := file.Write(b)
			return err
		}))
		if position += span.Length; i%3 > 0 {
			tail.Spans = func() ([]bucket.Part, func(), error) {
				held++
				return []bucket.Part{span}, func() { held-- }, nil
			}
		}
		tails = append(tails, tail)
	}
	s := newStore(t, cold.Options{Bucket: checksCRC{b, t}, Limits: cold.Limits{BufferBytes: int(position / 5)}})
	require.NoError(t, s.WritePacks(t.Context(), tails))
	require.Zero(t, held)
	require.Len(t, keys(t, b, ".pack"), 2)
	_, err = recovery(t, b).Fold(t.Context(), id)
	require.NoError(t, err)
	requireReadsBack(t, l, load(t, b, tiny), 0)

	tails[1].Scan = l.Scan(tails[1].Base, tails[2].End)
	require.ErrorContains(t, s.WritePacks(t.Context(), tails), "do not hold just its batches")
	require.Zero(t, held)
}
