package tier

import (
	"cmp"
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/cold"
	"firn/tier/hot"
	"firn/tier/producer"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// maxMarkerRunBytes is the longest run of batches that a follower takes for markers when its disk is full.
const maxMarkerRunBytes = 4096

// Log is one partition's records. It is safe for concurrent use, except that its owner runs
// Append, Replicate, Truncate, Reset, Restore, Lead and Follow one at a time.
// Only methods that take a context wait for the bucket.
type Log struct {
	store *Store
	id    ID
	hot   *hot.Log
	// restored hands the manifest that Restore read to the term that follows.
	restored atomic.Pointer[cold.Partition]
	config   atomic.Pointer[Config]
	term     atomic.Pointer[term] // nil on a follower

	ctx    context.Context // ends when the log is removed or the store closes
	cancel context.CancelFunc

	uploadTurn, mirrorTurn turn
	// syncWanted asks the next tidying to honour flush.ms.
	syncWanted atomic.Bool
	// hurried asks for a roll once the rolled segments are uploaded.
	hurried atomic.Bool
	// unwantedEnd is how far the disk budget wants the log evicted.
	unwantedEnd atomic.Int64
	// mendFailed says that the last attempt to repair a segment left damage.
	mendFailed atomic.Bool
	// replays keeps segments on the disk while somebody reads the whole log.
	replays sync.RWMutex
	scanned scanned
}

// A term is one leadership.
type term struct {
	epoch  int32
	start  int64
	ctx    context.Context
	cancel context.CancelFunc
	cold   *cold.Partition
	// agreedEnd is a manifest end at which the bucket's history is known to be this log's. The upload turn guards it.
	agreedEnd int64
	// upkeepSeen is cleared to have the next scan consider upkeep, which it otherwise does every few seconds.
	upkeepSeen atomic.Bool
	tending    atomic.Bool
	// objectsRead is when the objects were last searched for damage in vain.
	objectsRead period
	// hurriedAt is the high watermark when the upload lane last found nothing to upload for a hurried log.
	hurriedAt int64
	// The scan first saw committed bytes waiting at unsavedOffset at this time.
	unsavedOffset, unsavedSinceMs int64
}

func (s *Store) openLog(id ID, config *Config) (*Log, error) {
	local, err := s.disk.Open(id, config.hot())
	if err != nil {
		return nil, err
	}
	l := &Log{store: s, id: id, hot: local, uploadTurn: newTurn(), mirrorTurn: newTurn()}
	l.ctx, l.cancel = context.WithCancel(s.ctx)
	l.config.Store(config)
	return l, nil
}

func (l *Log) coldID() cold.ID { return cold.ID{TopicID: l.id.TopicID, Index: l.id.Index} }

func (l *Log) newCold() *cold.Partition { return l.store.cold.Partition(l.coldID()) }

func (l *Log) remove() error {
	l.Follow()
	l.cancel()
	l.store.tidying.forget(l)
	l.store.mirroring.forget(l)
	l.store.mendingDisk.forget(l)
	return l.hot.Remove()
}

// ID names the log's partition.
func (l *Log) ID() ID { return l.id }

// Offsets returns the log's offsets at one moment.
func (l *Log) Offsets() Offsets { return l.hot.Offsets() }

// Configure applies new topic settings.
func (l *Log) Configure(config Config) {
	resolved := config.resolved()
	if old, t := l.config.Swap(resolved), l.term.Load(); t != nil && *old != *resolved {
		t.upkeepSeen.Store(false)
	}
	l.hot.Configure(resolved.hot())
}

// Lead begins an epoch at the log's end, and with it the uploads and the upkeep of the bucket's copy.
func (l *Log) Lead(leaderEpoch int32) {
	if current := l.term.Load(); current != nil && current.epoch == leaderEpoch {
		return
	}
	restored := l.restored.Swap(nil)
	l.Follow()
	l.hot.ForgetPackedPastEnd()
	next := &term{epoch: leaderEpoch, start: l.Offsets().End, cold: cmp.Or(restored, l.newCold())}
	next.ctx, next.cancel = context.WithCancel(l.ctx)
	l.term.Store(next)
}

// Follow ends a leadership and cancels its work in the bucket.
func (l *Log) Follow() {
	l.restored.Store(nil)
	ended := l.term.Swap(nil)
	if ended == nil {
		return
	}
	ended.cancel()
	for _, n := range []*lane{l.store.uploading, l.store.retaining, l.store.compacting, l.store.mendingBucket} {
		n.forget(l)
	}
}

func (l *Log) notLeader() error {
	return kafkaerr.New(kerr.NotLeaderForPartition, "agent %d does not lead %s", l.store.options.AgentID, l.id)
}

// Learn tells a follower what the bucket holds, and so what it may evict.
func (l *Log) Learn(tiers Tiers) {
	l.restored.Store(nil) // another leader has had the manifest since
	l.hot.Advance(tiers)
}

// advance records what the leader found or put in the bucket.
func (l *Log) advance(tiers Tiers) {
	if l.hot.Advance(tiers) {
		l.store.options.Authority.TiersChanged(l.id)
	}
}

// SetStart raises the log start to an offset that the metadata already holds.
func (l *Log) SetStart(offset int64) { l.hot.Advance(Tiers{Start: offset}) }

// Append checks a batch against its producer's state, stamps its offset and epoch in place, and writes it.
func (l *Log) Append(b batch.Batch, origin producer.Origin, now time.Time) (Appended, error) {
	t := l.term.Load()
	if t == nil {
		return Appended{}, l.notLeader()
	}
	if !b.IsControl() {
		if err := l.admit(len(b), false); err != nil {
			return Appended{}, err
		}
	}
	appended, err := l.hot.Append(b, origin, t.epoch, now)
	if err == nil {
		err = l.syncIfDue()
	}
	return appended, l.store.storageError(err)
}

// syncIfDue honours flush.messages. If it fails, the write stays in the log although its writer gets an error.
// Coordinators cannot live with that, so a pinned log leaves it to the next write to try again.
func (l *Log) syncIfDue() error {
	config := l.config.Load()
	if config.FlushMessages == math.MaxInt64 {
		return nil
	}
	if o := l.Offsets(); o.End-o.Synced < config.FlushMessages {
		return nil
	}
	if _, err := l.Sync(); !config.Pinned {
		return err
	}
	return nil
}

// Replicate writes the leader's batches, which must start at the log's end.
func (l *Log) Replicate(batches []byte, now time.Time) error {
	if !onlyMarkers(batches) {
		if err := l.admit(len(batches), true); err != nil {
			return err
		}
	}
	if err := l.hot.Replicate(batches, now); err != nil {
		return l.store.storageError(err)
	}
	return l.syncIfDue()
}

func onlyMarkers(batches []byte) bool {
	if len(batches) > maxMarkerRunBytes {
		return false
	}
	for b := range batch.All(batches) {
		if !b.IsControl() {
			return false
		}
	}
	return true
}

// Commit raises the high watermark.
func (l *Log) Commit(highWatermark int64) { l.hot.Commit(highWatermark) }

// Sync makes everything written so far durable and returns its end. Appends go on meanwhile.
func (l *Log) Sync() (syncedEnd int64, err error) {
	syncedEnd, err = l.hot.Sync()
	return syncedEnd, l.store.storageError(err)
}

// Truncate drops the batch that holds end and all after it. Below the local start it leaves an empty log at 0.
func (l *Log) Truncate(end int64) error { return l.store.storageError(l.hot.Truncate(end)) }

// LastEpoch is the leader epoch of the last batch that the log has or was seeded past, or -1.
func (l *Log) LastEpoch() int32 { return l.hot.Epochs().Last() }

// epochs includes the current term, in which nothing may have been written yet.
func (l *Log) epochs() hot.Epochs {
	epochs := l.hot.Epochs()
	if t := l.term.Load(); t != nil {
		return epochs.With(t.epoch, t.start)
	}
	return epochs
}

// EndOfEpoch returns the greatest known epoch up to the given one, and where it ends; -1 twice if it is above all.
func (l *Log) EndOfEpoch(epoch int32) (found int32, end int64) {
	end = l.Offsets().End
	return l.epochs().End(epoch, end)
}

// EpochAt is the leader epoch of an offset, or -1.
func (l *Log) EpochAt(offset int64) int32 { return l.epochs().At(offset) }

// Seed is where a new replica starts, with the producers and leader epochs of all that came before.
type Seed struct {
	Offset int64
	State  []byte
}

// Seed returns the last segment boundary that the bucket has reached.
func (l *Log) Seed() (Seed, error) {
	l.replays.RLock()
	defer l.replays.RUnlock()
	o := l.Offsets()
	offset := o.LocalStart
	for _, s := range l.hot.Segments(nil) {
		if s.End <= o.ManifestEnd && !s.Active {
			offset = s.End
		}
	}
	point, err := l.hot.HistoryAt(offset)
	return Seed{Offset: point.Offset, State: point.History}, l.store.storageError(err)
}

// Reset drops everything and continues from a seed.
func (l *Log) Reset(seed Seed) error {
	l.unwantedEnd.Store(0)
	l.mendFailed.Store(false)
	return l.store.storageError(l.hot.Reset(seed.Offset, seed.State))
}

// Lost reports that the log was shorter at its opening than what it had synced or seen committed, so it is not whole.
func (l *Log) Lost() bool { return l.hot.Lost() }

// Hurry has the log rolled and uploaded soon. The roll waits for the upload of segments that are rolled already,
// so that a bucket that is down does not cause a heap of tiny ones.
func (l *Log) Hurry() {
	manifestEnd := l.Offsets().ManifestEnd
	segments := l.hot.Segments(nil)
	if slices.ContainsFunc(segments, func(s hot.Segment) bool { return !s.Active && s.End > manifestEnd }) {
		l.hurried.Store(true)
	} else {
		l.hot.Roll()
	}
	l.store.tidying.add(l)
	if l.term.Load() != nil {
		l.store.uploading.add(l)
	}
}

// OpenTransaction reports whether a producer has a transaction open here in that epoch.
func (l *Log) OpenTransaction(producerID int64, epoch int16) (open bool) {
	l.hot.Producers(func(state *producer.State) { open = state.OpenTransaction(producerID, epoch) })
	return open
}

// Producers describes the producers that the log remembers.
func (l *Log) Producers() (described []producer.Description) {
	l.hot.Producers(func(state *producer.State) { described = state.Describe() })
	return described
}

// leading returns the current term and a context that ends with it or with ctx.
func (l *Log) leading(ctx context.Context) (*term, context.Context, context.CancelFunc, error) {
	t := l.term.Load()
	if t == nil {
		return nil, nil, nil, l.notLeader()
	}
	ctx, cancel := context.WithCancel(ctx)
	stop := context.AfterFunc(t.ctx, cancel)
	return t, ctx, func() { stop(); cancel() }, nil
}
