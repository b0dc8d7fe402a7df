package agent_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/agent/agenttest"
)

// Other traffic sends a new partition's first frames before its leader has taken in the rest of the topic.
func TestATopicCreatedWhileTheLinksAreBusyReplicates(t *testing.T) {
	const partitions, written = 3000, 30
	f := agenttest.Start(t, agenttest.Options{Agents: 3, Settings: []string{"num.partitions=3"}})
	client := producer(f, kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerLinger(0))
	produce(t, client, "first")
	// The traffic lasts to the end: a silent link is dialled anew, which would hide a lost answer.
	busy, rest := context.WithCancel(t.Context())
	var writers sync.WaitGroup
	defer writers.Wait()
	defer rest()
	for partition := range int32(3) {
		writers.Go(func() {
			for busy.Err() == nil {
				client.ProduceSync(busy, &kgo.Record{Partition: partition})
			}
		})
	}
	_, err := kadm.NewClient(f.Client()).CreateTopic(within(t, patience), partitions, 3, nil, "new")
	require.NoError(t, err)

	var records []*kgo.Record
	for partition := range int32(written) {
		records = append(records, &kgo.Record{Topic: "new", Partition: partition * partitions / written})
	}
	fresh := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	defer context.AfterFunc(within(t, patience), fresh.Close)()
	require.NoError(t, fresh.ProduceSync(t.Context(), records...).FirstErr())
}
