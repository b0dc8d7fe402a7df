package compact

import (
	"context"
	"errors"
	"fmt"
	"math"
	"path"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
	"firn/tier/cold"
	"firn/tier/cold/coldtest"
)

var plain = cold.Limits{PageEntries: 64}

func (l *leader) uploadAndSettle() {
	l.upload()
	l.settle()
}

func (l *leader) wait(ms int64) {
	l.NowMs += ms
	l.settle()
}

func distinct(prefix string, count int) (pairs []string) {
	for i := range count {
		pairs = append(pairs, fmt.Sprint(prefix, i), "value")
	}
	return pairs
}

func TestTombstoneStaysForDeleteRetentionAndThenGoesOnAQuietTopic(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{})
	l.Write(0, "a", "1", "b", "1")
	l.Write(0, "a", "")
	l.uploadAndSettle()
	l.wait(hourMs - 1)
	require.Equal(t, "b=1 a=", l.shown())
	l.wait(1)
	require.Equal(t, "b=1", l.shown())
	l.wait(hourMs)
	l.requireTidy()
	puts := l.bucket.Count(buckettest.Put, buckettest.PutIf)
	l.failOver()
	l.wait(100 * hourMs)
	require.Equal(t, puts, l.bucket.Count(buckettest.Put, buckettest.PutIf))
}

func TestC2C3FetchAtEveryRemovedOffsetMovesOn(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{SmallBytes: 1})
	for _, pairs := range [][]string{{"a", "1", "b", "1"}, {"b", "2"}, {"b", "3"}, {"b", "4", "c", "1"}, {"c", ""}} {
		l.Write(0, pairs...)
		l.upload()
	}
	l.settle()
	l.wait(hourMs)
	require.Equal(t, "a=1 b=4", l.shown())
	for offset, want := range []int{2, 1, 1, 1, 1, 0, 0} {
		require.Len(t, l.consume(l.partition, int64(offset)), want)
	}
	first, err := l.partition.Read(t.Context(), cold.ReadRequest{Limit: l.End, AtLeastOne: true})
	require.NoError(t, err)
	require.EqualValues(t, 2, first.Next, "a rewritten batch keeps its range")
}

func TestC4OpenAndAbortedTransactionsReplaceNothing(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{})
	l.Write(0, "key", "1")
	l.Write(7, "key", "2")
	l.uploadAndSettle()
	require.Equal(t, "key=1", l.shown())
	require.EqualValues(t, 1, l.partition.Manifest().CompactedEnd)
	l.Finish(7, false)
	l.uploadAndSettle()
	require.Equal(t, "key=1", l.shown())
	require.Equal(t, l.End, l.partition.Manifest().CompactedEnd)
}

func TestC5MarkersOutliveTheirData(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{SmallBytes: 1})
	l.Write(1, "a", "aborted")
	l.upload()
	l.Finish(1, false)
	l.Write(1, "b", "aborted")
	l.Finish(1, false)
	l.Write(1, "c", "committed")
	l.Finish(1, true)
	l.uploadAndSettle()
	require.Equal(t, 3, l.markers())
	l.wait(hourMs)
	require.Equal(t, 1, l.markers())
	require.Equal(t, "c=committed", l.shown())
}

func TestC6MoreKeysThanTheMapHoldsTakeOnePass(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{KeyMapBytes: 20 * slotBytes})
	// Each round spills more runs than one merge reads.
	for round := range int64(2) {
		for i := range 60 {
			l.Write(0, distinct(fmt.Sprint(i%30, "/"), 10)...)
		}
		l.upload()
		require.NoError(t, l.run())
		require.Equal(t, l.Committed(round*600+300, l.End), l.consume(l.partition, 0))
	}
	l.wait(hourMs)
	l.requireTidy()
}

func TestDamagedScratchRemovesNothing(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{KeyMapBytes: 100 * slotBytes})
	l.Write(0, append(distinct("k", 100), distinct("k", 100)...)...)
	l.upload()
	l.bucket.SetHook(func(ctx context.Context, call buckettest.Call, do func() error) error {
		if call.Op != buckettest.Put || path.Ext(call.Key) != ".scratch" {
			return do()
		}
		err := do()
		data, _, getErr := l.bucket.Bucket.Get(ctx, call.Key)
		data[0] ^= 1
		return errors.Join(err, getErr, l.bucket.Bucket.Put(ctx, call.Key, bucket.Bytes(data)))
	})
	require.ErrorIs(t, l.run(), cold.ErrCorrupt)
	require.Equal(t, l.Committed(0, 200), l.consume(l.partition, 0))
	l.bucket.SetHook(nil)
	l.settle()
	require.Equal(t, l.Committed(100, 200), l.consume(l.partition, 0))
}

func TestKeyMapKeepsToItsBudgetAndDrainsInOrder(t *testing.T) {
	m, keys := newKeyMap(math.MaxInt64, 1<<20), int64(0)
	for ; !m.full(); keys++ {
		require.True(t, m.put(m.version(fmt.Append(nil, keys), keys, keys%2 == 0)).free())
	}
	require.InDelta(t, 1<<20, cap(m.slots)*slotBytes, 1<<15)
	require.EqualValues(t, 1<<20/32, keys+1)
	for key := range keys {
		v := m.slotOf(m.version(fmt.Append(nil, key), 0, false))
		require.True(t, v.offset() == key && v.deleted() == (key%2 == 0))
	}
	drained := slices.Collect(m.drain)
	require.Len(t, drained, int(keys))
	require.True(t, slices.IsSortedFunc(drained, compareRows))
}

// writeLarge writes keys whose values dwarf them.
func (l *leader) writeLarge(prefix string, count int) {
	pairs := distinct(prefix, count)
	for i := 1; i < len(pairs); i += 2 {
		pairs[i] = noise(1000)
	}
	l.Write(0, pairs...)
}

// bytesReadToSettle counts what upkeep downloads.
func (l *leader) bytesReadToSettle() int64 {
	counted := &readCounter{Bucket: l.bucket}
	l.partition = l.open(counted)
	l.settle()
	return counted.readBytes.Load()
}

type readCounter struct {
	bucket.Bucket
	readBytes atomic.Int64
}

func (c *readCounter) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	c.readBytes.Add(int64(len(p)))
	return c.Bucket.ReadAt(ctx, key, p, offset)
}

func TestObjectsThatLoseLittleOrAllAreNotDownloaded(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{SmallBytes: 1})
	l.ListKeys = true
	for _, prefix := range []string{"stays", "goes", "goes"} {
		l.writeLarge(prefix, 200)
		l.upload()
	}
	objectBytes := l.partition.Manifest().Entries[0].SizeBytes
	require.Less(t, l.bytesReadToSettle(), objectBytes/10)
	require.Equal(t, append(l.Committed(0, 200), l.Committed(400, 600)...), l.consume(l.partition, 0))
	l.writeLarge("stays", 2)
	l.upload()
	require.Less(t, l.bytesReadToSettle(), objectBytes/10)
	require.Equal(t, []int64{0, 1}, l.partition.Manifest().Entries[0].Stale)
}

func TestObjectWithoutAKeyListGetsOneOnlyIfThatSavesReading(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{SmallBytes: 1})
	l.writeLarge("large", 200)
	l.upload()
	l.Write(0, distinct("small", 200)...)
	l.uploadAndSettle()
	before := l.partition.Manifest().Entries
	for range 2 {
		l.Write(0, "other", "1")
		l.upload()
		l.settle()
	}
	l.Write(0, "other", "2")
	l.upload()
	require.Less(t, l.bytesReadToSettle(), before[0].SizeBytes/10)
	require.Equal(t, before[1].Name, l.partition.Manifest().Entries[1].Name)
}

func TestTombstoneRemovesValuesThatWereSupersededBeforeItWasSeen(t *testing.T) {
	for _, keyMapBytes := range []int{0, 100 * slotBytes} {
		for _, passBetween := range []bool{false, true} {
			l := newLeader(t, compacted, plain, Options{SmallBytes: 1, KeyMapBytes: keyMapBytes})
			l.Write(0, append(distinct("k", 100), "a", "1")...)
			l.upload()
			l.Write(0, append([]string{"a", "2"}, distinct("l", 100)...)...)
			if l.upload(); passBetween {
				l.settle()
			}
			l.Write(0, append(distinct("m", 100), "a", "")...)
			l.uploadAndSettle()
			l.wait(hourMs)
			require.NotContains(t, l.shown(), "a=")
		}
	}
}

func TestObjectWithLittleToLoseStaysUntilATombstoneOrDeadlineNeedsIt(t *testing.T) {
	for name, force := range map[string]func(*leader){
		"tombstone": func(l *leader) { l.Write(0, "k7", "") },
		"deadline":  func(l *leader) { l.policy.MaxCompactionLagMs = hourMs },
	} {
		t.Run(name, func(t *testing.T) {
			l := newLeader(t, compacted, plain, Options{SmallBytes: 1})
			l.Write(0, distinct("k", 200)...)
			l.uploadAndSettle()
			before := l.partition.Manifest().Entries[0].Name
			l.Write(0, "k7", "new", "k8", "new")
			l.uploadAndSettle()
			require.Equal(t, before, l.partition.Manifest().Entries[0].Name)
			force(l)
			l.uploadAndSettle()
			require.NotContains(t, l.shown(), "k7=value")
			require.NotContains(t, l.shown(), "k8=value")
		})
	}
}

func TestLagsAndRatioDecideWhenToCompact(t *testing.T) {
	policy := compacted
	policy.MinCleanableRatio, policy.MinCompactionLagMs, policy.MaxCompactionLagMs = 0.5, hourMs, 5*hourMs
	l := newLeader(t, policy, plain, Options{})
	l.Write(0, append(distinct("k", 50), "a", "1", "a", "2")...)
	l.uploadAndSettle()
	require.Contains(t, l.shown(), "a=1")
	l.wait(hourMs)
	require.NotContains(t, l.shown(), "a=1")
	l.Write(0, "a", "3")
	l.upload()
	l.wait(4 * hourMs)
	require.Contains(t, l.shown(), "a=2")
	l.wait(hourMs)
	require.NotContains(t, l.shown(), "a=2")
}

func TestPageIsNotDueBeforeItsFirstDirtyObject(t *testing.T) {
	policy := compacted
	policy.MinCompactionLagMs = hourMs
	l := newLeader(t, policy, cold.Limits{PageEntries: 2}, Options{SmallBytes: 1})
	for _, prefix := range []string{"a", "b"} {
		l.Write(0, prefix, "1")
		l.upload()
	}
	l.wait(hourMs)
	l.Write(0, "a", "old")
	l.NowMs += hourMs
	for range 7 {
		l.Write(0, "a", "young")
		l.upload()
	}
	require.True(t, l.partition.Manifest().Entries[2].IsPage())
	require.False(t, compactionDue(l.partition.Manifest(), policy, l.NowMs))
	l.wait(hourMs)
	require.Equal(t, "b=1 a=young", l.shown())
}

func TestNothingIsRemovedUnderSettingsThatNoLongerHold(t *testing.T) {
	for _, stale := range []Policy{compacted, {Delete: true, RetentionBytes: 0}} {
		l := newLeader(t, stale, plain, Options{})
		l.Write(0, "a", "1", "a", "2")
		l.upload()
		_ = l.compactor.Run(t.Context(), l.partition, l.Epoch, stale, func(context.Context) (Policy, error) { return Policy{}, nil })
		require.Equal(t, "a=1 a=2", l.shown())
	}
}

func TestT6FailedUploadsNeitherCountNorStay(t *testing.T) {
	l := newLeader(t, Policy{Delete: true, RetentionMs: -1, RetentionBytes: 150}, plain, Options{})
	l.Write(0, "a", "1")
	l.upload()
	l.Write(0, "b", "2")
	for range 5 {
		end := l.crashAt(0, true)
		require.Error(t, l.Upload(t.Context(), l.partition))
		end()
	}
	l.uploadAndSettle()
	require.Equal(t, "a=1 b=2", l.shown())
	l.requireTidy()
	l.policy.HotBytes = 100
	l.settle()
	require.Equal(t, "b=2", l.shown())
}

func TestStateSurvivesTheExpiryOfEveryObject(t *testing.T) {
	l := newLeader(t, Policy{Delete: true, RetentionMs: hourMs, RetentionBytes: -1}, plain, Options{})
	l.Write(0, "a", "1")
	l.upload()
	l.wait(hourMs + 1)
	_, err := l.partition.Read(t.Context(), cold.ReadRequest{Limit: 1, AtLeastOne: true})
	require.ErrorIs(t, err, cold.ErrExpired)
	l.wait(hourMs)
	state, _, err := l.open(l.bucket).State(t.Context())
	require.NoError(t, err)
	require.Equal(t, coldtest.StateAt(1), state)
	l.Write(0, "b", "2")
	l.upload()
	require.Equal(t, "b=2", l.shown())
}

func TestSmallObjectsMergeUnlessThatDelaysExpiry(t *testing.T) {
	for retentionMs, want := range map[int64]int{-1: 5, 30 * hourMs: 20} {
		l := newLeader(t, Policy{Delete: true, RetentionMs: retentionMs, RetentionBytes: -1}, plain, Options{})
		for i := range 20 {
			l.Write(1, "k", fmt.Sprint(i))
			if i%3 == 1 {
				l.Finish(1, i%2 == 0)
			}
			l.upload()
			l.wait(hourMs)
		}
		require.Len(t, l.partition.Manifest().Entries, want)
		l.requireModel()
		l.requireTidy()
	}
}

func TestReaderWithAnOldManifestFollowsCompaction(t *testing.T) {
	l := newLeader(t, compacted, plain, Options{})
	l.Write(0, "a", "1", "a", "2")
	l.upload()
	reader := l.open(l.bucket)
	l.settle()
	l.wait(hourMs)
	require.Equal(t, l.Committed(1, 2), l.consume(reader, 0))
}
