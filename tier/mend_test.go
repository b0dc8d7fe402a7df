package tier

import (
	"context"
	"iter"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/bucket"
	"firn/tier/cold"
	"firn/tier/producer"
	"firn/wire/batch"
)

// age lets the scans run that end the trust in what was just written.
func (a *agent) age() {
	for range 2 {
		a.w.pass(time.Second)
		a.settle()
	}
}

// harm damages every object whose key ends in suffix: by a flipped bit, or by deleting it.
func (w *world) harm(suffix string, remove bool) {
	objects, err := bucket.ListAll(w.t.Context(), w.bucket, "")
	require.NoError(w.t, err)
	for _, o := range slices.DeleteFunc(objects, func(o bucket.Object) bool { return !strings.HasSuffix(o.Key, suffix) }) {
		data, _, err := w.bucket.Get(w.t.Context(), o.Key)
		require.NoError(w.t, err)
		require.NoError(w.t, w.bucket.Delete(w.t.Context(), o.Key))
		if data[len(data)/2] ^= 1; !remove {
			require.NoError(w.t, w.bucket.Put(w.t.Context(), o.Key, bucket.Bytes(data)))
		}
	}
}

func (a *agent) requireSoundBucket() {
	verified, err := cold.New(cold.Options{Bucket: a.w.bucket}).Partition(a.coldID()).Verify(a.t.Context())
	require.NoError(a.t, err)
	require.Empty(a.t, verified.Problems)
}

func TestSoleCopyRepairsASegmentFromThePacks(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	written := a.fill(2, "a")
	require.NoError(t, a.store.Pack(t.Context()))
	written = append(written, a.fill(1, "b")...)
	a.age()
	a.flipBitOfFirstSegment()
	_, err := a.Read(ReadRequest{Limit: 3, MaxBytes: 1 << 20})
	require.ErrorIs(t, err, kerr.KafkaStorageError)
	a.settle()
	require.NoError(t, a.Damage())
	require.Equal(t, written, a.consume())
	a.flush()
	require.Equal(t, written, w.successor(keepAll(), 1).consume())
}

func TestUploadThatMeetsDamageGoesOnWithAReplicasCopy(t *testing.T) {
	w := newWorld(t)
	follower := w.agent(keepAll())
	a := w.leader(keepAll(), func(o *Options) {
		o.ReplicaCopies = func(_ context.Context, _ ID, offset int64) iter.Seq[[]byte] {
			batches, _ := follower.Copy(offset)
			return slices.Values([][]byte{batches})
		}
	})
	written := a.fill(8, "a")
	follower.follow(a)
	a.flipBitOfFirstSegment()
	a.age()
	require.NoError(t, a.Damage())
	a.flush()
	require.Equal(t, written, w.successor(keepAll(), 1).consume())
}

func TestLogThatLostCommittedRecordsTakesThemBackFromThePacks(t *testing.T) {
	w := newWorld(t)
	first, second := w.leader(keepAll()), w.agent(keepAll())
	behind, strayed, empty := w.agent(keepAll()), w.agent(keepAll()), w.agent(keepAll())
	written := first.fill(2, "a")
	first.flush()
	written = append(written, first.fill(2, "b")...)
	require.NoError(t, first.store.Pack(t.Context()))
	behind.follow(first)
	second.follow(first)
	_, err := first.Append(batch.Build(batch.NoProducer, first.record("key", "never committed")), producer.FromClient, w.now())
	require.NoError(t, err)
	strayed.follow(first)
	second.Lead(1)
	for range 2 {
		written = append(written, second.fill(2, "c")...)
		require.NoError(t, second.store.Pack(t.Context()))
	}
	for _, a := range []*agent{behind, strayed, empty} {
		require.NoError(t, a.Restore(t.Context()))
		require.NoError(t, a.Refill(t.Context(), time.Now()))
		a.Lead(2)
		a.Commit(a.Offsets().End)
		require.Equal(t, written, a.consume())
	}
}

func TestRefillLeavesALogOfALaterHistoryAlone(t *testing.T) {
	w := newWorld(t)
	lost, elected := w.leader(keepAll()), w.agent(keepAll())
	written := lost.fill(1, "a")
	elected.follow(lost)
	lost.fill(3, "b")
	require.NoError(t, lost.store.Pack(t.Context()))
	elected.Lead(1)
	written = append(written, elected.fill(1, "c")...)
	elected.Follow()
	require.NoError(t, elected.Refill(t.Context(), time.Now()))
	require.EqualValues(t, 2, elected.Offsets().End)
	require.Equal(t, written, elected.consume())
}

func TestDamagedAndMissingObjectsAreUploadedAgainFromTheDisk(t *testing.T) {
	for _, pinned := range []bool{false, true} {
		w, config := newWorld(t), keepAll()
		config.Pinned = pinned
		a := w.leader(config)
		a.putInTransaction(7, "key", "aborted")
		written := a.fill(6, "a")
		a.endTransaction(7, false)
		a.flush()
		if pinned {
			require.NoError(t, a.hot.StorePrefix(8, 0, a.scanner(0, 8)))
			a.settle()
			require.EqualValues(t, 8, a.Offsets().LocalStart)
		}
		for _, remove := range []bool{false, true} {
			w.harm(".seg", remove)
			mended, err := a.MendBucket(t.Context())
			require.NoError(t, err)
			require.Equal(t, 2, mended)
			a.requireSoundBucket()
			require.Equal(t, written, w.successor(keepAll(), 0).consume())
		}
	}
}

func TestObjectIsNotReplacedByItsRecordsFromBeforeACompaction(t *testing.T) {
	w := newWorld(t)
	a := w.leader(compacted())
	a.replays.RLock() // keeps the segment on the disk
	defer a.replays.RUnlock()
	a.fill(4, "a")
	a.flush()
	require.NoError(t, a.tend())
	require.Positive(t, a.Offsets().CompactedEnd)
	require.Zero(t, a.Offsets().LocalStart)
	w.harm(".seg", true)
	mended, err := a.MendBucket(t.Context())
	require.NoError(t, err)
	require.Zero(t, mended)
}

func TestDamagedObjectsThatStopCompactionAreRepairedUnasked(t *testing.T) {
	w := newWorld(t)
	a := w.leader(compacted())
	written := a.fill(4, "a")
	a.flush()
	w.harm(".seg", false)
	for range 3 {
		w.pass(time.Minute)
		a.settle()
	}
	require.Equal(t, written[3:], a.consume())
}

func TestDamagedLastObjectDoesNotStopTheNextLeadersUploads(t *testing.T) {
	w := newWorld(t)
	first, next := w.leader(keepAll()), w.agent(keepAll())
	first.fill(2, "a")
	first.flush()
	next.follow(first)
	w.harm(".seg", true)
	next.Lead(1)
	next.fill(1, "b")
	next.flush()
	require.EqualValues(t, 3, next.Offsets().ManifestEnd)
}

func TestLeaderWritesADamagedOrMissingManifestAgainOnceConfirmed(t *testing.T) {
	for _, remove := range []bool{false, true} {
		w := newWorld(t)
		a := w.leader(evictAtOnce())
		written := a.fill(5, "a")
		a.settle()
		w.harm("manifest", remove)
		a.deposed.Store(true)
		written = append(written, a.fill(5, "b")...)
		a.age()
		require.ErrorIs(t, a.Flush(t.Context()), cold.ErrCorrupt)
		a.settle()
		a.deposed.Store(false)
		for range 2 {
			w.pass(time.Minute)
			a.settle()
		}
		a.flush()
		require.Equal(t, written, w.successor(keepAll(), 1).consume())
	}
}

func TestLostManifestIsNotTakenForAnEmptyPartition(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	a.fill(8, "a")
	a.flush()
	w.harm("manifest", true)
	require.ErrorContains(t, w.agent(keepAll()).Fence(t.Context(), 1), "restore it from the bucket's versions")
	count, _ := w.objects("manifest")
	require.Zero(t, count)
}
