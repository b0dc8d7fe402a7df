package api_test

import (
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
	"firn/wire/batch"
)

// topicConn is a raw connection that writes and reads one topic.
type topicConn struct {
	*agenttest.Conn
	t     *testing.T
	fleet *agenttest.Fleet
	name  string
	id    [16]byte
}

// newTopic makes a topic and connects to the leader of its first partition. configs are keys and values in turn.
func newTopic(t *testing.T, fleet *agenttest.Fleet, partitions int32, configs ...string) *topicConn {
	t.Helper()
	set := map[string]*string{}
	for i := 0; i < len(configs); i += 2 {
		set[configs[i]] = &configs[i+1]
	}
	made, err := kadm.NewClient(fleet.Client()).CreateTopic(t.Context(), partitions, -1, set, rand.Text())
	require.NoError(t, err)
	c := &topicConn{t: t, fleet: fleet, name: made.Topic, id: made.ID}
	return c.at(c.leader())
}

// leader is the index of the agent that leads the first partition.
func (c *topicConn) leader() int {
	return c.fleet.IndexOf(c.fleet.Agents[0].Image().Topic(c.name).Partitions[0].Leader)
}

func (c *topicConn) at(agent int) *topicConn {
	other := *c
	other.Conn = agenttest.Dial(c.t, c.fleet.Agents[agent].Address())
	return &other
}

func recordsOf(timestampMs int64, values ...string) batch.Batch {
	records := make([]batch.Record, len(values))
	for i, value := range values {
		records[i] = batch.Record{Offset: int64(i), Timestamp: timestampMs + int64(i), Value: []byte(value)}
	}
	return batch.Build(batch.NoProducer, records)
}

func now() int64 { return time.Now().UnixMilli() }

func (c *topicConn) produceRequest(index int32, records []byte) *kmsg.ProduceRequest {
	return &kmsg.ProduceRequest{Version: 13, Acks: -1, TimeoutMillis: 60_000, Topics: []kmsg.ProduceRequestTopic{{
		Topic: c.name, TopicID: c.id, Partitions: []kmsg.ProduceRequestTopicPartition{{Partition: index, Records: records}},
	}}}
}

func (c *topicConn) produced(req *kmsg.ProduceRequest) kmsg.ProduceResponseTopicPartition {
	return c.Do(req).(*kmsg.ProduceResponse).Topics[0].Partitions[0]
}

func (c *topicConn) write(index int32, records []byte) (baseOffset int64) {
	c.t.Helper()
	result := c.produced(c.produceRequest(index, records))
	require.NoError(c.t, kerr.ErrorForCode(result.ErrorCode))
	return result.BaseOffset
}

// fetchRequest asks for partition i at offsets[i], with no session and no wait. A negative offset leaves it out.
func (c *topicConn) fetchRequest(offsets ...int64) *kmsg.FetchRequest {
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.MinBytes, req.MaxBytes = 18, 1, 100<<20
	topic := kmsg.FetchRequestTopic{Topic: c.name, TopicID: c.id}
	for index, offset := range offsets {
		if offset >= 0 {
			want := kmsg.NewFetchRequestTopicPartition()
			want.Partition, want.FetchOffset, want.PartitionMaxBytes = int32(index), offset, 2<<20
			topic.Partitions = append(topic.Partitions, want)
		}
	}
	req.Topics = append(req.Topics, topic)
	return req
}

func partitionsOf(response kmsg.Response) (partitions []kmsg.FetchResponseTopicPartition) {
	for _, topic := range response.(*kmsg.FetchResponse).Topics {
		partitions = append(partitions, topic.Partitions...)
	}
	return partitions
}

func valuesOf(t *testing.T, batches []byte) (values []string) {
	for b := range batch.All(batches) {
		require.NoError(t, b.CheckCRC())
		require.NoError(t, b.Records(func(r batch.Record) error {
			values = append(values, string(r.Value))
			return nil
		}))
	}
	return values
}

func (c *topicConn) offsetAt(index int32, timestamp int64) kmsg.ListOffsetsResponseTopicPartition {
	return c.Do(&kmsg.ListOffsetsRequest{Version: 11, ReplicaID: -1, Topics: []kmsg.ListOffsetsRequestTopic{{
		Topic: c.name, Partitions: []kmsg.ListOffsetsRequestTopicPartition{{Partition: index, CurrentLeaderEpoch: -1, Timestamp: timestamp}},
	}}}).(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0]
}

// tiered are the configs under which records leave the disk at once.
var tiered = []string{"segment.ms", "100", "local.retention.ms", "1"}

// awaitEviction returns once the first partitions have nothing on disk.
func (c *topicConn) awaitEviction(partitions int32) {
	const latest, earliestLocal = -1, -4
	for index := range partitions {
		require.Eventually(c.t, func() bool {
			return c.offsetAt(index, earliestLocal).Offset == c.offsetAt(index, latest).Offset
		}, time.Minute, 20*time.Millisecond)
	}
}
