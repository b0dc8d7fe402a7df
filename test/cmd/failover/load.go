package main

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// load writes to each partition every 10 ms, one record at a time, and keeps
// the longest wait for an answer.
type load struct {
	mu           sync.Mutex
	acknowledged [partitions]int64
	longest      time.Duration
	err          error
}

func startLoad(t harness.T, c *harness.Cluster) *load {
	l := &load{}
	var writers sync.WaitGroup
	t.Cleanup(writers.Wait)
	for partition := range int32(partitions) {
		// A client notices a paused broker only by a timeout; at the defaults,
		// that would be all that a trial measures.
		client := c.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0),
			kgo.ProduceRequestTimeout(500*time.Millisecond), kgo.RequestTimeoutOverhead(250*time.Millisecond),
			kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.UnknownTopicRetries(-1))
		writers.Go(func() {
			for harness.Sleep(t.Context(), 10*time.Millisecond) {
				sent, record := time.Now(), &kgo.Record{Topic: topic, Partition: partition, Value: make([]byte, 100)}
				err := client.ProduceSync(t.Context(), record).FirstErr()
				l.note(record, time.Since(sent), err)
			}
		})
	}
	return l
}

func (l *load) note(r *kgo.Record, wait time.Duration, err error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if want := l.acknowledged[r.Partition]; err == nil && r.Offset != want {
		err = fmt.Errorf("partition %d lost or repeated a record: offset %d came where %d was due", r.Partition, r.Offset, want)
	}
	if l.err == nil {
		l.err = err
	}
	l.acknowledged[r.Partition]++
	l.longest = max(l.longest, wait)
}

func (l *load) takeLongestStall() time.Duration {
	l.mu.Lock()
	defer l.mu.Unlock()
	longest := l.longest
	l.longest = 0
	return longest
}

// awaitProgress waits until every partition has taken a second's worth of writes.
func (l *load) awaitProgress(t harness.T) {
	l.mu.Lock()
	before := l.acknowledged
	l.mu.Unlock()
	harness.Eventually(t, "every partition takes writes", func(context.Context) error {
		l.mu.Lock()
		defer l.mu.Unlock()
		require.NoError(t, l.err)
		for partition, count := range l.acknowledged {
			if count < before[partition]+100 {
				return fmt.Errorf("partition %d is stalled", partition)
			}
		}
		return nil
	})
}
