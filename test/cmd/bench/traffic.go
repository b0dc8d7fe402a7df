package main

import (
	"cmp"
	"context"
	"crypto/rand"
	"encoding/binary"
	"fmt"
	mathrand "math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"golang.org/x/sys/unix"

	"firn/test/harness"
)

// corpusBytes is more than any compressor in the path can look back over.
const corpusBytes = 64 << 20

var noise = sync.OnceValue(func() []byte {
	corpus := make([]byte, corpusBytes)
	_, _ = rand.Read(corpus) // never fails
	return corpus
})

var events = sync.OnceValue(func() []byte {
	random := mathrand.New(mathrand.NewPCG(1, 1))
	actions := []string{"view", "click", "search", "add_to_cart", "purchase"}
	var corpus []byte
	for i := 0; len(corpus) < corpusBytes; i++ {
		corpus = fmt.Appendf(corpus, `{"id":"%016x","time":%d,"user":%d,"action":%q,"path":"/products/%d","price":%.2f,"mobile":%t}`+"\n",
			random.Uint64(), 1700000000000+i*7, random.IntN(1e6), actions[random.IntN(len(actions))], random.IntN(5000), random.Float64()*200, i%3 == 0)
	}
	return corpus
})

// traffic is what a producer sends. Writes are idempotent, with acks=all.
type traffic struct {
	batchBytes  int // default: 16 KiB, as in the Java client
	bufferBytes int
	json        bool // default: incompressible
	codec       kgo.CompressionCodec
	keys        int // taken in turn; default: no keys
	options     []kgo.Opt
}

func (t *trial) client(options ...kgo.Opt) *kgo.Client {
	base := []kgo.Opt{kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0), kgo.RecordDeliveryTimeout(harness.Patience), kgo.UnknownTopicRetries(-1)}
	client, err := t.NewClient(append(base, options...)...)
	require.NoError(t, err)
	return client
}

// producer is connected, and has its producer id, before it is measured.
type producer struct {
	*kgo.Client
	t       *trial
	corpus  []byte
	keys    int
	records int64
	failure atomic.Pointer[error]
}

func (t *trial) producer(topic string, f traffic) *producer {
	batchBytes := max(cmp.Or(f.batchBytes, 16<<10), t.plan.recordBytes+512)
	// Enough to keep every connection full, and little to drain when time is up.
	bufferBytes := cmp.Or(f.bufferBytes, min(32<<20, 256*batchBytes))
	p := &producer{t: t, corpus: noise(), keys: f.keys}
	if f.json {
		p.corpus = events()
	}
	p.Client = t.client(slices.Concat([]kgo.Opt{
		kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(f.codec), kgo.ProducerLinger(5 * time.Millisecond),
		kgo.ProducerBatchMaxBytes(int32(batchBytes)), kgo.MaxBufferedRecords(bufferBytes / t.plan.recordBytes),
	}, f.options)...)
	_, _, err := p.ProducerID(t.Context())
	require.NoError(t, err)
	return p
}

func (p *producer) next() *kgo.Record {
	size := int64(p.t.plan.recordBytes)
	at := p.records * size % (corpusBytes - size)
	p.records++
	record := &kgo.Record{Value: p.corpus[at : at+size]}
	if p.keys > 0 {
		record.Key = binary.BigEndian.AppendUint64(nil, uint64(p.records)%uint64(p.keys))
	}
	return record
}

func (p *producer) check(_ *kgo.Record, err error) {
	if err != nil {
		p.failure.Store(new(err))
	}
}

func (p *producer) finish() work {
	require.NoError(p.t, p.Flush(p.t.Context()))
	if err := p.failure.Load(); err != nil {
		require.NoError(p.t, *err)
	}
	return work{bytes: p.records * int64(p.t.plan.recordBytes)}
}

// flood sends as fast as it can until ctx ends or the plan's bytes are sent.
func (p *producer) flood(ctx context.Context) work {
	limit, check, lifetime := p.t.plan.maxBytes/int64(p.t.plan.recordBytes), p.check, p.t.Context()
	for p.records < limit && (p.records%64 != 0 || ctx.Err() == nil) {
		p.Produce(lifetime, p.next(), check)
	}
	return p.finish()
}

// epoch is what times carried in records count from.
var epoch = time.Now()

// pace sends at a fixed rate, every millisecond. Each record's key is the time
// that it was due, so a stall counts against every record that it holds up.
func (p *producer) pace(ctx context.Context, perSecond float64) work {
	check := p.check
	for start, tick := time.Now(), time.Duration(0); ctx.Err() == nil; tick += time.Millisecond {
		due := start.Add(tick)
		sleepUntil(due)
		key := binary.BigEndian.AppendUint64(nil, uint64(due.Sub(epoch)))
		for float64(p.records) < tick.Seconds()*perSecond {
			record := p.next()
			record.Key = key
			p.Produce(p.t.Context(), record, check)
		}
	}
	return p.finish()
}

// sleepUntil is finer than time.Sleep, which may oversleep by a millisecond.
func sleepUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		_, _ = unix.Select(0, nil, nil, nil, new(unix.NsecToTimeval(wait.Nanoseconds()))) // an interruption only wakes it early
	}
}

// reader consumes in the background.
type reader struct {
	t       *trial
	client  *kgo.Client
	bytes   atomic.Int64
	stopped chan struct{}
	// Valid once stopped:
	latencies []time.Duration
	err       error
}

// read consumes a topic from its start. If timed, the keys are from pace.
func (t *trial) read(topic string, timed bool, options ...kgo.Opt) *reader {
	r := &reader{t: t, stopped: make(chan struct{})}
	r.client = t.client(append(options, kgo.ConsumeTopics(topic), kgo.FetchMaxWait(500*time.Millisecond))...)
	go func() {
		defer close(r.stopped)
		for r.err == nil {
			fetches := r.client.PollFetches(t.Context())
			if fetches.IsClientClosed() {
				return
			}
			now, size := time.Since(epoch), 0
			fetches.EachRecord(func(record *kgo.Record) {
				size += len(record.Value)
				if timed {
					r.latencies = append(r.latencies, now-time.Duration(binary.BigEndian.Uint64(record.Key)))
				}
			})
			r.bytes.Add(int64(size))
			r.err = fetches.Err()
		}
	}()
	return r
}

func (r *reader) await(bytes int64) {
	for deadline := time.Now().Add(harness.Patience); r.bytes.Load() < bytes && time.Now().Before(deadline); {
		select {
		case <-r.stopped:
			deadline = time.Now()
		case <-time.After(2 * time.Millisecond):
		}
	}
}

// until waits for exactly that many bytes, and closes the reader.
func (r *reader) until(bytes int64) work {
	r.await(bytes)
	r.client.Close()
	<-r.stopped
	require.NoError(r.t, r.err)
	require.Equal(r.t, bytes, r.bytes.Load(), "bytes read back")
	return work{bytes: bytes, latencies: r.latencies}
}

// closedLoop has each worker do one timed operation after another until ctx ends.
func (t *trial) closedLoop(ctx context.Context, workers int, operation func(worker int) error) (total work) {
	done, errs := make([]work, workers), make([]error, workers)
	var running sync.WaitGroup
	for i := range workers {
		running.Go(func() {
			for ctx.Err() == nil && errs[i] == nil {
				start := time.Now()
				errs[i] = operation(i)
				done[i].operations++
				done[i].latencies = append(done[i].latencies, time.Since(start))
			}
		})
	}
	running.Wait()
	for i := range workers {
		require.NoError(t, errs[i])
		total.add(done[i])
	}
	return total
}
