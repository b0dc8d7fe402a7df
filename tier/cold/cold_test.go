package cold_test

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"slices"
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

var (
	id   = cold.ID{TopicID: [16]byte{1}, Index: 2}
	tiny = cold.Limits{BlockBytes: 300, BufferBytes: 900, PageEntries: 2}
)

func newStore(t *testing.T, o cold.Options) *cold.Store {
	s := cold.New(o)
	t.Cleanup(s.Close)
	return s
}

func load(t *testing.T, b bucket.Bucket, limits cold.Limits) *cold.Partition {
	p := newStore(t, cold.Options{Bucket: b, Limits: limits}).Partition(id)
	require.NoError(t, p.Load(t.Context()))
	return p
}

func requireReadsBack(t *testing.T, l *coldtest.Log, p *cold.Partition, from int64) {
	t.Helper()
	got, err := coldtest.Consume(t.Context(), p, from, 1000)
	require.NoError(t, err)
	require.Equal(t, l.Committed(from, l.End), got)
}

func keys(t *testing.T, b bucket.Bucket, suffix string) (found []string) {
	objects, err := bucket.ListAll(t.Context(), b, "")
	require.NoError(t, err)
	for _, o := range objects {
		if strings.HasSuffix(o.Key, suffix) {
			found = append(found, o.Key)
		}
	}
	return found
}

func TestFilesUploadInPlaceAndCompressWhereThatPays(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	for i := range 40 {
		value := make([]byte, 9000+i)
		if i >= 10 {
			_, _ = rand.Read(value)
		}
		l.Write(0, "k", string(value))
	}
	data, path := slices.Concat(l.Batches...), filepath.Join(t.TempDir(), "log")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	segment := l.Segment(0)
	segment.Spans = []bucket.Part{{File: file, Length: 200_001}, {File: file, Offset: 200_001, Length: int64(len(data)) - 200_001}}
	p := load(t, checksCRC{b, t}, cold.Limits{BlockBytes: 20_000, BufferBytes: 20_000})
	require.NoError(t, p.Append(t.Context(), 0, segment))
	require.Len(t, keys(t, b, ".seg"), 1, "file spans take none of the buffer")
	view, _ := p.View()
	require.EqualValues(t, len(data), view.LogBytes)
	require.Less(t, view.SizeBytes, view.LogBytes-80_000)
	requireReadsBack(t, l, load(t, b, tiny), 0)
}

// checksCRC compares an upload with its CRC, as S3 does.
type checksCRC struct {
	bucket.Bucket
	t *testing.T
}

func (c checksCRC) Put(ctx context.Context, key string, body bucket.Body) error {
	data := make([]byte, body.SizeBytes())
	_, err := body.Reader().ReadAt(data, 0)
	require.NoError(c.t, err)
	require.Equal(c.t, bucket.Bytes(data).CRC32C, body.CRC32C)
	return c.Bucket.Put(ctx, key, body)
}

func TestManifestStaysShortAndTimeLookupsCrossPages(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	p, beganMs := load(t, b, tiny), l.NowMs
	for i := range int64(60) {
		l.NowMs = beganMs + i*37%61
		l.Write(0, "k", fmt.Sprint(i), "j", "x")
		require.NoError(t, l.Upload(t.Context(), p))
		require.LessOrEqual(t, len(p.Manifest().Entries), 8)
	}
	p = load(t, b, tiny)
	requireReadsBack(t, l, p, 7)
	for from := int64(0); from < l.End; from += 7 {
		limit := min(l.End, from+31)
		records := l.Committed(from, limit)
		want := slices.MaxFunc(records, func(a, b coldtest.Record) int { return int(a.TimestampMs - b.TimestampMs) })
		found, ok, err := p.MaxTimestamp(t.Context(), from, limit)
		require.True(t, ok, err)
		require.Equal(t, want.Offset, found.Offset)
		at := slices.IndexFunc(records, func(r coldtest.Record) bool { return r.TimestampMs >= beganMs+57 })
		found, ok, err = p.FindTime(t.Context(), beganMs+57, from, limit)
		require.NoError(t, err)
		require.Equal(t, at >= 0, ok)
		require.True(t, !ok || records[at].Offset == found.Offset)
	}
}

func TestT1StalledUploadOfADeposedLeaderChangesNothing(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	l.Write(0, "a", "1")
	stalled := buckettest.Wrap(b)
	old, successor := load(t, stalled, tiny), load(t, b, tiny)
	short := l.Segment(0)
	stalled.SetHook(func(ctx context.Context, call buckettest.Call, do func() error) error {
		if call.Op == buckettest.Put {
			l.Epoch = 2
			l.Write(0, "b", "2")
			require.NoError(t, l.Upload(ctx, successor))
		}
		return do()
	})
	require.ErrorIs(t, old.Append(t.Context(), 0, short), cold.ErrFenced)
	require.ErrorIs(t, old.Sweep(t.Context(), 0), cold.ErrFenced)
	require.NoError(t, successor.Sweep(t.Context(), 2))
	require.Len(t, keys(t, b, ".seg"), 1)
	requireReadsBack(t, l, load(t, b, tiny), 0)
}

func TestSweepSparesAnUploadThatMayStillBeCommitted(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	p := load(t, b, tiny)
	l.Write(0, "a", "1")
	b.SetHook(func(ctx context.Context, call buckettest.Call, do func() error) error {
		if call.Op != buckettest.Put {
			return do()
		}
		return errors.Join(do(), p.Sweep(ctx, 0))
	})
	require.NoError(t, l.Upload(t.Context(), p))

	// A write that timed out lands only after the sweep has deleted what it names.
	var late func() error
	b.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == buckettest.PutIf && late == nil {
			late = do
			return context.DeadlineExceeded
		}
		return do()
	})
	l.Write(0, "b", "2")
	require.Error(t, l.Upload(t.Context(), p))
	require.NoError(t, p.Sweep(t.Context(), 0))
	require.ErrorIs(t, late(), bucket.ErrConflict)
	require.NoError(t, l.Upload(t.Context(), p))
	requireReadsBack(t, l, load(t, b, tiny), 0)
}

func TestT3AbortInALaterObjectIsListed(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	p := load(t, b, tiny)
	l.Write(5, "a", "aborted")
	for range 12 {
		l.Write(0, "b", "kept")
		require.NoError(t, l.Upload(t.Context(), p))
	}
	l.Write(6, "c", "aborted in the same upload, some objects on")
	for range 40 {
		l.Write(0, "b", rand.Text())
	}
	l.Finish(5, false)
	l.Finish(6, false)
	require.NoError(t, l.Upload(t.Context(), p))
	requireReadsBack(t, l, load(t, b, tiny), 0)
}

func TestT7ReadsNeverWaitAndShareRequests(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	l.Write(0, "a", "1")
	require.NoError(t, l.Upload(t.Context(), load(t, b.Bucket, tiny)))
	gate := make(chan struct{}, 3)
	b.SetHook(func(_ context.Context, _ buckettest.Call, do func() error) error {
		<-gate
		return do()
	})
	p := newStore(t, cold.Options{Bucket: b}).Partition(id)
	defer close(gate)
	request, wake := cold.ReadRequest{Limit: 1, MaxBytes: 1000}, make(chan struct{}, 1)
	for range 3 { // the manifest, the index, the block
		for range 5 {
			_, err := p.TryRead(request, wake)
			require.ErrorIs(t, err, cold.ErrPending)
		}
		gate <- struct{}{}
		<-wake
	}
	got, err := p.TryRead(request, wake)
	require.NoError(t, err)
	require.Equal(t, []byte(l.Batches[0]), got.Bytes)
	require.Equal(t, 3, b.Count(buckettest.Get, buckettest.ReadAt))
	request.MaxBytes = 65
	got, err = p.TryRead(request, wake)
	require.NoError(t, err)
	require.Empty(t, got.Bytes)
}

func TestSequentialReaderIsServedByFewLargeRequests(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	for range 400 {
		l.Write(0, "k", strings.Repeat("v", 900))
	}
	require.NoError(t, l.Upload(t.Context(), load(t, b, cold.Limits{BlockBytes: 1000})))
	p := newStore(t, cold.Options{Bucket: b, CacheBytes: 100_000}).Partition(id)
	require.NoError(t, p.Load(t.Context()))
	requireReadsBack(t, l, p, 0)
	first := b.Count(buckettest.ReadAt)
	require.Less(t, first, 50)
	requireReadsBack(t, l, p, 0)
	require.Greater(t, b.Count(buckettest.ReadAt), first+20, "the cache is too small to have kept it all")
}

func TestOnlyBlocksThatSomebodyMayWantAreKeptBehindAReader(t *testing.T) {
	const blocks = 40
	l, b := coldtest.NewLog(), buckettest.New(t)
	for range blocks {
		l.Write(0, "k", strings.Repeat("v", 900))
	}
	require.NoError(t, l.Upload(t.Context(), load(t, b, cold.Limits{BlockBytes: 1000})))
	// loadsAgain reads the partition twice, and reports whether the second time needed the bucket.
	loadsAgain := func(cacheBytes int64, followed bool) bool {
		now := time.Now()
		p := newStore(t, cold.Options{Bucket: b, CacheBytes: cacheBytes, Now: func() time.Time { return now }}).Partition(id)
		require.NoError(t, p.Load(t.Context()))
		if followed {
			_, err := p.Read(t.Context(), cold.ReadRequest{Limit: 1, MaxBytes: 1000})
			require.NoError(t, err)
		}
		requireReadsBack(t, l, p, 2)
		before := b.Count(buckettest.ReadAt)
		requireReadsBack(t, l, p, 2)
		return b.Count(buckettest.ReadAt) > before
	}
	require.True(t, loadsAgain(100_000, false), "a lone reader of a large partition")
	require.False(t, loadsAgain(100_000, true), "another comes behind")
	require.False(t, loadsAgain(200_000, false), "the partition is under a quarter of the cache")
}

func TestDamageAnywhereIsAnErrorAndNeverASkippedRange(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	p := load(t, b, tiny)
	for range 2 {
		l.Write(0, "a", "1")
		require.NoError(t, l.Upload(t.Context(), p))
	}
	key := keys(t, b, ".seg")[0]
	whole, _, err := b.Get(t.Context(), key)
	require.NoError(t, err)
	for at := 0; at < len(whole); at += 5 {
		damaged := slices.Clone(whole)
		damaged[at] ^= 1
		require.NoError(t, b.Put(t.Context(), key, bucket.Bytes(damaged)))
		verified, err := load(t, b, tiny).Verify(t.Context())
		require.True(t, len(verified.Problems) == 1 && verified.Objects == 1 || strings.Contains(fmt.Sprint(err), "format version"), at)
	}
	for _, spoil := range []func() error{
		func() error { return b.Put(t.Context(), key, bucket.Bytes(append([]byte{9}, whole[1:]...))) },
		func() error { return b.Put(t.Context(), key, bucket.Bytes(whole[:20])) },
		func() error { return b.Delete(t.Context(), key) },
	} {
		require.NoError(t, spoil())
		_, err := coldtest.Consume(t.Context(), load(t, b, tiny), 0, 1000)
		require.ErrorIs(t, err, cold.ErrCorrupt)
	}
	require.NoError(t, b.Delete(t.Context(), keys(t, b, "manifest")...))
	require.ErrorIs(t, p.Load(t.Context()), cold.ErrCorrupt)
}

func TestUploadPastTheEndNeedsTheLogStartToHavePassed(t *testing.T) {
	l, b := coldtest.NewLog(), buckettest.New(t)
	p := load(t, b, tiny)
	l.Write(0, "a", "1")
	require.NoError(t, l.Upload(t.Context(), p))
	l.Write(0, "b", "2")
	l.Write(0, "c", "3")
	segment := l.Segment(2)
	require.ErrorIs(t, p.Append(t.Context(), 0, segment), cold.ErrMoved)
	segment.Start = 2
	require.NoError(t, p.Append(t.Context(), 0, segment))
	var bases []int64
	view, err := load(t, b, tiny).Scan(t.Context(), 0, math.MaxInt64, func(b batch.Batch) error {
		bases = append(bases, b.BaseOffset())
		return nil
	})
	require.NoError(t, err)
	require.Equal(t, []int64{2}, bases)
	require.EqualValues(t, 2, view.Start)
}

func TestSweepOfADeletedTopicSparesOthers(t *testing.T) {
	l, s := coldtest.NewLog(), newStore(t, cold.Options{Bucket: buckettest.New(t)})
	l.Write(0, "a", "1")
	other := cold.ID{TopicID: [16]byte{2}}
	for _, each := range []cold.ID{id, {TopicID: id.TopicID}, other} {
		require.NoError(t, l.Upload(t.Context(), s.Partition(each)))
	}
	require.NoError(t, s.SweepTopic(t.Context(), id.TopicID))
	left, err := s.Partitions(t.Context())
	require.NoError(t, err)
	require.Equal(t, []cold.ID{other}, left)
}
