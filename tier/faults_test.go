package tier

import (
	"context"
	"errors"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/bucket/buckettest"
	"firn/tier/producer"
	"firn/wire/batch"
)

// stall holds the first call of one kind until release, and lets it through even if its caller has given up.
func stall(b *buckettest.Faulty, op buckettest.Op) (stalled <-chan struct{}, release func()) {
	reached, released := make(chan struct{}), make(chan struct{})
	var taken atomic.Bool
	b.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == op && taken.CompareAndSwap(false, true) {
			close(reached)
			select {
			case <-released:
			case <-time.After(patience):
			}
		}
		return do()
	})
	return reached, sync.OnceFunc(func() { close(released) })
}

func failing(op buckettest.Op) buckettest.Hook {
	return func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == op {
			return buckettest.ErrDown
		}
		return do()
	}
}

func TestT1StalledUploadOfADeposedLeaderChangesNothing(t *testing.T) {
	for _, op := range []buckettest.Op{buckettest.Put, buckettest.PutIf} {
		w := newWorld(t)
		old, next := w.leader(keepAll()), w.agent(keepAll())
		written := old.fill(2, "a")
		next.follow(old)
		stalled, release := stall(old.bucket, op)
		finished := make(chan error)
		go func() { finished <- old.Flush(t.Context()) }()
		<-stalled
		next.Lead(1)
		written = append(written, next.fill(1, "b")...)
		next.flush()
		release()
		require.Error(t, <-finished)
		require.Equal(t, written, w.successor(keepAll(), 2).consume())
	}
}

func TestT2EarliestOffsetIsInTheBucketAfterARestart(t *testing.T) {
	a := newWorld(t).leader(evictAtOnce())
	written := a.fill(20, "a")
	a.settle()
	a.restart()
	a.Lead(1)
	a.settle()
	require.Positive(t, a.Offsets().LocalStart)
	require.Zero(t, a.Offsets().Start)
	require.Equal(t, written, a.consume())
	require.Zero(t, a.confirms.Load(), "there was nothing to delete")
}

func TestT3AbortIsListedWhicheverTierHasItsMarker(t *testing.T) {
	w := newWorld(t)
	first, rebuilt := w.leader(evictAtOnce()), w.agent(evictAtOnce())
	first.putInTransaction(7, "key", "aborted")
	written := first.fill(10, "a")
	first.settle()
	first.endTransaction(7, false)
	rebuilt.follow(first)
	require.Positive(t, rebuilt.Offsets().LocalStart)
	first.Follow()
	rebuilt.Lead(1)
	require.Equal(t, written, rebuilt.consume(), "the marker is on the disk")
	rebuilt.flush()
	require.Equal(t, written, w.successor(keepAll(), 2).consume(), "the marker is in a later object")
}

func TestT4T7ColdReadsOfManyPartitionsRunTogetherAndOutliveTheirCalls(t *testing.T) {
	a := newWorld(t).leader(evictAtOnce())
	var logs []*Log
	for index := range int32(4) {
		l, err := a.store.Log(ID{TopicID: orders.TopicID, Topic: orders.Topic, Index: index}, a.config)
		require.NoError(t, err)
		l.Lead(0)
		a.Log, logs = l, append(logs, l)
		a.fill(5, "a")
	}
	a.settle()
	arrived, release := make(chan struct{}, 100), make(chan struct{})
	a.bucket.SetHook(func(ctx context.Context, _ buckettest.Call, do func() error) error {
		arrived <- struct{}{}
		select {
		case <-release:
		case <-ctx.Done():
		}
		return do()
	})
	request := ReadRequest{Limit: 5, MaxBytes: 1 << 20}
	for _, l := range logs {
		_, err := l.Read(request)
		require.ErrorIs(t, err, ErrPending)
	}
	require.Eventually(t, func() bool { return len(arrived) >= len(logs) }, patience, time.Millisecond)
	a.put("key", "a write while the bucket hangs")
	hotRecords, err := a.Read(ReadRequest{Offset: 5, Limit: 6, MaxBytes: 1 << 20})
	require.NoError(t, err)
	require.NotEmpty(t, recordBytes(t, hotRecords))
	close(release)
	for _, a.Log = range logs {
		records, err := a.read(request)
		require.NoError(t, err)
		require.Positive(t, records.Size)
	}
}

func TestT5OnlyExpiredOffsetsAreOutOfRange(t *testing.T) {
	config := evictAtOnce()
	config.RetentionBytes = 20_000
	a := newWorld(t).leader(config)
	a.fill(1, "a")
	var done atomic.Bool
	var readers sync.WaitGroup
	var errs [2]error
	for i, oldest := range []func(Offsets) int64{func(o Offsets) int64 { return o.Start }, func(o Offsets) int64 { return o.LocalStart }} {
		readers.Go(func() {
			for errs[i] == nil && !done.Load() {
				o := a.Offsets()
				records, err := a.read(ReadRequest{Offset: oldest(o), Limit: o.Committed, MaxBytes: 1000, WithAborted: true})
				if records.Part.Release != nil {
					records.Part.Release()
				}
				if !errors.Is(err, kerr.OffsetOutOfRange) || oldest(o) >= a.Offsets().Start {
					errs[i] = err
				}
				time.Sleep(50 * time.Microsecond)
			}
		})
	}
	for range 25 {
		a.fill(5, "a")
		a.settle()
	}
	done.Store(true)
	readers.Wait()
	require.NoError(t, errors.Join(errs[:]...))
	require.Positive(t, a.Offsets().Start)
}

func TestT6T8FailedUploadsCountForNothingAndAreSwept(t *testing.T) {
	w, config := newWorld(t), evictAtOnce()
	config.RetentionBytes = 21_000
	a := w.leader(config)
	written := a.fill(20, "a")
	a.bucket.SetHook(failing(buckettest.PutIf))
	for range 5 {
		a.settle()
		w.pass(time.Minute)
	}
	require.Zero(t, a.Offsets().LocalStart)
	a.kill()
	a.bucket.SetHook(failing(buckettest.Get))
	a.Lead(1)
	a.Commit(20)
	a.settle()
	a.bucket.SetHook(nil)
	for range 3 {
		w.pass(2 * time.Hour)
		a.settle()
	}
	require.Equal(t, written, a.consume())
	_, named := a.Sizes()
	_, stored := w.objects(".seg")
	require.Equal(t, named, stored)
}

func TestT9QuietAndFutureRecordsLeaveTheDisk(t *testing.T) {
	for _, ahead := range []time.Duration{0, 1000 * time.Hour} {
		w, config := newWorld(t), keepAll()
		config.LocalRetentionMs = 1000
		a := w.leader(config)
		a.commit(batch.Build(batch.NoProducer, []batch.Record{{Timestamp: w.now().Add(ahead).UnixMilli(), Value: []byte("v")}}))
		a.settle()
		require.Zero(t, a.Offsets().ManifestEnd)
		w.pass(2 * time.Second)
		a.settle()
		require.Zero(t, a.store.Usage().UsedBytes)
		require.Equal(t, []seen{{0, "", "v"}}, a.consume())
	}
}

func TestC1ReturningReplicaDoesNotBringBackADeletedKey(t *testing.T) {
	w := newWorld(t)
	leader, away := w.leader(compacted()), w.agent(compacted())
	leader.put("gone", "old")
	kept := seen{leader.putInTransaction(7, "kept", "v"), "kept", "v"}
	away.follow(leader)
	leader.put("gone", "")
	leader.endTransaction(7, true)
	for range 4 {
		w.pass(2 * time.Hour)
		leader.settle()
	}
	require.Equal(t, []seen{kept}, leader.consume())
	away.follow(leader)
	leader.Follow()
	away.Lead(1)
	require.Equal(t, []seen{kept}, away.consume())
	require.Equal(t, away.Offsets().End, away.Offsets().Stable)
}

func TestX1RetryIsRecognisedAfterRestoringFromTheBucket(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	a.fill(1, "a")
	idempotent := func() batch.Batch { return batch.Build(batch.Producer{ID: 9}, a.record("key", strings.Repeat("v", 9))) }
	a.commit(idempotent())
	a.flush()
	next := w.successor(keepAll(), 5)
	again, err := next.Append(idempotent(), producer.FromClient, w.now())
	require.NoError(t, err)
	require.True(t, again.Duplicate)
	require.EqualValues(t, 1, again.Base)
	found, end := next.EndOfEpoch(3)
	require.Equal(t, []int64{0, 2}, []int64{int64(found), end})
}
