package main

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"

	"firn/test/harness"
)

// trial is one run of one row on one contender.
type trial struct {
	harness.T
	*contender
	plan     *plan
	duration time.Duration
	record   func(metric, float64) // nil while warming up
	topics   []string
}

// work is what the clients did in a measurement.
type work struct {
	bytes      int64 // of values, before compression
	operations int64 // reported only if there are no bytes
	latencies  []time.Duration
	elapsed    time.Duration // if less than the whole call counts
	paced      bool          // the rate was chosen, not measured
}

func (w *work) add(more work) {
	w.bytes += more.bytes
	w.operations += more.operations
	w.latencies = append(w.latencies, more.latencies...)
}

func (p *plan) try(t harness.T, c *contender, duration time.Duration, record func(metric, float64), body func(*trial)) {
	tr := &trial{T: t, contender: c, plan: p, duration: duration, record: record}
	body(tr)
	if len(tr.topics) == 0 {
		return
	}
	client := tr.client()
	defer client.Close()
	admin := kadm.NewClient(client)
	admin.SetTimeoutMillis(int32(harness.Patience.Milliseconds()))
	deleted, err := admin.DeleteTopics(t.Context(), tr.topics...)
	require.NoError(t, err)
	require.NoError(t, deleted.Error())
	tr.waitUntilStill(p.settle/2, func() int64 { return tr.diskBytes() + tr.bucketBytes() })
}

func (t *trial) report(m metric, value float64) {
	if t.record != nil {
		t.record(m, value)
	}
}

// name is one that the cluster has not seen, for a topic, group or transactional id.
func (t *trial) name() string {
	t.topicsMade++
	return fmt.Sprint("bench-", t.topicsMade)
}

// topic makes a topic that is deleted after the trial.
func (t *trial) topic(partitions int, configs ...string) string {
	if !slices.Contains(configs, compacted) { // Kafka cannot tier these
		configs = append(configs, t.tiering...)
	}
	return t.plainTopic(partitions, configs...)
}

func (t *trial) plainTopic(partitions int, configs ...string) string {
	name := t.name()
	t.CreateTopic(name, partitions, configs...)
	t.topics = append(t.topics, name)
	return name
}

// keep prepares a topic in the first run of a row, and gives the same one to the others.
func (t *trial) keep(prepare source) (topic string, bytes int64) {
	if t.kept.topic == "" {
		t.kept.topic, t.kept.bytes = prepare(t)
		t.topics = slices.DeleteFunc(t.topics, func(name string) bool { return name == t.kept.topic })
	}
	return t.kept.topic, t.kept.bytes
}

func (t *trial) dropKept() {
	if t.kept.topic != "" {
		t.topics, t.kept.topic = append(t.topics, t.kept.topic), ""
	}
}

// measure calls load, which should end with its context, and reports what it cost.
func (t *trial) measure(load func(context.Context) work) {
	if t.record != nil {
		defer t.supplyWarmMemory(t.expectedBytes * int64(len(t.Nodes)+1))()
	}
	ctx, cancel := context.WithTimeout(t.Context(), t.duration)
	defer cancel()
	requestsBefore, cpuBefore, start := t.bucketRequests(), t.CPU(), time.Now()
	done := load(ctx)
	if done.elapsed == 0 {
		done.elapsed = time.Since(start)
	}
	require.NoError(t, t.Context().Err())
	require.Positive(t, done.bytes+done.operations, "the load did nothing")
	t.expectedBytes = min(t.plan.maxBytes, max(2*done.bytes, t.plan.maxBytes/10))
	if t.record == nil {
		return
	}
	resident := t.ResidentBytes()
	t.waitForUploads()
	cpu := (t.CPU() - cpuBefore).Seconds()

	if done.bytes > 0 {
		if !done.paced {
			t.report(megabytesPerSecond, float64(done.bytes)/1e6/done.elapsed.Seconds())
		}
		t.report(cpuPerGigabyte, cpu/(float64(done.bytes)/1e9))
		if t.Name == firn {
			t.report(requestsPerGigabyte, (t.bucketRequests()-requestsBefore)/(float64(done.bytes)/1e9))
		}
	} else {
		t.report(operationsPerSecond, float64(done.operations)/done.elapsed.Seconds())
		t.report(cpuPerOperation, cpu*1e6/float64(done.operations))
	}
	t.reportLatencies(done.latencies)
	t.report(memory, float64(resident)/(1<<20))
}

func (t *trial) reportLatencies(latencies []time.Duration) {
	if len(latencies) == 0 {
		return
	}
	slices.Sort(latencies)
	t.report(p50, milliseconds(quantile(latencies, 0.5)))
	t.report(p99, milliseconds(quantile(latencies, 0.99)))
	t.report(p999, milliseconds(quantile(latencies, 0.999)))
}

func milliseconds(d time.Duration) float64 { return d.Seconds() * 1e3 }

func (t *trial) bucketRequests() float64 { return t.firnMetric("firn_bucket_requests_total") }

// firnMetric sums over the agents, and is 0 for Kafka.
func (t *trial) firnMetric(name string) (total float64) {
	for _, n := range t.Nodes {
		if t.Name == firn && n.Running() {
			total += n.Metric(name)
		}
	}
	return total
}

func (t *trial) bucketBytes() int64 { return harness.DirBytes(t, t.bucketDir) }

func (t *trial) diskBytes() (total int64) {
	for _, n := range t.Nodes {
		total += harness.DirBytes(t, n.DataDir)
	}
	return total
}

// waitForUploads waits for Firn's tail packs too, which come only every few seconds.
func (t *trial) waitForUploads() {
	t.waitUntilStill(t.plan.settle, t.bucketBytes)
	harness.Eventually(t, "the bucket has every record", func(ctx context.Context) error {
		if unsaved := t.firnMetric("firn_unsaved_age_seconds"); unsaved > 0 {
			harness.Sleep(ctx, 500*time.Millisecond) // scrapes count as the brokers' CPU
			return fmt.Errorf("one has waited for %v s", unsaved)
		}
		return nil
	})
}

// waitUntilStill returns once size has moved by less than a megabyte for the
// given time: metadata never stops changing altogether.
func (t *trial) waitUntilStill(still time.Duration, size func() int64) {
	last, since, deadline := size(), time.Now(), time.Now().Add(harness.Patience)
	for time.Since(since) < still && harness.Sleep(t.Context(), 250*time.Millisecond) {
		if now := size(); max(now-last, last-now) > 1e6 {
			last, since = now, time.Now()
		}
		require.True(t, time.Now().Before(deadline), "the files never stopped changing")
	}
}
