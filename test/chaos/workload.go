package chaos

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const (
	hotTopic    = "hot"    // stays on disk, and feeds the copiers
	tieredTopic = "tiered" // leaves the disk as soon as it can
	ledgerTopic = "ledger" // written in transactions, and tiered
	copiesTopic = "copies" // the copiers' output
	copierGroup = "copiers"

	partitionsPerTopic = 3
	transactionTimeout = 10 * time.Second
	maxBufferedRecords = 2000

	// Each round has writers of its own.
	writersPerRound = 100
	lastWriter      = writersPerRound - 1
)

// allTopics are those that keep every record of a round.
var allTopics = []string{hotTopic, tieredTopic, ledgerTopic, copiesTopic}

// workload is the clients, and the history that they make.
type workload struct {
	options []kgo.Opt
	rate    int
	// Clients finish what they are doing once running ends, and give up when ctx does.
	ctx, running context.Context
	clients      sync.WaitGroup
	resting      atomic.Bool // no new write begins

	mu        sync.Mutex
	history   History
	successes map[string]int // by activity
}

func (w *workload) start(seed uint64, round int) {
	w.successes = map[string]int{"transactions": 0, "copying": 0, "writes to " + tableTopic: 0, "writes to " + expiringTopic: 0}
	for _, topic := range []string{hotTopic, tieredTopic} {
		for i := range int32(partitionsPerTopic) {
			w.successes[writesTo(Partition{topic, i})] = 0
		}
	}
	for i, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		w.clients.Go(func() { w.produce(newWriter(seed, round, 10+i), codec) })
		w.clients.Go(func() { w.transact(newWriter(seed, round, 20+i)) })
	}
	for i := range 2 {
		w.clients.Go(func() { w.copy(i) })
	}
	w.clients.Go(func() { w.age(newWriter(seed, round, 30)) })
	w.clients.Go(w.watchRetention)
	// One stays at the tail; the other lags, and so reads from the bucket.
	w.clients.Go(func() { w.consume(0) })
	w.clients.Go(func() { w.consume(7 * time.Second) })
}

func writesTo(p Partition) string { return "writes to " + p.String() }

func (w *workload) note(change func(*History)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	change(&w.history)
}

func (w *workload) succeeded(activity string) { w.note(func(*History) { w.successes[activity]++ }) }

func (w *workload) complain(err error) {
	w.note(func(h *History) { h.Complaints = append(h.Complaints, err) })
}

// pause comes before each write, and reports whether to make it. It lasts d at the default rate.
func (w *workload) pause(d time.Duration) bool {
	for harness.Sleep(w.running, d*DefaultRate/time.Duration(w.rate)) {
		if !w.resting.Load() {
			return true
		}
	}
	return false
}

// activity rises whenever a write or a transaction ends.
func (w *workload) activity() (count int) {
	w.note(func(h *History) {
		count = len(h.Writes) + len(h.AgingWrites) + len(h.Transactions) + w.successes["copying"]
	})
	return count
}

// clientOptions has timeouts short enough for clients to move on, and retry, within a fault.
func (w *workload) clientOptions(more ...kgo.Opt) []kgo.Opt {
	return slices.Concat(w.options, []kgo.Opt{
		kgo.WithContext(w.ctx), kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
		kgo.ProduceRequestTimeout(2 * time.Second), kgo.RequestTimeoutOverhead(2 * time.Second), kgo.FetchMaxWait(500 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }), kgo.MetadataMaxAge(5 * time.Second),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.TransactionTimeout(transactionTimeout),
	}, more)
}

func (w *workload) client(options ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(w.clientOptions(options...)...)
	if err != nil {
		panic(err) // only invalid options cause this
	}
	return client
}

// writer numbers its records and scatters them.
type writer struct {
	*rand.Rand
	last ID
}

func newWriter(seed uint64, round, number int) *writer {
	number += round * writersPerRound
	return &writer{rand.New(rand.NewPCG(seed, uint64(number))), ID{Writer: uint32(number)}}
}

func (wr *writer) next(topics ...string) *kgo.Record {
	wr.last.Sequence++
	return &kgo.Record{Topic: topics[wr.IntN(len(topics))], Partition: wr.Int32N(partitionsPerTopic), Value: wr.last.value()}
}

func writeOf(r *kgo.Record, err error) Write {
	write := Write{Partition{r.Topic, r.Partition}, Entry{idOf(r.Value), r.Offset}}
	if err != nil {
		write.Offset = unacknowledged
	}
	return write
}

// produce retries for ever, so no fault may make a write fail.
func (w *workload) produce(wr *writer, codec kgo.CompressionCodec) {
	client := w.client(kgo.ProducerBatchCompression(codec), kgo.StopProducerOnDataLossDetected(), kgo.ProducerBatchMaxBytes(16<<10))
	defer client.Close()
	for w.pause(20 * time.Millisecond) {
		for range min(wr.Int64N(16), maxBufferedRecords-client.BufferedProduceRecords()) {
			client.Produce(w.ctx, wr.next(hotTopic, tieredTopic), w.produced)
		}
	}
	w.flush(client)
}

func (w *workload) flush(client *kgo.Client) {
	if err := client.Flush(w.ctx); err != nil {
		w.complain(fmt.Errorf("writes were never answered: %w", err))
	}
}

func (w *workload) produced(r *kgo.Record, err error) {
	write := writeOf(r, err)
	w.note(func(h *History) { h.Writes = append(h.Writes, write) })
	if err != nil {
		w.complain(fmt.Errorf("writing to %v: %w", write.Partition, err))
		return
	}
	w.succeeded(writesTo(write.Partition))
}

// transact replaces its client after any error, as an application would restart.
// The successor mostly fences the old one; now and then it takes another
// transactional id, and leaves what is open to time out.
func (w *workload) transact(wr *writer) {
	for name := 0; harness.Sleep(w.running, 100*time.Millisecond); {
		client := w.client(kgo.TransactionalID(fmt.Sprintf("writer-%d-%d", wr.last.Writer%writersPerRound, name)))
		for w.pause(30*time.Millisecond) && w.transaction(client, wr) {
		}
		client.Close()
		if wr.IntN(10) == 0 {
			name++
		}
	}
}

// transaction reports whether the client may be used again.
func (w *workload) transaction(client *kgo.Client, wr *writer) bool {
	if client.BeginTransaction() != nil {
		return false
	}
	var records []*kgo.Record
	for range 1 + wr.IntN(8) {
		records = append(records, wr.next(ledgerTopic))
	}
	const abortPercent = 25
	txn, dice := Transaction{Outcome: Aborted}, wr.IntN(100)
	if dice < abortPercent {
		// Compaction must not take this for the latest value of its key.
		records = append(records, wr.keyed())
	}
	defer w.note(func(h *History) { h.Transactions = append(h.Transactions, txn) })
	results := client.ProduceSync(w.ctx, records...)
	for _, result := range results {
		txn.Writes = append(txn.Writes, writeOf(result.Record, result.Err))
	}
	switch {
	case results.FirstErr() != nil || dice == 0:
		return false
	case dice < abortPercent:
		return client.EndTransaction(w.ctx, kgo.TryAbort) == nil
	}
	if client.EndTransaction(w.ctx, kgo.TryCommit) != nil {
		txn.Outcome = InDoubt
		return false
	}
	txn.Outcome = Committed
	w.succeeded("transactions")
	return true
}

// copy is one member of a consume-transform-produce group.
func (w *workload) copy(member int) {
	name := fmt.Sprint("copier-", member)
	for harness.Sleep(w.running, 100*time.Millisecond) {
		session, err := kgo.NewGroupTransactSession(w.clientOptions(
			kgo.TransactionalID(name), kgo.ConsumerGroup(copierGroup), kgo.ConsumeTopics(hotTopic), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()),
			kgo.SessionTimeout(6*time.Second), kgo.RebalanceTimeout(6*time.Second), kgo.HeartbeatInterval(500*time.Millisecond))...)
		if err != nil {
			panic(err) // only invalid options cause this
		}
		for w.pause(50*time.Millisecond) && w.copyOnce(session) {
		}
		session.Close()
	}
}

// copyOnce reports whether the session may be used again.
func (w *workload) copyOnce(session *kgo.GroupTransactSession) bool {
	var copies []*kgo.Record
	for r := range session.PollRecords(w.running, 500).RecordsAll() {
		copies = append(copies, &kgo.Record{Topic: copiesTopic, Partition: r.Partition, Value: r.Value})
	}
	if len(copies) == 0 {
		return true
	}
	if session.Begin() != nil || session.ProduceSync(w.ctx, copies...).FirstErr() != nil {
		return false
	}
	committed, err := session.End(w.ctx, kgo.TryCommit)
	if committed {
		w.succeeded("copying")
	}
	return err == nil
}

// fromTheStart reads the round's part of every log, and fails rather than reset its position.
func (h *History) fromTheStart(more ...kgo.Opt) []kgo.Opt {
	starts := map[string]map[int32]kgo.Offset{}
	for _, topic := range allTopics {
		starts[topic] = map[int32]kgo.Offset{}
		for index := range int32(partitionsPerTopic) {
			starts[topic][index] = kgo.NewOffset().At(h.Earlier[Partition{topic, index}].Committed)
		}
	}
	return append(more, kgo.ConsumePartitions(starts), kgo.ConsumeResetOffset(kgo.NoResetOffset()))
}

func (logs Logs) add(r *kgo.Record) {
	p := Partition{r.Topic, r.Partition}
	logs[p] = append(logs[p], Entry{idOf(r.Value), r.Offset})
}

func (w *workload) consume(pause time.Duration) {
	client := w.client(w.history.fromTheStart()...)
	defer client.Close()
	logs := Logs{}
	defer w.note(func(h *History) { h.Live = append(h.Live, logs) })
	for harness.Sleep(w.running, pause) {
		fetches := client.PollFetches(w.running)
		fetches.EachRecord(logs.add)
		if err := fetches.Err(); err != nil && w.running.Err() == nil {
			w.complain(fmt.Errorf("consuming: %v", fetches.Errors()))
			return
		}
	}
}
