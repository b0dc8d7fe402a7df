package main

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// start times a first start, from the launch. Kafka's disk is already formatted.
func start(t *trial) {
	began := time.Now()
	t.Start()
	client := t.client(kgo.RetryBackoffFn(func(int) time.Duration { return 10 * time.Millisecond }))
	defer client.Close()
	topic := t.topic(1)
	require.NoError(t, client.ProduceSync(t.Context(), &kgo.Record{Topic: topic, Value: []byte("first")}).FirstErr())
	t.report(timeTaken, milliseconds(time.Since(began)))
	t.idle()
}

func idlePartitions(t *trial) {
	t.keep(wide)
	t.idle()
}

// idle reports what doing nothing costs, once the work before has died down.
func (t *trial) idle() {
	harness.Sleep(t.Context(), t.plan.warmUp)
	before := t.CPU()
	harness.Sleep(t.Context(), t.duration)
	t.report(cpuPercent, 100*(t.CPU()-before).Seconds()/t.duration.Seconds())
	t.report(memory, float64(t.ResidentBytes())/(1<<20))
}

// transactions writes each over two partitions. An operation is a whole
// transaction, from its first record to its commit.
func transactions(producers, records int) func(*trial) {
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		clients, commits := make([]*producer, producers), make([][]time.Duration, producers)
		transact := func(i int) error {
			p := clients[i]
			if err := p.BeginTransaction(); err != nil {
				return err
			}
			batch := make([]*kgo.Record, records)
			for j := range batch {
				batch[j] = p.next()
				batch[j].Partition = int32((i + j%2) % t.plan.partitions)
			}
			if err := p.ProduceSync(t.Context(), batch...).FirstErr(); err != nil {
				return err
			}
			began := time.Now()
			err := p.EndTransaction(t.Context(), kgo.TryCommit)
			commits[i] = append(commits[i], time.Since(began))
			return err
		}
		for i := range clients {
			clients[i] = t.producer(topic, traffic{options: []kgo.Opt{kgo.TransactionalID(t.name()), kgo.RecordPartitioner(kgo.ManualPartitioner())}})
			defer clients[i].Close()
			require.NoError(t, transact(i))
		}
		clear(commits)
		t.measure(func(ctx context.Context) work { return t.closedLoop(ctx, producers, transact) })
		all := slices.Concat(commits...)
		slices.Sort(all)
		t.report(commitP50, milliseconds(quantile(all, 0.5)))
		t.report(commitP99, milliseconds(quantile(all, 0.99)))
	}
}

func commits(groups int) func(*trial) {
	return func(t *trial) {
		topic := t.topic(t.plan.partitions)
		admins, names, next := make([]*kadm.Client, groups), make([]string, groups), make([]int64, groups)
		commit := func(i int) error {
			var offsets kadm.Offsets
			next[i]++
			for partition := range t.plan.partitions {
				offsets.AddOffset(topic, int32(partition), next[i], -1)
			}
			return admins[i].CommitAllOffsets(t.Context(), names[i], offsets)
		}
		for i := range admins {
			admins[i], names[i] = kadm.NewClient(t.client()), t.name()
			defer admins[i].Close()
			harness.Eventually(t, "a first offset is committed", func(context.Context) error { return commit(i) })
		}
		t.measure(func(ctx context.Context) work { return t.closedLoop(ctx, groups, commit) })
	}
}

// rebalance times how long a settled group takes to take in one more member.
// The others learn of it by their next heartbeat, at most 100 ms later.
func rebalance(members int) func(*trial) {
	return func(t *trial) {
		topic, group := t.topic(members), t.name()
		assigned := make(chan struct{}, members*members)
		var clients []*kgo.Client
		defer func() {
			for _, client := range clients {
				client.Close()
			}
		}()
		join := func() {
			clients = append(clients, t.client(kgo.ConsumerGroup(group), kgo.ConsumeTopics(topic), kgo.Balancers(kgo.RangeBalancer()),
				kgo.HeartbeatInterval(100*time.Millisecond), kgo.MetadataMaxAge(time.Hour),
				kgo.OnPartitionsAssigned(func(context.Context, *kgo.Client, map[string][]int32) { assigned <- struct{}{} })))
		}
		for range members - 1 {
			join()
		}
		harness.Eventually(t, "the group has settled", func(context.Context) error { return sameGeneration(clients) })
		harness.Sleep(t.Context(), time.Second)
		for len(assigned) > 0 {
			<-assigned
		}
		began, cpuBefore := time.Now(), t.CPU()
		join()
		for range members {
			select {
			case <-assigned:
			case <-time.After(harness.Patience):
				require.FailNow(t, "the group did not rebalance")
			}
		}
		t.reportOnce(began, cpuBefore, members)
	}
}

func sameGeneration(clients []*kgo.Client) error {
	_, first := clients[0].GroupMetadata()
	for _, client := range clients {
		if _, generation := client.GroupMetadata(); generation != first || generation < 1 {
			return errors.New("a member has yet to join")
		}
	}
	return nil
}

// createTopics ends when every topic has taken a write.
func createTopics(count int) func(*trial) {
	return func(t *trial) {
		client := t.client()
		defer client.Close()
		var records []*kgo.Record
		for prefix := t.name(); len(records) < count; {
			t.topics = append(t.topics, fmt.Sprint(prefix, "-", len(records)))
			records = append(records, &kgo.Record{Topic: t.topics[len(records)], Value: []byte("first")})
		}
		began, cpuBefore := time.Now(), t.CPU()
		created, err := kadm.NewClient(client).CreateTopics(t.Context(), 1, int16(len(t.Nodes)), nil, t.topics...)
		require.NoError(t, err)
		require.NoError(t, created.Error())
		require.NoError(t, client.ProduceSync(t.Context(), records...).FirstErr())
		t.reportOnce(began, cpuBefore, count)
	}
}

func (t *trial) reportOnce(began time.Time, cpuBefore time.Duration, operations int) {
	t.report(timeTaken, milliseconds(time.Since(began)))
	t.report(cpuPerOperation, (t.CPU()-cpuBefore).Seconds()*1e6/float64(operations))
}
