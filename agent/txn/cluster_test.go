package txn_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"firn/agent/agenttest"
	"firn/agent/coordinator"
	"firn/agent/txn"
	"firn/metadata"
	"firn/wire/batch"
)

const (
	patience      = 90 * time.Second
	pause         = 20 * time.Millisecond
	logPartitions = 3
)

// cluster is a fleet with a client that speaks one of the two transaction protocols.
type cluster struct {
	*agenttest.Fleet
	t        *testing.T
	ctx      context.Context
	version2 bool
	client   *kgo.Client
	admin    *kadm.Client
}

func start(t *testing.T, agents int, version2 bool) *cluster {
	ctx, cancel := context.WithTimeout(t.Context(), 2*patience)
	t.Cleanup(cancel)
	c := &cluster{t: t, ctx: ctx, version2: version2, Fleet: agenttest.Start(t, agenttest.Options{
		Agents: agents, Settings: []string{"transaction.state.log.num.partitions=3", "offsets.topic.num.partitions=3"},
	})}
	c.client = c.connect()
	c.admin = kadm.NewClient(c.client)
	return c
}

func bothProtocols(t *testing.T, agents int, test func(*testing.T, *cluster)) {
	t.Run("version 1", func(t *testing.T) { test(t, start(t, agents, false)) })
	t.Run("version 2", func(t *testing.T) { test(t, start(t, agents, true)) })
}

func (c *cluster) connect(options ...kgo.Opt) *kgo.Client {
	if !c.version2 {
		options = append(options, kgo.MaxVersions(kversion.V3_6_0()))
	}
	return c.Client(append(options, kgo.RetryBackoffFn(func(int) time.Duration { return pause }))...)
}

func (c *cluster) create(topic string, partitions int32, configs map[string]*string) {
	_, err := c.admin.CreateTopic(c.ctx, partitions, -1, configs, topic)
	require.NoError(c.t, err)
}

func (c *cluster) eventually(check func(*assert.CollectT)) {
	c.t.Helper()
	require.EventuallyWithT(c.t, check, patience, pause)
}

func (c *cluster) topic(name string) *metadata.Topic {
	for _, a := range c.Agents {
		if a != nil {
			return a.Image().Topic(name)
		}
	}
	return nil
}

func (c *cluster) leader(topic string, index int32) int32 {
	return c.topic(topic).Partition(index).Leader
}

func (c *cluster) haltCoordinator(id string) int {
	i := c.IndexOf(c.leader(metadata.TransactionsTopic, coordinator.PartitionFor(id, logPartitions)))
	c.Halt(i)
	return i
}

// persist repeats a request until its outcome is one that a client would not retry.
func (c *cluster) persist(request func() (code int16, err error)) error {
	for {
		code, err := request()
		if err == nil {
			if err = kerr.ErrorForCode(code); !kerr.IsRetriable(err) && !errors.Is(err, kerr.ConcurrentTransactions) {
				return err
			}
		}
		require.NoError(c.t, c.ctx.Err(), "the last answer was %v", err)
		time.Sleep(pause)
	}
}

// session is a producer that sends single requests.
type session struct {
	*cluster
	txn.Producer
	id string
}

func (c *cluster) init(id string, timeoutMs int32) session {
	s := session{cluster: c, id: id}
	req := kmsg.NewPtrInitProducerIDRequest()
	if req.TransactionTimeoutMillis = timeoutMs; id != "" {
		req.TransactionalID = &id
	}
	require.NoError(c.t, c.persist(func() (int16, error) {
		resp, err := req.RequestWith(c.ctx, c.client)
		if err != nil {
			return 0, err
		}
		s.Producer = txn.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
		return resp.ErrorCode, nil
	}))
	return s
}

// produce sends one record to partition 0.
func (s session) produce(topic string, sequence int32, value string) (offset int64, err error) {
	req := kmsg.NewPtrProduceRequest()
	if s.id != "" {
		req.TransactionID = &s.id
	}
	records := batch.Build(batch.Producer{ID: s.ID, Epoch: s.Epoch, BaseSequence: sequence, Transactional: s.id != ""},
		[]batch.Record{{Timestamp: time.Now().UnixMilli(), Value: []byte(value)}})
	req.Topics = []kmsg.ProduceRequestTopic{{Topic: topic, TopicID: s.topic(topic).ID, Partitions: []kmsg.ProduceRequestTopicPartition{{Records: records}}}}
	err = s.persist(func() (int16, error) {
		resp, err := req.RequestWith(s.ctx, s.client.Broker(int(s.leader(topic, 0))))
		if err != nil {
			s.client.ForceMetadataRefresh()
			return 0, err
		}
		offset = resp.Topics[0].Partitions[0].BaseOffset
		return resp.Topics[0].Partitions[0].ErrorCode, nil
	})
	return offset, err
}

// write is produce within a transaction, as the protocol wants it.
func (s session) write(topic string, sequence int32, value string) {
	if !s.version2 {
		req := &kmsg.AddPartitionsToTxnRequest{
			TransactionalID: s.id, ProducerID: s.ID, ProducerEpoch: s.Epoch,
			Topics: []kmsg.AddPartitionsToTxnRequestTopic{{Topic: topic, Partitions: []int32{0}}},
		}
		require.NoError(s.t, s.persist(func() (int16, error) {
			resp, err := req.RequestWith(s.ctx, s.client)
			if err != nil {
				return 0, err
			}
			return resp.Topics[0].Partitions[0].ErrorCode, nil
		}))
	}
	_, err := s.produce(topic, sequence, value)
	require.NoError(s.t, err)
}

// end returns the session as it is afterwards.
func (s session) end(commit bool) (session, error) {
	req := &kmsg.EndTxnRequest{TransactionalID: s.id, ProducerID: s.ID, ProducerEpoch: s.Epoch, Commit: commit}
	err := s.persist(func() (int16, error) {
		resp, err := req.RequestWith(s.ctx, s.client)
		if err != nil {
			return 0, err
		}
		if s.version2 {
			s.Producer = txn.Producer{ID: resp.ProducerID, Epoch: resp.ProducerEpoch}
		}
		return resp.ErrorCode, nil
	})
	return s, err
}

func (s session) mustEnd(commit bool) session {
	next, err := s.end(commit)
	require.NoError(s.t, err)
	return next
}

// committed waits until no transaction of a topic is open, and returns what a read_committed consumer gets.
func (c *cluster) committed(topic string) (values []string) {
	ends := map[int32]int64{}
	c.eventually(func(t *assert.CollectT) {
		last, err := c.admin.ListEndOffsets(c.ctx, topic)
		require.NoError(t, errors.Join(err, last.Error()))
		stable, err := c.admin.ListCommittedOffsets(c.ctx, topic)
		require.NoError(t, errors.Join(err, stable.Error()))
		for index, o := range last[topic] {
			require.GreaterOrEqual(t, stable[topic][index].Offset, o.Offset)
			if o.Offset > 0 {
				ends[index] = o.Offset
			}
		}
	})
	consumer := c.connect(kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(),
		kgo.FetchMaxWait(100*time.Millisecond))
	defer consumer.Close()
	for len(ends) > 0 {
		fetches := consumer.PollFetches(c.ctx)
		require.NoError(c.t, fetches.Err())
		for r := range fetches.RecordsAll() {
			if !r.Attrs.IsControl() {
				values = append(values, string(r.Value))
			}
			if r.Offset+1 >= ends[r.Partition] {
				delete(ends, r.Partition)
			}
		}
	}
	return values
}
