package store

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/metadata"
	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
)

func noRecords([16]byte, int32) int64 { return 0 }

func (a *testAgent) awaitSnapshot() {
	a.t.Helper()
	a.Lead(true)
	revision := a.Image().Revision
	require.NoError(a.t, a.await(within(a.t, patience), func() bool { return a.snapshotRevision >= revision }))
}

func TestAParkedClusterResumesFromTheBucketAlone(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 3)
	a := agents[0]
	a.elect(votersOf(agents...))
	a.mark(1)
	a.untilFresh(a.Park)
	for _, other := range agents {
		eventually(t, other.Parked)
		_, err := other.Commit(t.Context(), other.Image(), nil)
		require.ErrorIs(t, err, ErrNewLife)
	}
	parked := a.Image()
	halt(agents...)

	next := []*testAgent{newAgent(t, b), newAgent(t, b), agents[1]}
	start(t, next...)
	for _, resumed := range next {
		img := resumed.Image()
		require.Equal(t, parked.Cluster.ID, img.Cluster.ID)
		require.Equal(t, parked.Cluster.Life+1, img.Cluster.Life)
		require.EqualValues(t, 1, img.Cluster.NextProducerID)
		require.Greater(t, img.Revision, parked.Revision)
	}
}

func TestAParkCutShortAtAnyStepIsFinishedByTheNextStart(t *testing.T) {
	t.Parallel()
	for _, failing := range []string{snapshotPrefix, descriptorKey} {
		t.Run(failing, func(t *testing.T) {
			t.Parallel()
			b, agents := startFleet(t, 1)
			a := agents[0]
			a.mark(1)
			ctx, cancel := context.WithCancel(within(t, patience))
			b.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
				if call.Op == buckettest.PutIf && strings.HasPrefix(call.Key, failing) {
					cancel()
					return buckettest.ErrDown
				}
				return do()
			})
			require.ErrorIs(t, a.Park(ctx, a.Image()), context.Canceled)
			require.False(t, a.Parked())
			a.halt()
			b.SetHook(nil)
			start(t, a)
			require.EqualValues(t, 2, a.Image().Cluster.Life)
			sees(t, 1, a)
		})
	}
}

func TestAFounderThatCrashedBeforeSeedingCarriesOn(t *testing.T) {
	t.Parallel()
	b := buckettest.New(t)
	a := newAgent(t, b)
	b.SetHook(func(_ context.Context, call buckettest.Call, do func() error) error {
		if call.Op == buckettest.PutIf && call.Key == descriptorKey {
			return errors.Join(do(), buckettest.ErrDown)
		}
		return do()
	})
	require.ErrorIs(t, a.open(within(t, patience)), buckettest.ErrDown)
	b.SetHook(nil)
	start(t, a)
	a.mark(1)
}

func TestSnapshotsFollowChangesOnlyAndOldOnesGo(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 1)
	a := agents[0]
	for mark := range int64(snapshotsKept + 2) {
		a.mark(mark)
		require.NoError(t, a.snapshot())
	}
	names, err := listSnapshots(t.Context(), b)
	require.NoError(t, err)
	require.Len(t, names, snapshotsKept)

	a.mark(99)
	a.awaitSnapshot()
	puts := b.Count(buckettest.Put, buckettest.PutIf)
	_, err = a.Commit(t.Context(), a.Image(), nil)
	require.NoError(t, err)
	require.Never(t, func() bool { return b.Count(buckettest.Put, buckettest.PutIf) > puts }, snapshotInterval+time.Second/2, 50*time.Millisecond)
}

func TestALiveFleetVetoesARecovery(t *testing.T) {
	t.Parallel()
	b, agents := startFleet(t, 1)
	r, err := PlanRecovery(t.Context(), b)
	require.NoError(t, err)
	require.ErrorIs(t, r.Begin(t.Context(), patience), ErrAlive)
	agents[0].mark(1)
	d, _, err := readDescriptor(t.Context(), b)
	require.NoError(t, err)
	require.EqualValues(t, 1, d.Era)
}

func TestNewAgentsWaitForARecoveryWhichCanBeRepeated(t *testing.T) {
	t.Parallel()
	b, lost := startFleet(t, 1)
	lost[0].mark(1)
	lost[0].awaitSnapshot()
	lost[0].Lead(false)
	lost[0].mark(2)
	last := lost[0].Image()
	halt(lost...)

	fresh := newAgent(t, b)
	require.ErrorIs(t, fresh.open(within(t, time.Second)), context.DeadlineExceeded)
	opened := make(chan error, 1)
	go func() { opened <- fresh.open(within(t, patience)) }()

	begin := func() (r *Recovery) {
		eventually(t, func() (ok bool) {
			r, _ = PlanRecovery(t.Context(), b)
			return r != nil && r.Begin(t.Context(), time.Second/2) == nil
		})
		return r
	}
	interrupted, second := begin(), begin()
	require.EqualValues(t, 1, second.LostEra)
	require.NoError(t, second.Finish(t.Context(), noRecords))
	require.Error(t, interrupted.Finish(t.Context(), noRecords))

	require.NoError(t, <-opened)
	start(t, lost...)
	for _, a := range []*testAgent{fresh, lost[0]} {
		require.Equal(t, second.Era, a.Image().Cluster.Era)
		require.Greater(t, a.Image().Revision, last.Revision)
		require.Greater(t, a.Image().Cluster.NextProducerID, last.Cluster.NextProducerID)
	}
}

func TestAnAgentOfALostEraStopsOnceItSeesTheBucket(t *testing.T) {
	t.Parallel()
	b := buckettest.New(t)
	view := buckettest.Wrap(b)
	zombie := newAgent(t, view)
	start(t, zombie)
	view.SetDown(true)
	r, err := PlanRecovery(t.Context(), b)
	require.NoError(t, err)
	require.NoError(t, r.Begin(t.Context(), 0))
	require.NoError(t, r.Finish(t.Context(), noRecords))
	_, before, err := readDescriptor(t.Context(), b)
	require.NoError(t, err)

	require.Error(t, zombie.Park(within(t, time.Second/2), zombie.Image()))
	view.SetDown(false)
	eventually(t, func() bool { return errors.Is(zombie.Err(), ErrNewLife) })
	require.False(t, zombie.Parked(), "its logs are not in the recovered bucket")
	_, after, err := readDescriptor(t.Context(), b)
	require.NoError(t, err)
	require.Equal(t, before, after)
}

func TestABucketThatFirnCannotReadIsRefusedByName(t *testing.T) {
	t.Parallel()
	snapshot, err := (&entry{Revision: 1, Checkpoint: true, base: metadata.Founded("id", 1)}).encode()
	require.NoError(t, err)
	for want, object := range map[string][2]string{
		"upgrade Firn":            {descriptorKey, `{"format": 2}`},
		"not written by Firn":     {descriptorKey, `<html>`},
		"but no " + descriptorKey: {fmt.Sprintf(snapshotKeyFormat, 1, 1, 1), string(snapshot)},
	} {
		b := buckettest.New(t)
		require.NoError(t, b.Put(t.Context(), object[0], bucket.Bytes([]byte(object[1]))))
		require.ErrorContains(t, newAgent(t, b).open(within(t, patience)), want)
	}
}
