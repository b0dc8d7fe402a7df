package chaos

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// The two topics from which the cluster removes records by itself.
const (
	tableTopic    = "table"
	expiringTopic = "expiring"

	tableKeys = 600
	retention = 20 * time.Second
)

var agingConfigs = map[string][]string{
	tableTopic:    {"cleanup.policy=compact", "delete.retention.ms=10000", "max.compaction.lag.ms=10000", "min.cleanable.dirty.ratio=0.1"},
	expiringTopic: {fmt.Sprint("retention.ms=", retention.Milliseconds()), "local.retention.ms=5000"},
}

// keyed is a record for the table, whose key decides its partition.
func (wr *writer) keyed() *kgo.Record {
	r, key := wr.next(tableTopic), wr.IntN(tableKeys)
	r.Key, r.Partition = []byte(strconv.Itoa(key)), int32(key%partitionsPerTopic)
	return r
}

func agedOf(r *kgo.Record) Aged {
	return Aged{Write: writeOf(r, nil), Key: string(r.Key), Tombstone: r.Value == nil, TimestampMs: r.Timestamp.UnixMilli()}
}

// age is the one writer of the table and of the expiring topic.
func (w *workload) age(wr *writer) {
	client := w.client(kgo.StopProducerOnDataLossDetected())
	defer client.Close()
	for w.pause(20 * time.Millisecond) {
		if client.BufferedProduceRecords() > maxBufferedRecords {
			continue
		}
		update := wr.keyed()
		if wr.IntN(4) == 0 {
			update.Value = nil
		}
		client.Produce(w.ctx, update, w.producedAging)
		client.Produce(w.ctx, wr.next(expiringTopic), w.producedAging)
	}
	w.flush(client)
}

func (w *workload) producedAging(r *kgo.Record, err error) {
	if err != nil {
		w.complain(fmt.Errorf("writing to %s: %w", r.Topic, err))
		return
	}
	w.note(func(h *History) { h.AgingWrites = append(h.AgingWrites, agedOf(r)) })
	w.succeeded("writes to " + r.Topic)
}

func (w *workload) watchRetention() {
	admin := kadm.NewClient(w.client())
	defer admin.Close()
	for harness.Sleep(w.running, time.Second) {
		starts, _ := listStarts(w.running, admin)
		w.note(func(h *History) { h.Starts = append(h.Starts, starts...) })
	}
}

// listStarts returns those log starts of the expiring topic that it could get.
func listStarts(ctx context.Context, admin *kadm.Client) (starts []Start, err error) {
	listed, err := admin.ListStartOffsets(ctx, expiringTopic)
	listed.Each(func(start kadm.ListedOffset) {
		if start.Err == nil {
			starts = append(starts, Start{Partition{start.Topic, start.Partition}, start.Offset, time.Now()})
		}
	})
	if err == nil && len(starts) < partitionsPerTopic {
		err = fmt.Errorf("only the starts %v are known", starts)
	}
	return starts, err
}

// readAging reads both topics whole. A last record in each partition shows where that ends.
func (h *History) readAging(t harness.T, c *harness.Cluster, wr *writer) {
	client, err := c.NewClient(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.FetchIsolationLevel(kgo.ReadCommitted()),
		kgo.ConsumeStartOffset(kgo.NewOffset().AtStart()), kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()), kgo.FetchMaxWait(200*time.Millisecond))
	require.NoError(t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	defer cancel()
	unread := map[Partition]int64{}
	for topic := range agingConfigs {
		for index := range int32(partitionsPerTopic) {
			last := wr.next(topic)
			last.Key, last.Partition = fmt.Append(nil, "last ", wr.last), index
			require.NoError(t, client.ProduceSync(ctx, last).FirstErr())
			h.AgingWrites, unread[Partition{topic, index}] = append(h.AgingWrites, agedOf(last)), last.Offset
		}
	}
	client.AddConsumeTopics(tableTopic, expiringTopic)
	for h.AgingFinal = nil; len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		require.Empty(t, fetches.Errors(), "reading up to %v", unread)
		for r := range fetches.RecordsAll() {
			h.AgingFinal = append(h.AgingFinal, agedOf(r))
			if p := (Partition{r.Topic, r.Partition}); r.Offset >= unread[p] {
				delete(unread, p)
			}
		}
	}
	harness.Eventually(t, "the log starts are read", func(ctx context.Context) error {
		starts, err := listStarts(ctx, kadm.NewClient(client))
		h.Starts = append(h.Starts, starts...)
		return err
	})
}
