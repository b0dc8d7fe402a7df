package tier

import (
	"context"
	"log/slog"
	"math"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/tier/bucket/buckettest"
	"firn/tier/producer"
	"firn/wire/batch"
)

const patience = time.Minute

var orders = ID{TopicID: [16]byte{1}, Topic: "orders"}

func keepAll() Config {
	return Config{SegmentBytes: 4096, Delete: true, RetentionMs: -1, RetentionBytes: -1, LocalRetentionMs: -2, LocalRetentionBytes: -2}
}

func evictAtOnce() Config {
	c := keepAll()
	c.LocalRetentionBytes = 0
	return c
}

func compacted() Config {
	c := keepAll()
	c.Delete, c.Compact, c.DeleteRetentionMs, c.MinCleanableRatio = false, true, time.Hour.Milliseconds(), 0.01
	return c
}

// A world is a bucket and a clock. The clock starts at the real time, which is what stamps the bucket's objects.
type world struct {
	t      *testing.T
	bucket *buckettest.Faulty
	nowMs  atomic.Int64
	agents int32
}

func newWorld(t *testing.T) *world {
	w := &world{t: t, bucket: buckettest.New(t)}
	w.nowMs.Store(time.Now().UnixMilli())
	return w
}

func (w *world) now() time.Time       { return time.UnixMilli(w.nowMs.Load()) }
func (w *world) pass(d time.Duration) { w.nowMs.Add(d.Milliseconds()) }

func (w *world) objects(suffix string) (count int, sizeBytes int64) {
	require.NoError(w.t, w.bucket.List(w.t.Context(), "", func(o bucket.Object) error {
		if strings.HasSuffix(o.Key, suffix) {
			count, sizeBytes = count+1, sizeBytes+o.SizeBytes
		}
		return nil
	}))
	return count, sizeBytes
}

// An agent is a Store with one log, whose scans the test runs by hand.
type agent struct {
	*Log
	w       *world
	t       *testing.T
	bucket  *buckettest.Faulty
	options Options
	config  Config
	scans   *scanner

	deposed            atomic.Bool
	confirms, needRoom atomic.Int32
}

func (w *world) agent(config Config, change ...func(*Options)) *agent {
	w.agents++
	a := &agent{w: w, t: w.t, bucket: buckettest.Wrap(w.bucket), config: config}
	a.options = Options{
		Dir: w.t.TempDir(), Bucket: a.bucket, AgentID: w.agents, Era: 1, Authority: a, Logger: slog.New(slog.DiscardHandler), Now: w.now,
		Volume: func(string) (int64, int64, error) { return 1 << 40, 1 << 39, nil },
	}
	for _, fn := range change {
		fn(&a.options)
	}
	a.start()
	w.t.Cleanup(func() { require.NoError(w.t, a.store.Close()) })
	return a
}

func (w *world) leader(config Config, change ...func(*Options)) *agent {
	a := w.agent(config, change...)
	a.Lead(0)
	return a
}

// successor is an agent with an empty disk that takes over from the bucket alone.
func (w *world) successor(config Config, epoch int32) *agent {
	a := w.agent(config)
	require.NoError(w.t, a.Restore(w.t.Context()))
	a.Lead(epoch)
	return a
}

func (a *agent) Confirm(context.Context, ID, int32) (Config, error) {
	if a.confirms.Add(1); a.deposed.Load() {
		return Config{}, a.notLeader()
	}
	return a.config, nil
}
func (a *agent) TiersChanged(ID) {}
func (a *agent) NeedRoom(ID)     { a.needRoom.Add(1) }

func (a *agent) start() {
	store, err := newStore(a.options)
	require.NoError(a.t, err)
	a.scans = &scanner{store: store}
	a.Log, err = store.Log(orders, a.config)
	require.NoError(a.t, err)
}

func (a *agent) restart() {
	require.NoError(a.t, a.store.Close())
	a.start()
}

// kill starts again without closing the logs.
func (a *agent) kill() {
	a.store.cancel()
	a.store.spawned.Wait()
	a.store.cold.Close()
	a.store.disk.CloseIdleFiles()
	a.store.disk.CloseIdleFiles()
	a.start()
}

func (a *agent) configure(change func(*Config)) {
	change(&a.config)
	a.Configure(a.config)
}

// settle runs enough scans for a roll, an upload, a pass of upkeep and an eviction, each with the work it starts.
func (a *agent) settle() {
	for range 5 {
		a.scans.scan()
		a.store.spawned.Wait()
	}
}

func (a *agent) flush() { require.NoError(a.t, a.Flush(a.t.Context())) }

func (a *agent) record(key, value string) []batch.Record {
	r := batch.Record{Timestamp: a.w.nowMs.Load(), Key: []byte(key)}
	if value != "" {
		r.Value = []byte(value)
	}
	return []batch.Record{r}
}

func (a *agent) commit(b batch.Batch) int64 {
	appended, err := a.Append(b, producer.FromCoordinator, a.w.now())
	require.NoError(a.t, err)
	a.Commit(appended.End)
	return appended.Base
}

func (a *agent) put(key, value string) int64 {
	return a.commit(batch.Build(batch.NoProducer, a.record(key, value)))
}

func (a *agent) putInTransaction(producerID int64, key, value string) int64 {
	return a.commit(batch.Build(batch.Producer{ID: producerID, Transactional: true}, a.record(key, value)))
}

func (a *agent) endTransaction(producerID int64, commit bool) int64 {
	return a.commit(batch.BuildMarker(batch.Marker{ProducerID: producerID, Commit: commit}, a.w.nowMs.Load()))
}

// fill writes records of about 1 KB, one a millisecond, and returns them as a consumer would see them.
func (a *agent) fill(count int, letter string) (written []seen) {
	for range count {
		a.w.pass(time.Millisecond)
		value := strings.Repeat(letter, 900)
		written = append(written, seen{a.put("key", value), "key", value})
	}
	return written
}

func recordBytes(t *testing.T, r Records) []byte {
	if r.Part.Release != nil {
		defer r.Part.Release()
	}
	if r.Part.File == nil {
		return r.Part.Bytes
	}
	data := make([]byte, r.Size)
	_, err := r.Part.File.ReadAt(data, r.Part.Offset)
	require.NoError(t, err)
	return data
}

// read waits for a cold read as a fetch does.
func (a *agent) read(r ReadRequest) (Records, error) {
	wake := make(chan struct{}, 1)
	r.Wake = wake
	for deadline := time.After(patience); ; {
		records, err := a.Read(r)
		if err != ErrPending { //nolint:errorlint // callers compare it too
			return records, err
		}
		select {
		case <-wake:
		case <-deadline:
			return Records{}, context.DeadlineExceeded
		}
	}
}

type seen struct {
	offset     int64
	key, value string
}

// consume reads the whole log as a read_committed consumer does.
func (a *agent) consume() (all []seen) {
	o := a.Offsets()
	for offset := o.Start; offset < o.Stable; {
		records, err := a.read(ReadRequest{Offset: offset, Limit: o.Stable, MaxBytes: 2000, AtLeastOne: true, WithAborted: true})
		require.NoError(a.t, err)
		require.Greater(a.t, records.Next, offset)
		all = append(all, visible(a.t, recordBytes(a.t, records), offset, records.Aborted)...)
		offset = records.Next
	}
	return all
}

// visible filters as clients do, which learn where an aborted transaction ends only from its marker.
func visible(t *testing.T, data []byte, from int64, aborted []producer.Aborted) (all []seen) {
	for b := range batch.All(data) {
		require.NoError(t, b.CheckCRC())
		begun := func(txn producer.Aborted) bool {
			return txn.ProducerID == b.ProducerID() && txn.FirstOffset <= b.LastOffset()
		}
		if b.IsControl() {
			if marker, ok := b.Marker(); ok && !marker.Commit {
				aborted = slices.DeleteFunc(aborted, begun)
			}
			continue
		}
		if b.IsTransactional() && slices.ContainsFunc(aborted, begun) {
			continue
		}
		require.NoError(t, b.Records(func(r batch.Record) error {
			if r.Offset >= from {
				all = append(all, seen{r.Offset, string(r.Key), string(r.Value)})
			}
			return nil
		}))
	}
	return all
}

// follow brings the agent level with a leader, the way replication does.
func (a *agent) follow(leader *agent) {
	a.Follow()
	for range 100 {
		last := a.LastEpoch()
		found, end := leader.EndOfEpoch(last)
		if last < 0 || (found == last && end >= a.Offsets().End) {
			break
		}
		_, ownEnd := a.EndOfEpoch(found)
		require.NoError(a.t, a.Truncate(min(end, ownEnd)))
	}
	o := leader.Offsets()
	if a.Offsets().End < o.LocalStart {
		seed, err := leader.Seed()
		require.NoError(a.t, err)
		require.NoError(a.t, a.Reset(seed))
	}
	for end := a.Offsets().End; end < o.End; end = a.Offsets().End {
		records, err := leader.Read(ReadRequest{Offset: end, Limit: o.End, MaxBytes: math.MaxInt32, LocalOnly: true})
		require.NoError(a.t, err)
		require.Positive(a.t, records.Size)
		require.NoError(a.t, a.Replicate(recordBytes(a.t, records), a.w.now()))
	}
	a.Commit(o.Committed)
	a.Learn(o.Tiers)
}

func (a *agent) bucketCalls() int {
	return a.bucket.Count(buckettest.Get, buckettest.ReadAt, buckettest.Put, buckettest.PutIf, buckettest.List, buckettest.Delete)
}
