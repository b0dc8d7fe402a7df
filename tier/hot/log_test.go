package hot_test

import (
	"bytes"
	"math"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"pgregory.net/rapid"

	"firn/tier/hot"
	"firn/tier/hot/hottest"
	"firn/tier/producer"
	"firn/wire/batch"
)

func wanted(all []batch.Batch, q hot.Query) (data []byte) {
	for _, b := range all {
		if b.LastOffset() < q.Offset {
			continue
		}
		if b.LastOffset() >= q.Limit || (len(data)+len(b) > q.MaxBytes && (len(data) > 0 || !q.AtLeastOne)) {
			break
		}
		data = append(data, b...)
	}
	return data
}

func TestReadsAndTimeSearchesAgreeWithAPlainList(t *testing.T) {
	root := t.TempDir()
	rapid.Check(t, func(t *rapid.T) {
		dir := filepath.Join(root, "logs")
		defer func() { require.NoError(t, os.RemoveAll(dir)) }()
		l := open(t, dir, hottest.New(dir))
		l.Configure(hot.Config{SegmentBytes: 1 << 20, IndexIntervalBytes: 256})
		var all []batch.Batch
		for range rapid.IntRange(1, 40).Draw(t, "batches") {
			b := plain(rapid.IntRange(1, 3).Draw(t, "records"), rapid.IntRange(0, 300).Draw(t, "bytes"), 7, rapid.Int64Range(0, 50).Draw(t, "time"))
			all = append(all, add(t, l, b, 0))
		}
		if rapid.Bool().Draw(t, "reopen") {
			require.NoError(t, l.Close())
			l = open(t, dir, hottest.New(dir))
		}
		offsets := rapid.Int64Range(0, l.Offsets().End)
		for range 20 {
			q := hot.Query{Offset: offsets.Draw(t, "offset"), Limit: offsets.Draw(t, "limit"), MaxBytes: rapid.IntRange(0, 4000).Draw(t, "max"), AtLeastOne: rapid.Bool().Draw(t, "one")}
			span, err := l.Read(q)
			require.NoError(t, err)
			require.Equal(t, wanted(all, q), spanBytes(t, span))
			checkTimes(t, l, all, q.Offset, rapid.SampledFrom(all).Draw(t, "last").LastOffset()+1, rapid.Int64Range(0, 51).Draw(t, "timestamp"))
		}
		require.NoError(t, l.Remove())
	})
}

func checkTimes(t *rapid.T, l *hot.Log, all []batch.Batch, from, limit, timestampMs int64) {
	var first, latest *hot.Found
	for _, b := range all {
		for offset := max(from, b.BaseOffset()); offset <= min(limit-1, b.LastOffset()); offset++ {
			at := &hot.Found{Offset: offset, TimestampMs: b.MaxTimestamp()}
			if first == nil && at.TimestampMs >= timestampMs {
				first = at
			}
			if latest == nil || at.TimestampMs > latest.TimestampMs {
				latest = at
			}
		}
	}
	orNil := func(found hot.Found, ok bool, err error) *hot.Found {
		require.NoError(t, err)
		if !ok {
			return nil
		}
		return &found
	}
	require.Equal(t, first, orNil(l.FindTime(timestampMs, from, limit)))
	require.Equal(t, latest, orNil(l.MaxTimestamp(from, limit)))
}

func TestAppendAndTailReadDoNotAllocate(t *testing.T) {
	l := open(t, t.TempDir(), hot.OS{})
	l.Configure(hot.Config{SegmentBytes: 1 << 27, IndexIntervalBytes: 4096})
	b := plain(1, 100, 0, 0)
	require.Zero(t, testing.AllocsPerRun(2000, func() {
		appended, _ := l.Append(b, producer.FromClient, 0, now)
		span, _ := l.Read(hot.Query{Offset: appended.Base, Limit: appended.End, MaxBytes: 1000})
		span.Release()
	}))
}

func TestAppendIsOneWriteAndSyncIsOneSync(t *testing.T) {
	dir := t.TempDir()
	fs := hottest.New(dir)
	l := open(t, dir, fs)
	var operations []string
	for range 2 {
		operations = nil
		fill(t, l, 1, 0)
		_, err := l.Sync()
		require.NoError(t, err)
		fs.SetHook(func(operation, _ string) error { operations = append(operations, operation); return nil })
	}
	require.Equal(t, []string{"write", "sync"}, operations)
}

func TestSpanKeepsItsBytesThroughTruncationAndRemoval(t *testing.T) {
	l := open(t, t.TempDir(), hot.OS{})
	written := fill(t, l, 6, 0)
	span, err := l.Read(hot.Query{Limit: 12, MaxBytes: math.MaxInt32})
	require.NoError(t, err)
	require.NoError(t, l.Truncate(5))
	require.EqualValues(t, 4, l.Offsets().End)
	replacement := add(t, l, plain(9, 200, 0xee, 0), 1)
	require.Equal(t, append(written[:2:2], replacement), content(t, l))
	require.NoError(t, l.Remove())
	require.Equal(t, []byte(slices.Concat(written...)), spanBytes(t, span))
}

func TestProducersAndAbortsSurviveEvictionRestartAndTruncation(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, hot.OS{})
	transactional := func() batch.Batch {
		return batch.Build(batch.Producer{ID: 7, Transactional: true}, records(1, 1, 0, 0))
	}
	add(t, l, transactional(), 0)
	fill(t, l, 40, 1)
	markerOffset := add(t, l, batch.BuildMarker(batch.Marker{ProducerID: 7}, 0), 2).BaseOffset()
	l.Commit(markerOffset)
	require.Zero(t, l.Offsets().Stable, "the marker is not committed")
	require.NoError(t, l.Seal())
	require.NoError(t, l.Evict(40))
	require.NoError(t, l.Close())

	l = open(t, dir, hot.OS{})
	require.Positive(t, l.Offsets().LocalStart)
	require.Equal(t, markerOffset, l.Offsets().Committed)
	require.Equal(t, hot.Epochs{{0, 0}, {1, 1}, {2, markerOffset}}, l.Epochs())
	require.Equal(t, []producer.Aborted{{ProducerID: 7, LastOffset: markerOffset, StableOffset: markerOffset + 1}}, l.Aborted(0, 1))
	again, err := l.Append(transactional(), producer.FromClient, 2, now)
	require.NoError(t, err)
	require.Equal(t, hot.Appended{End: 1, Duplicate: true}, again)

	require.NoError(t, l.Truncate(markerOffset))
	require.Empty(t, l.Aborted(0, 1))
	require.EqualValues(t, 1, l.Epochs().Last())
	l.Producers(func(state *producer.State) { require.True(t, state.OpenTransaction(7, 0)) })
}

func TestReplicateRefusesDamagedAndMisplacedBatches(t *testing.T) {
	written := fill(t, open(t, t.TempDir(), hot.OS{}), 3, 0)
	follower := open(t, t.TempDir(), hot.OS{})
	damaged := slices.Concat(written...)
	damaged[len(damaged)-1] ^= 1
	require.ErrorIs(t, follower.Replicate(damaged, now), kerr.CorruptMessage)
	require.ErrorIs(t, follower.Replicate(slices.Concat(written[0], written[2]), now), kerr.CorruptMessage)
	require.ErrorIs(t, follower.Replicate(written[1], now), kerr.OffsetOutOfRange)
	require.Zero(t, follower.Offsets().End)
	require.NoError(t, follower.Replicate(slices.Concat(written...), now))
	require.Equal(t, written, content(t, follower))
}

func TestDamagedDerivedFilesCostNoRecord(t *testing.T) {
	for _, pattern := range []string{"*.index", "*.timeindex", "*.state", "checkpoint", "partition.metadata"} {
		dir := t.TempDir()
		l := open(t, dir, hot.OS{})
		written := fill(t, l, 40, 0)
		require.NoError(t, l.Close())
		for _, path := range files(t, dir, pattern) {
			flip(t, path, 6)
		}
		l = open(t, dir, hot.OS{})
		require.Equal(t, written, content(t, l), pattern)
		found, _, err := l.FindTime(1010, 0, 80)
		require.NoError(t, err)
		require.EqualValues(t, 20, found.Offset, pattern)
	}
}

func TestDamageToSyncedRecordsIsReportedAndKeptAside(t *testing.T) {
	for _, position := range []int{100, 1000} {
		dir := t.TempDir()
		l := open(t, dir, hot.OS{})
		fill(t, l, 10, 0)
		_, err := l.Sync()
		require.NoError(t, err)
		require.NoError(t, l.Checkpoint())
		path := files(t, dir, "*.log")[0]
		flip(t, path, position)
		damaged, err := os.ReadFile(path)
		require.NoError(t, err)

		l = open(t, dir, hot.OS{})
		require.True(t, l.Lost())
		fill(t, l, 1, 1)
		kept, err := filepath.Glob(filepath.Join(dir, ".damaged", "*", "*", "*.log"))
		require.NoError(t, err)
		require.Len(t, kept, 1)
		aside, err := os.ReadFile(kept[0])
		require.NoError(t, err)
		require.True(t, bytes.Equal(damaged, aside))
	}
}

func TestO4FolderOfAnEarlierTopicIsRemoved(t *testing.T) {
	dir := t.TempDir()
	l := open(t, dir, hot.OS{})
	require.NoDirExists(t, filepath.Join(dir, orders.String()))
	fill(t, l, 3, 0)
	require.NoError(t, l.Close())
	disk, successor := openDisk(t, dir, hot.OS{}), hot.ID{TopicID: [16]byte{2}, Topic: orders.Topic, Index: orders.Index}
	l, err := disk.Open(successor, small)
	require.NoError(t, err)
	require.Zero(t, l.Offsets().End)
	fill(t, l, 1, 0)
	require.NoError(t, disk.Remove(orders))
	ids, err := disk.List()
	require.NoError(t, err)
	require.Equal(t, []hot.ID{successor}, ids)
}

func TestOpenFilesAreBoundedAndCloseWhenIdle(t *testing.T) {
	disk := openDisk(t, t.TempDir(), hot.OS{})
	for index := range int32(30) {
		l, err := disk.Open(hot.ID{Topic: "many", Index: index}, small)
		require.NoError(t, err)
		require.Equal(t, fill(t, l, 2, 0), content(t, l))
		require.LessOrEqual(t, disk.OpenFiles(), 8)
	}
	disk.CloseIdleFiles()
	disk.CloseIdleFiles()
	require.Zero(t, disk.OpenFiles())
}

func TestOnlyTheNewestEpochsAreKept(t *testing.T) {
	const kept = 4096
	var epochs hot.Epochs
	for epoch := range int32(kept - 1) {
		epochs = append(epochs, hot.EpochStart{Epoch: epoch, Start: int64(epoch)})
	}
	full := epochs.With(kept-1, kept-1)
	require.Len(t, full, kept)
	require.Equal(t, append(full[1:], hot.EpochStart{Epoch: kept, Start: kept}), full.With(kept, kept))
}

func TestEpochEndsAreKafkas(t *testing.T) {
	epochs := hot.Epochs{{2, 10}, {5, 20}}
	for asked, want := range map[int32][2]int64{-1: {-1, -1}, 1: {1, 10}, 2: {2, 20}, 4: {2, 20}, 5: {5, 30}, 6: {-1, -1}} {
		found, end := epochs.End(asked, 30)
		require.Equal(t, want, [2]int64{int64(found), end}, "epoch %d", asked)
	}
}
