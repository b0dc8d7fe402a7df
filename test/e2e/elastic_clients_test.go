package e2e_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

const (
	elasticTopic      = "elastic"
	elasticPartitions = 12
)

// acknowledgements says when each value was acknowledged.
type acknowledgements map[string]time.Time

// trickler writes a record to every partition of elasticTopic, 50 times a second, with franz-go.
type trickler struct {
	t      *testing.T
	cancel context.CancelFunc
	writer sync.WaitGroup

	mu           sync.Mutex
	acknowledged acknowledgements
	failure      error
	slowest      time.Duration
}

func trickle(t *testing.T, f *harness.Firn, prefix string) *trickler {
	client := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0), kgo.UnknownTopicRetries(-1),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }))
	ctx, cancel := context.WithCancel(t.Context())
	w := &trickler{t: t, cancel: cancel, acknowledged: acknowledgements{}}
	w.writer.Go(func() {
		defer client.Close()
		for round := 0; harness.Sleep(ctx, 20*time.Millisecond); round++ {
			// Each is noted as it is answered: a crash can fall between two answers of a round.
			var answers sync.WaitGroup
			answers.Add(elasticPartitions)
			began := time.Now()
			for partition := range int32(elasticPartitions) {
				record := &kgo.Record{Topic: elasticTopic, Partition: partition, Value: fmt.Append(nil, prefix, "-", partition, "-", round)}
				client.Produce(t.Context(), record, func(r *kgo.Record, err error) {
					defer answers.Done()
					w.note(r, began, err)
				})
			}
			answers.Wait()
		}
	})
	t.Cleanup(func() { client.Close(); w.writer.Wait() })
	return w
}

func (w *trickler) note(r *kgo.Record, began time.Time, err error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if err != nil {
		w.failure = err
		return
	}
	w.slowest = max(w.slowest, time.Since(began))
	w.acknowledged[string(r.Value)] = time.Now()
}

// carriesOn waits for more acknowledgements, logs the longest wait since the last call, and requires that no write failed.
func (w *trickler) carriesOn(event string) {
	w.t.Helper()
	before := -1
	harness.Eventually(w.t, "franz-go writes after "+event, func(context.Context) error {
		w.mu.Lock()
		defer w.mu.Unlock()
		require.NoError(w.t, w.failure)
		if before < 0 {
			before = len(w.acknowledged)
		}
		if len(w.acknowledged) < before+2*elasticPartitions {
			return fmt.Errorf("%d writes", len(w.acknowledged))
		}
		w.t.Logf("%s: the slowest write took %v", event, w.slowest.Round(time.Millisecond))
		w.slowest = 0
		return nil
	})
}

func (w *trickler) finish() acknowledgements {
	w.t.Helper()
	w.cancel()
	w.writer.Wait()
	require.NoError(w.t, w.failure)
	return w.acknowledged
}

// javaPair is Kafka's verifiable producer, and its verifiable consumer in a group, on elasticTopic.
type javaPair struct {
	t                  *testing.T
	producer, consumer *harness.Process
}

type verifiableEvent struct {
	Name, Value, Message string
	Timestamp            int64
}

func startJavaPair(t *testing.T, f *harness.Firn) javaPair {
	// The tool turns off the retries that the Java producer has by default.
	// A client whose brokers are all gone can otherwise take five minutes to go back to its bootstrap address.
	const properties = "retries=2147483647\nenable.idempotence=true\nmetadata.recovery.rebootstrap.trigger.ms=3000\n"
	config := filepath.Join(t.TempDir(), "client.properties")
	require.NoError(t, os.WriteFile(config, []byte(properties), 0o600))
	j := javaPair{
		t: t,
		producer: harness.NewProcess(t, "java-producer", f.Tool("verifiable-producer", "--topic", elasticTopic,
			"--throughput", "100", "--repeating-keys", "100", "--command-config", config)),
		consumer: harness.NewProcess(t, "java-consumer", f.Tool("verifiable-consumer", "--topic", elasticTopic,
			"--group-id", "java", "--verbose", "--command-config", config)),
	}
	j.producer.Launch()
	j.consumer.Launch()
	j.carriesOn()
	return j
}

func verifiableEvents(p *harness.Process, name string) (events []verifiableEvent) {
	for line := range strings.Lines(p.Log()) {
		var event verifiableEvent
		if strings.Contains(line, `"name":"`+name+`"`) && json.Unmarshal([]byte(line), &event) == nil {
			events = append(events, event)
		}
	}
	return events
}

func (j javaPair) acknowledged() acknowledgements {
	require.Empty(j.t, verifiableEvents(j.producer, "producer_send_error"))
	acknowledged := acknowledgements{}
	for _, event := range verifiableEvents(j.producer, "producer_send_success") {
		acknowledged[event.Value] = time.UnixMilli(event.Timestamp)
	}
	return acknowledged
}

// unread counts the values acknowledged since a time that the consumer has not had.
func (j javaPair) unread(acknowledged acknowledgements, since time.Time) (count, total int) {
	require.True(j.t, j.consumer.Running(), "the Java consumer gave up")
	consumed := map[string]bool{}
	for _, event := range verifiableEvents(j.consumer, "record_data") {
		consumed[event.Value] = true
	}
	for value, at := range acknowledged {
		if at.After(since) {
			if total++; !consumed[value] {
				count++
			}
		}
	}
	return count, total
}

// carriesOn waits until records written from now on have been consumed.
func (j javaPair) carriesOn() {
	j.t.Helper()
	since := time.Now()
	harness.Eventually(j.t, "the Java clients write and read", func(ctx context.Context) error {
		if unread, total := j.unread(j.acknowledged(), since); total-unread < 100 {
			harness.Sleep(ctx, 300*time.Millisecond)
			return fmt.Errorf("%d written, %d unread", total, unread)
		}
		return nil
	})
}

// finish requires that no write failed, and that the consumer gets all that was acknowledged since a time.
func (j javaPair) finish(since time.Time) acknowledgements {
	j.t.Helper()
	j.carriesOn()
	j.producer.Terminate()
	acknowledged := j.acknowledged()
	harness.Eventually(j.t, "the Java consumer has every record", func(context.Context) error {
		if unread, total := j.unread(acknowledged, since); unread > 0 {
			return fmt.Errorf("%d of %d are unread", unread, total)
		}
		return nil
	})
	j.consumer.Kill()
	return acknowledged
}

// committedValues reads a topic that nobody writes to, up to its end, and requires each value to be there once.
func committedValues(t *testing.T, f *harness.Firn, topic string) map[string]bool {
	t.Helper()
	unread := map[int32]int64{}
	harness.Eventually(t, "the end offsets are known", func(ctx context.Context) error {
		ends, err := f.Admin().ListEndOffsets(ctx, topic)
		for partition, end := range ends[topic] {
			if end.Offset > 0 {
				unread[partition] = end.Offset
			}
		}
		return errors.Join(err, ends.Error())
	})
	client := f.Client(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(100*time.Millisecond))
	defer client.Close()
	values := map[string]bool{}
	for ctx := patiently(t); len(unread) > 0; {
		fetches := client.PollFetches(ctx)
		require.Empty(t, fetches.Errors(), "unread: %v", unread)
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				require.False(t, values[string(r.Value)], "%s is there twice", r.Value)
				values[string(r.Value)] = true
			}
			if r.Offset+1 >= unread[r.Partition] {
				delete(unread, r.Partition)
			}
		}
	}
	return values
}

// requireExactly requires elasticTopic to hold what was acknowledged, and nothing else.
func requireExactly(t *testing.T, f *harness.Firn, writers ...acknowledgements) {
	t.Helper()
	values, total := committedValues(t, f, elasticTopic), 0
	for _, acknowledged := range writers {
		for value := range acknowledged {
			require.True(t, values[value], "%s is lost", value)
		}
		total += len(acknowledged)
	}
	require.Zero(t, len(values)-total, "records that were never acknowledged")
}
