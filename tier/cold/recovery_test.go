package cold_test

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
	"firn/wire/batch"
)

func pack(t *testing.T, s *cold.Store, l *coldtest.Log, base int64) {
	require.NoError(t, s.WritePacks(t.Context(), []cold.Tail{{ID: id, Base: base, End: l.End, Scan: l.Scan(base, l.End)}}))
}

func recovery(t *testing.T, b bucket.Bucket) *cold.Recovery {
	r, err := newStore(t, cold.Options{Bucket: b, Era: 1}).Recovery(t.Context(), 0, func(state []byte, scan cold.Scan) ([]byte, error) {
		err := scan(func(b batch.Batch) error {
			state = coldtest.StateAt(b.LastOffset() + 1)
			return nil
		})
		return state, err
	})
	require.NoError(t, err)
	return r
}

func TestRecoveryFoldsPacksAndFencesTheLostFleet(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	lost := newStore(t, cold.Options{Bucket: checksCRC{b, t}, Limits: cold.Limits{BufferBytes: 100}})
	zombie := lost.Partition(id)
	l.Write(1, "a", "aborted in a pack")
	require.NoError(t, l.Upload(t.Context(), zombie))
	l.Write(2, "b", "left open")
	require.NoError(t, l.Upload(t.Context(), zombie))
	l.Write(0, "c", "kept")
	pack(t, lost, l, 0)
	l.Finish(1, false)
	l.Write(3, "d", "committed")
	l.Finish(3, true)
	pack(t, lost, l, 2)

	r, writes := recovery(t, b), b.Count(buckettest.Put, buckettest.PutIf, buckettest.Delete)
	survey, err := r.Survey(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, cold.Report{
		ManifestEnd: 2, End: 6, StrandedEnd: 6, Open: []cold.OpenTransaction{{ProducerID: 2, FirstOffset: 1}},
		Markers: []batch.Marker{{ProducerID: 1}, {ProducerID: 3, Commit: true}},
	}, survey)
	require.Equal(t, writes, b.Count(buckettest.Put, buckettest.PutIf, buckettest.Delete))

	require.NoError(t, r.Stamp(t.Context(), id))
	require.ErrorIs(t, zombie.Append(t.Context(), 99, l.Segment(2)), cold.ErrFenced)
	folded, err := r.Fold(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, survey, folded)
	l.Finish(2, false)
	final, err := recovery(t, b).Append(t.Context(), id, []batch.Batch{batch.BuildMarker(batch.Marker{ProducerID: 2}, l.NowMs)})
	require.NoError(t, err)
	require.Empty(t, final.Open)
	require.NoError(t, r.DeletePacks(t.Context()))
	require.Empty(t, keys(t, b, ".pack"))
	p := load(t, b, tiny)
	requireReadsBack(t, l, p, 0)
	state, _, err := p.State(t.Context())
	require.NoError(t, err)
	require.Equal(t, coldtest.StateAt(7), state)
}

func TestRecoveryFollowsTheLaterLeaderAndStopsAtAGap(t *testing.T) {
	deposed, l, b := coldtest.NewLog(), coldtest.NewLog(), buckettest.New(t)
	lost := newStore(t, cold.Options{Bucket: b})
	for _, value := range []string{"shared", "lost", "lost", "lost"} {
		deposed.Write(0, "k", value)
	}
	pack(t, lost, deposed, 0)
	l.Write(0, "k", "shared")
	l.Epoch = 1
	l.Write(0, "k", "new")
	pack(t, lost, l, 1)
	l.Write(0, "k", "never packed")
	l.Write(0, "k", "stranded")
	pack(t, lost, l, 3)
	report, err := recovery(t, b).Fold(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, cold.Report{End: 2, StrandedEnd: 4, LeaderEpoch: 1}, report)
	got, err := coldtest.Consume(t.Context(), load(t, b, tiny), 0, 1000)
	require.NoError(t, err)
	require.Equal(t, l.Committed(0, 2), got)
}

func TestPackGoesOnlyWhenAllOfItIsCovered(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	now := time.Now()
	options := cold.Options{Bucket: b, AgentID: 1, Now: func() time.Time { return now }}
	dead, deleted := newStore(t, options), cold.ID{Index: 9}
	require.NoError(t, dead.WritePacks(t.Context(), nil))
	require.Zero(t, b.Count(buckettest.Put))
	l.Write(0, "a", "1")
	require.NoError(t, dead.WritePacks(t.Context(), []cold.Tail{{ID: deleted, End: 1, Scan: l.Scan(0, 1)}, {ID: id, End: 1, Scan: l.Scan(0, 1)}}))
	floor := func(asked cold.ID) int64 { return map[cold.ID]int64{deleted: math.MaxInt64, id: -1}[asked] }
	require.NoError(t, dead.TrimPacks(t.Context(), floor))

	options.AgentID = 2
	survivor := newStore(t, options)
	now = now.Add(2 * time.Hour)
	require.NoError(t, survivor.TrimPacks(t.Context(), floor))
	require.Len(t, keys(t, b, ".pack"), 1)
	require.NoError(t, l.Upload(t.Context(), dead.Partition(id)))
	now = now.Add(time.Hour)
	require.NoError(t, survivor.TrimPacks(t.Context(), floor))
	require.Empty(t, keys(t, b, ".pack"))
}
