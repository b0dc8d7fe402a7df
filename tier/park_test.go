package tier

import (
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/cold"
)

func (a *agent) park() ParkedTail {
	require.True(a.t, a.FitsPack())
	tails, err := a.store.Park(a.t.Context(), []*Log{a.Log})
	require.NoError(a.t, err)
	return tails[0]
}

func (a *agent) resume(tail ParkedTail, epoch int32) {
	a.Follow()
	require.NoError(a.t, a.Restore(a.t.Context()))
	require.NoError(a.t, a.Unpark(a.t.Context(), tail))
	a.Lead(epoch)
}

func (w *world) packs() int {
	count, _ := w.objects(".pack")
	return count
}

func TestAParkedTailKeepsItsTransactionsAndItsPackGoesOnceUploaded(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	written := a.fill(3, "a")
	a.putInTransaction(7, "key", "aborted after the flush")
	a.flush()
	require.Zero(t, a.park())
	a.endTransaction(7, false)
	written = append(written, a.fill(6, "b")...)
	open := a.putInTransaction(8, "key", "open")
	tail := a.park()

	next := w.agent(keepAll(), func(o *Options) { o.AgentID = a.options.AgentID })
	next.resume(tail, 1)
	require.Equal(t, written, next.consume())
	require.Equal(t, open, next.Offsets().Stable)
	require.NoError(t, next.store.trimPacks(t.Context()))
	require.Equal(t, 1, w.packs())

	next.settle()
	require.NoError(t, next.store.trimPacks(t.Context()))
	require.Zero(t, w.packs())
	last := w.agent(keepAll())
	last.resume(tail, 2)
	require.Equal(t, written, last.consume())
}

func TestAParkedTailContinuesAManifestThatHasGrownSince(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	written := a.fill(6, "a")
	tail := a.park()
	require.NoError(t, a.uploadRolled())
	require.Less(t, a.Offsets().ManifestEnd, tail.End)
	require.Positive(t, a.Offsets().ManifestEnd)

	next := w.agent(keepAll())
	next.resume(tail, 1)
	require.Equal(t, written, next.consume())
}

func TestAParkedTailReplacesOtherRecordsAndSparesItsOwn(t *testing.T) {
	w := newWorld(t)
	a, stale := w.agent(keepAll()), w.leader(keepAll())
	a.Lead(1)
	stale.fill(5, "never committed")
	written := a.fill(3, "a")
	tail := a.park()
	stale.resume(tail, 2)
	require.Equal(t, written, stale.consume())

	written = append(written, a.fill(1, "b")...)
	a.resume(tail, 3)
	require.Equal(t, written, a.consume())
}

func TestADamagedParkedTailIsNotServed(t *testing.T) {
	w := newWorld(t)
	a := w.leader(keepAll())
	a.fill(2, "a")
	tail := a.park()
	data, _, err := w.bucket.Get(t.Context(), tail.Pack)
	require.NoError(t, err)
	data[tail.Position+15] ^= 1 // the leader epoch, which the batch's own checksum leaves out
	require.NoError(t, w.bucket.Put(t.Context(), tail.Pack, bucket.Bytes(data)))

	next := w.agent(keepAll())
	err = next.Unpark(t.Context(), tail)
	require.ErrorIs(t, err, cold.ErrCorrupt)
	require.ErrorContains(t, err, tail.Pack)
	require.ErrorContains(t, err, "firn cluster recover")
	require.Zero(t, next.Offsets().End)
}

func TestALongTailDoesNotFitAPack(t *testing.T) {
	config := keepAll()
	config.SegmentBytes = 0
	a := newWorld(t).leader(config)
	a.put("key", string(make([]byte, maxParkedTailBytes)))
	require.False(t, a.FitsPack())
}

func TestPacksThatARecoveryLeftAreNotDeleted(t *testing.T) {
	w := newWorld(t)
	lost := w.leader(keepAll())
	lost.fill(1, "a")
	require.NoError(t, lost.store.Pack(t.Context()))
	next := w.agent(keepAll(), func(o *Options) { o.Era++ })
	require.NoError(t, next.store.trimPacks(t.Context()))
	require.Equal(t, 1, w.packs())
}
