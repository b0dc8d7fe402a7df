package tier

import (
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/hot/hottest"
	"firn/tier/producer"
	"firn/wire/batch"
)

const testBudgetBytes = 40_000

func smallBudget(o *Options) { o.DiskBudgetBytes = testBudgetBytes }

// fillUntilRefused returns what was accepted, and the refusal.
func (a *agent) fillUntilRefused() (written []seen, err error) {
	value := strings.Repeat("a", 900)
	for range 200 {
		appended, err := a.Append(batch.Build(batch.NoProducer, a.record("key", value)), producer.FromClient, a.w.now())
		if err != nil {
			return written, err
		}
		a.Commit(appended.End)
		written = append(written, seen{appended.Base, "key", value})
		a.settle()
	}
	return written, nil
}

func TestBudgetEvictsAndForcesUploadsBeforeItRefuses(t *testing.T) {
	config := keepAll()
	config.SegmentBytes = 0
	a := newWorld(t).leader(config, smallBudget)
	written, err := a.fillUntilRefused()
	require.NoError(t, err)
	require.LessOrEqual(t, a.store.Usage().UsedBytes, int64(testBudgetBytes))
	require.Equal(t, written, a.consume())
}

func TestP6ProducersAreHeldBackAtTheBudgetAndResumeUnaided(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll(), smallBudget)
	a.putInTransaction(7, "key", "aborted")
	a.bucket.SetDown(true)
	written, err := a.fillUntilRefused()
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	require.ErrorContains(t, err, "--disk-budget")
	require.InDelta(t, testBudgetBytes, a.store.Usage().UsedBytes, 1000)

	for range 20 {
		a.endTransaction(7, false)
	}
	pinned, err := a.store.Log(ID{TopicID: [16]byte{2}, Topic: "__internal"}, Config{Pinned: true})
	require.NoError(t, err)
	pinned.Lead(0)
	_, err = pinned.Append(batch.Build(batch.NoProducer, a.record("offset", "1")), producer.FromCoordinator, w.now())
	require.NoError(t, err)
	require.Equal(t, written, a.consume())

	a.bucket.SetDown(false)
	w.pass(time.Minute)
	a.settle()
	require.Equal(t, append(written, a.fill(5, "b")...), a.consume())
}

func TestPinnedLogIsCompactedBeforeItSpendsTheBudget(t *testing.T) {
	config := compacted()
	config.Pinned, config.SegmentBytes = true, 0
	a := newWorld(t).leader(config, smallBudget)
	for range 100 {
		a.fill(1, "a")
		a.settle()
		require.Less(t, a.store.Usage().UsedBytes, int64(testBudgetBytes))
	}
	require.Equal(t, map[string]string{"key": strings.Repeat("a", 900)}, a.replayed())
}

// leaderOnSmallVolume has 50,000 bytes free of 100,000, so its reserve is 10,000.
func (w *world) leaderOnSmallVolume(config Config) *agent {
	var store atomic.Pointer[Store]
	a := w.leader(config, func(o *Options) {
		o.DiskBudgetBytes = 1 << 30
		o.Volume = func(string) (totalBytes, freeBytes int64, _ error) {
			if freeBytes = 50_000; store.Load() != nil {
				freeBytes -= store.Load().disk.UsedBytes()
			}
			return 100_000, freeBytes, nil
		}
	})
	store.Store(a.store)
	return a
}

func TestPinnedLogStopsShortOfTheVolumesEndAndResumesUnaided(t *testing.T) {
	w, config := newWorld(t), compacted()
	config.Pinned, config.SegmentBytes = true, 0
	a := w.leaderOnSmallVolume(config)
	a.putInTransaction(7, "key", "aborted")
	a.bucket.SetDown(true)
	_, err := a.fillUntilRefused()
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	require.InDelta(t, 4250, a.store.Usage().FreeBytes, 500, "three eighths of the reserve")
	a.endTransaction(7, false)

	a.bucket.SetDown(false)
	w.pass(time.Minute)
	a.settle()
	a.fill(20, "b")
	require.Equal(t, strings.Repeat("b", 900), a.replayed()["key"])
}

func TestO1LowFreeSpaceActsAsTheBudget(t *testing.T) {
	a := newWorld(t).leaderOnSmallVolume(keepAll())
	a.bucket.SetDown(true)
	_, err := a.fillUntilRefused()
	require.ErrorContains(t, err, "nearly full")
	require.GreaterOrEqual(t, a.store.Usage().FreeBytes, int64(10_000), "the reserve")
	require.NoError(t, a.store.Remove(orders))
	require.Empty(t, a.store.Local())
	a.settle()
	a.Log, err = a.store.Log(orders, a.config)
	require.NoError(t, err)
	a.Lead(1)
	a.fill(5, "a")
}

func TestO1FullDiskRefusesWritesAndLosesNothing(t *testing.T) {
	var fs *hottest.FS
	a := newWorld(t).leader(keepAll(), func(o *Options) { fs = hottest.New(o.Dir); o.FS = fs })
	written := a.fill(6, "a")
	fs.SetHook(func(operation, path string) error {
		// Two files are overwritten in place, which takes no space.
		if operation == "write" && !strings.HasSuffix(path, "checkpoint") && !strings.HasSuffix(path, "metadata") {
			return syscall.ENOSPC
		}
		return nil
	})
	_, err := a.fillUntilRefused()
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	require.Equal(t, written, a.consume())
	a.restart()
	a.Lead(1)
	require.Equal(t, written, a.consume())
	fs.SetHook(nil)
	require.Equal(t, append(written, a.fill(1, "b")...), a.consume())
}

func TestHurriedLeaderUploadsUpToAWatermarkThatFullFollowersHoldBack(t *testing.T) {
	config := keepAll()
	config.SegmentBytes = 0
	a := newWorld(t).leader(config)
	a.fill(5, "a")
	_, err := a.Append(batch.Build(batch.NoProducer, a.record("key", "uncommitted")), producer.FromClient, a.w.now())
	require.NoError(t, err)
	for range 3 {
		a.Hurry()
		a.settle()
	}
	require.EqualValues(t, 5, a.Offsets().ManifestEnd)
}

func TestPressedFollowerAsksItsLeaderAndNeverTouchesTheBucket(t *testing.T) {
	w, config := newWorld(t), keepAll()
	config.SegmentBytes = 0
	leader, follower := w.leader(config), w.agent(config, smallBudget)
	for range 100 {
		leader.fill(1, "a")
		follower.follow(leader)
		follower.settle()
		if follower.needRoom.Swap(0) > 0 {
			leader.Hurry()
			leader.settle()
		}
	}
	require.Positive(t, follower.Offsets().LocalStart)
	require.Zero(t, follower.bucketCalls())
}
