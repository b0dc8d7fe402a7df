package tier

import (
	"math"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/hot"
	"firn/wire/batch"
)

func TestOpenedStoreUploadsAndEvictsByItself(t *testing.T) {
	a := newWorld(t).agent(evictAtOnce())
	store, err := Open(a.options)
	require.NoError(t, err)
	a.Log, err = store.Log(orders, a.config)
	require.NoError(t, err)
	a.Lead(0)
	written := a.fill(10, "a")
	require.Eventually(t, func() bool { return a.Offsets().LocalStart == 8 }, patience, 10*time.Millisecond)
	require.Equal(t, written, a.consume())
}

func TestTimeSearchesSpanBothTiers(t *testing.T) {
	w := newWorld(t)
	a, beganMs := w.leader(evictAtOnce()), w.nowMs.Load()
	a.fill(10, "a")
	a.settle()
	for offset := range int64(10) {
		found, ok, err := a.FindTime(t.Context(), beganMs+offset+1, 10)
		require.NoError(t, err)
		require.True(t, ok)
		require.Equal(t, Found{Offset: offset, TimestampMs: beganMs + offset + 1}, found)
		latest, _, err := a.MaxTimestamp(t.Context(), offset+1)
		require.NoError(t, err)
		require.Equal(t, found, latest)
	}
	_, ok, err := a.FindTime(t.Context(), beganMs+11, 10)
	require.NoError(t, err)
	require.False(t, ok)
}

func TestRetentionEmptiesAQuietLogOnlyOnceLeadershipIsConfirmed(t *testing.T) {
	w, config := newWorld(t), keepAll()
	config.RetentionMs = time.Minute.Milliseconds()
	a := w.leader(config)
	written := a.fill(10, "a")
	a.deposed.Store(true)
	w.pass(2 * time.Minute)
	a.settle()
	require.Equal(t, written, a.consume())
	a.deposed.Store(false)
	for range 3 {
		w.pass(time.Hour)
		a.settle()
	}
	_, err := a.Read(ReadRequest{Offset: 9, Limit: 10, MaxBytes: 1000})
	require.ErrorIs(t, err, kerr.OffsetOutOfRange)
	_, storedBytes := w.objects(".seg")
	require.Less(t, storedBytes, int64(500), "only the producers and epochs are left")
	require.Zero(t, a.store.Usage().UsedBytes)
	next := w.successor(config, 1)
	require.EqualValues(t, 10, next.put("key", "v"), "offsets go on")
}

func TestNewLeaderWorksWithTheBucketDown(t *testing.T) {
	w := newWorld(t)
	old, next := w.leader(keepAll()), w.agent(keepAll())
	written := old.fill(10, "a")
	old.settle()
	next.follow(old)
	w.bucket.SetDown(true)
	next.Lead(1)
	written = append(written, next.fill(10, "b")...)
	next.settle()
	require.Equal(t, written, next.consume())
	w.bucket.SetDown(false)
	next.flush()
	require.Equal(t, written, w.successor(keepAll(), 2).consume())
}

func TestFlushStopsAtTheHighWatermark(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	written := a.fill(2, "a")
	_, err := a.Append(batch.Build(batch.NoProducer, a.record("key", "uncommitted")), 0, w.now())
	require.NoError(t, err)
	a.flush()
	require.Equal(t, written, w.successor(keepAll(), 1).consume())
}

func TestLogThatDisagreesWithTheBucketUploadsNothingUntilRestored(t *testing.T) {
	w := newWorld(t)
	first, diverged := w.leader(keepAll()), w.agent(evictAtOnce())
	diverged.Lead(1)
	diverged.fill(10, "b")
	written := first.fill(3, "a")
	first.flush()
	require.ErrorContains(t, diverged.Flush(t.Context()), "that this leader does not have")
	diverged.settle()
	require.Zero(t, diverged.Offsets().LocalStart)

	diverged.Follow()
	require.NoError(t, diverged.Fence(t.Context(), 2))
	require.NoError(t, diverged.Restore(t.Context()))
	diverged.Lead(2)
	first.fill(1, "c")
	require.Error(t, first.Flush(t.Context()))
	require.Equal(t, written, diverged.consume())
}

func (a *agent) replayed() map[string]string {
	state := map[string]string{}
	require.NoError(a.t, a.Replay(a.t.Context(), math.MaxInt64, func(b batch.Batch) error {
		return b.Records(func(r batch.Record) error {
			state[string(r.Key)] = string(r.Value)
			return nil
		})
	}))
	return state
}

func TestPinnedReplicaShrinksWithCompactionAndReplaysWithTheBucketDown(t *testing.T) {
	w, config := newWorld(t), compacted()
	config.Pinned = true
	leader, joiner, want := w.leader(config), w.agent(config), map[string]string{}
	for i := range 500 {
		key := strconv.Itoa(i % 5)
		want[key] = strconv.Itoa(i)
		leader.put(key, want[key])
	}
	fullBytes, _ := leader.Sizes()
	w.pass(time.Minute)
	leader.settle()
	compactedBytes, _ := leader.Sizes()
	require.Less(t, compactedBytes, fullBytes/4)

	joiner.follow(leader)
	require.False(t, joiner.Complete())
	joiner.settle()
	require.True(t, joiner.Complete())
	w.bucket.SetDown(true)
	joiner.restart()
	joiner.Lead(1)
	require.Equal(t, want, joiner.replayed())
	require.Equal(t, want, leader.replayed())
	w.bucket.SetDown(false)
	leader.flush()
	restored := w.successor(config, 2)
	w.bucket.SetDown(true)
	require.Equal(t, want, restored.replayed())
}

func (a *agent) flipBitOfFirstSegment() {
	paths, err := filepath.Glob(filepath.Join(a.options.Dir, "*", "*.log"))
	require.NoError(a.t, err)
	data, err := os.ReadFile(paths[0])
	require.NoError(a.t, err)
	data[200] ^= 1
	require.NoError(a.t, os.WriteFile(paths[0], data, 0o600))
}

func TestFlippedBitIsNeverUploadedPackedOrReplicated(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	a.fill(3, "a")
	a.flipBitOfFirstSegment()
	require.NoError(t, a.store.Pack(t.Context()), "other partitions are still packed")
	require.ErrorIs(t, a.Flush(t.Context()), hot.ErrDamaged)
	_, err := a.Read(ReadRequest{Limit: 3, MaxBytes: 1 << 20, LocalOnly: true})
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	a.settle()
	require.ErrorIs(t, a.Damage(), hot.ErrDamaged)
	count, _ := w.objects("")
	require.Zero(t, count)

	written := a.fill(2, "b")
	a.SetStart(3)
	a.flush()
	require.NoError(t, a.Damage())
	require.Equal(t, written, w.successor(keepAll(), 1).consume(), "deleting the records gets the log going again")
}

func TestFlippedBitIsRepairedFromTheBucket(t *testing.T) {
	a := newWorld(t).leader(keepAll())
	written := a.fill(10, "a")
	a.settle()
	a.restart()
	a.flipBitOfFirstSegment()
	a.Lead(1)
	require.Equal(t, written, a.consume())
	require.NoError(t, a.Damage())
	a.settle()
	require.EqualValues(t, 4, a.Offsets().LocalStart)
}

func TestPinnedLogReplacesADamagedSegmentFromTheBucket(t *testing.T) {
	config := keepAll()
	config.Pinned = true
	a := newWorld(t).leader(config)
	written := a.fill(10, "a")
	a.settle()
	a.flipBitOfFirstSegment()
	require.ErrorIs(t, a.Replay(t.Context(), 10, func(batch.Batch) error { return nil }), hot.ErrDamaged)
	require.Equal(t, map[string]string{"key": written[9].value}, a.replayed())
}

func TestBusyLogTakesTurnsWithOthersInALane(t *testing.T) {
	a := newWorld(t).agent(keepAll())
	busy, quiet := new(Log), new(Log)
	var order []bool
	var n *lane
	n = a.store.newLane("test", 1, func(l *Log) error {
		if order = append(order, l == busy); len(order) == 1 {
			n.add(busy)
			n.add(quiet)
		}
		return nil
	})
	n.add(busy)
	a.store.spawned.Wait()
	require.Equal(t, []bool{true, false, true}, order)
}

func gauge(t *testing.T, registry *prometheus.Registry, name string) float64 {
	families, err := registry.Gather()
	require.NoError(t, err)
	for _, family := range families {
		if family.GetName() == name {
			return family.GetMetric()[0].GetGauge().GetValue()
		}
	}
	require.Fail(t, "no such metric", name)
	return 0
}

func TestTailsArePackedOnceAndTrimmedWhenObjectsCoverThem(t *testing.T) {
	w, registry := newWorld(t), prometheus.NewRegistry()
	a := w.leader(keepAll(), func(o *Options) { o.Metrics = registry })
	a.fill(1, "a")
	w.pass(3 * time.Second)
	a.settle()
	require.InDelta(t, 3, gauge(t, registry, "firn_unsaved_age_seconds"), 0.01)
	for range 2 {
		require.NoError(t, a.store.Pack(t.Context()))
		require.NoError(t, a.store.trimPacks(t.Context()))
	}
	a.settle()
	require.Zero(t, gauge(t, registry, "firn_unsaved_age_seconds"))
	require.EqualValues(t, 1, a.Offsets().PackedEnd)
	count, _ := w.objects(".pack")
	require.Equal(t, 1, count)
	a.flush()
	require.NoError(t, a.store.trimPacks(t.Context()))
	count, _ = w.objects(".pack")
	require.Zero(t, count)
}

func TestIdlePartitionsHoldNoGoroutineOrFileAndCauseNoTraffic(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	a.fill(5, "a")
	goroutines := runtime.NumGoroutine()
	for index := range int32(10_000) {
		l, err := a.store.Log(ID{Topic: "idle", Index: index}, a.config)
		require.NoError(t, err)
		l.Lead(0)
	}
	idle := func() int {
		for range 3 {
			w.pass(2 * time.Hour)
			a.settle()
			require.NoError(t, a.store.Pack(t.Context()))
		}
		return a.bucketCalls()
	}
	calls := idle()
	require.Less(t, calls, 20)
	require.Equal(t, calls, idle())
	require.Zero(t, a.store.disk.OpenFiles())
	require.Less(t, runtime.NumGoroutine(), goroutines+10)
	require.Equal(t, []ID{orders}, a.store.Local())
}

func TestFlushSettingsSyncByCountAndByTime(t *testing.T) {
	w, config := newWorld(t), keepAll()
	config.SegmentBytes, config.FlushMessages, config.FlushMs = 0, 3, 5000
	leader, follower := w.leader(config), w.agent(config)
	leader.settle()
	leader.fill(4, "a")
	follower.follow(leader)
	leader.settle()
	require.EqualValues(t, 3, leader.Offsets().Synced)
	require.EqualValues(t, 4, follower.Offsets().Synced)
	w.pass(5 * time.Second)
	leader.settle()
	require.EqualValues(t, 4, leader.Offsets().Synced)
}

func TestCleanupPolicyChangesOnALiveLogBothWays(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	after := func(d time.Duration) []seen {
		w.pass(d)
		a.settle()
		return a.consume()
	}
	written := a.fill(10, "a")
	require.Equal(t, written, after(2*time.Hour))
	a.configure(func(c *Config) { *c = compacted() })
	require.Equal(t, written[9:], after(time.Minute))
	a.configure(func(c *Config) { *c = keepAll() })
	written = append(written[9:], a.fill(10, "b")...)
	require.Equal(t, written, after(2*time.Hour))
}
