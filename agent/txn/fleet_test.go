package txn_test

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const longTimeoutMs = 600_000

func TestX1ResentBatchesKeepTheirOffsetsAcrossFailoverAndRestart(t *testing.T) {
	c := start(t, 3, true)
	c.create("t", 1, nil)
	s := c.init("", 0)
	send := func() {
		for sequence := range int32(5) {
			offset, err := s.produce("t", sequence, strconv.Itoa(int(sequence)))
			require.NoError(t, err)
			require.EqualValues(t, sequence, offset)
		}
	}
	send()
	leader := c.IndexOf(c.leader("t", 0))
	c.Halt(leader)
	send()
	c.Restart(leader)
	c.Halt(0, 1, 2)
	c.Restart(0, 1, 2)
	send()
	require.Equal(t, []string{"0", "1", "2", "3", "4"}, c.committed("t"))
	require.NotEqual(t, s.ID, c.init("", 0).ID)
}

func TestX2ALateOrUnaddedWriteIsRefused(t *testing.T) {
	bothProtocols(t, 1, func(t *testing.T, c *cluster) {
		c.create("t", 1, nil)
		c.create("other", 1, nil)
		s := c.init("x2", longTimeoutMs)
		s.write("t", 0, "aborted")
		want := kerr.InvalidProducerEpoch
		if !c.version2 {
			want = kerr.InvalidTxnState
			_, err := s.produce("other", 0, "never added")
			require.ErrorIs(t, err, want)
		}
		s.mustEnd(false)
		require.Empty(t, c.committed("t"))
		_, err := s.produce("t", 1, "late")
		require.ErrorIs(t, err, want)
		require.Empty(t, c.committed("t"))
		require.Empty(t, c.committed("other"))
	})
}

func TestX3ADelayedCommitLeavesTheNextTransactionOpen(t *testing.T) {
	c := start(t, 1, true)
	c.create("t", 1, nil)
	first := c.init("x3", longTimeoutMs)
	first.write("t", 0, "first")
	second := first.mustEnd(true)
	second.write("t", 0, "half of the second")
	_, err := first.end(true)
	require.ErrorIs(t, err, kerr.ProducerFenced)
	second.mustEnd(false)
	require.Equal(t, []string{"first"}, c.committed("t"))
}

func TestX4ACommitOutlivesItsCoordinator(t *testing.T) {
	bothProtocols(t, 3, func(t *testing.T, c *cluster) {
		c.create("a", 1, nil)
		c.create("b", 1, nil)
		s := c.init("x4", longTimeoutMs)
		s.write("a", 0, "a")
		s.write("b", 0, "b")

		// With one agent down, b takes no marker: the commit stays decided and unfinished.
		_, err := c.admin.AlterTopicConfigs(c.ctx, []kadm.AlterConfig{{Name: "min.insync.replicas", Value: new("3")}}, "b")
		require.NoError(t, err)
		first := c.haltCoordinator("x4")
		next := s.mustEnd(true)
		described, err := c.admin.DescribeTransactions(c.ctx, "x4")
		require.NoError(t, err)
		require.Equal(t, "PrepareCommit", described["x4"].State)
		second := c.haltCoordinator("x4")
		c.Restart(first, second)

		require.Equal(t, next.Producer, s.mustEnd(true).Producer)
		require.Equal(t, []string{"a"}, c.committed("a"))
		require.Equal(t, []string{"b"}, c.committed("b"))
	})
}

func TestX6OffsetsAreUnstableUntilTheTransactionTimesOut(t *testing.T) {
	bothProtocols(t, 1, func(t *testing.T, c *cluster) {
		c.create("t", 1, nil)
		commit := func(s session, offset int64) error {
			if !c.version2 {
				add := &kmsg.AddOffsetsToTxnRequest{TransactionalID: s.id, ProducerID: s.ID, ProducerEpoch: s.Epoch, Group: "g"}
				resp, err := add.RequestWith(c.ctx, c.client)
				require.NoError(t, err)
				require.Zero(t, resp.ErrorCode)
			}
			req := &kmsg.TxnOffsetCommitRequest{
				TransactionalID: s.id, ProducerID: s.ID, ProducerEpoch: s.Epoch, Group: "g", Generation: -1,
				Topics: []kmsg.TxnOffsetCommitRequestTopic{{
					Topic: "t", TopicID: c.topic("t").ID, Partitions: []kmsg.TxnOffsetCommitRequestTopicPartition{{Offset: offset, LeaderEpoch: -1}},
				}},
			}
			return c.persist(func() (int16, error) {
				resp, err := req.RequestWith(c.ctx, c.client)
				if err != nil {
					return 0, err
				}
				return resp.Topics[0].Partitions[0].ErrorCode, nil
			})
		}
		fetch := func(t require.TestingT) kmsg.OffsetFetchResponseTopicPartition {
			resp, err := (&kmsg.OffsetFetchRequest{Group: "g", RequireStable: true}).RequestWith(c.ctx, c.client)
			require.NoError(t, err)
			require.Len(t, resp.Topics, 1)
			return resp.Topics[0].Partitions[0]
		}
		s := c.init("x6", longTimeoutMs)
		require.NoError(t, commit(s, 10))
		s.mustEnd(true)
		s = c.init("x6", longTimeoutMs)
		require.NoError(t, commit(s, 20))
		require.Equal(t, kerr.UnstableOffsetCommit.Code, fetch(t).ErrorCode)

		// On a slow machine the timeout may come first, and the outcome is the same.
		if err := commit(c.init("x6", 500), 30); !errors.Is(err, kerr.InvalidProducerEpoch) {
			require.NoError(t, err)
		}
		c.eventually(func(t *assert.CollectT) {
			p := fetch(t)
			require.Zero(t, p.ErrorCode)
			require.EqualValues(t, 10, p.Offset)
		})
	})
}

func TestT3AbortsHoldWhenTheDataOrTheMarkerIsInTheBucket(t *testing.T) {
	c := start(t, 1, true)
	c.create("t", 1, nil)
	rebuild := func() {
		c.Stop(0)
		c.Configs[0].DataDir = t.TempDir()
		c.Restart(0)
		c.client = c.connect()
		c.admin = kadm.NewClient(c.client)
	}
	doomed, kept := c.init("doomed", longTimeoutMs), c.init("kept", longTimeoutMs)
	doomed.write("t", 0, "aborted")
	kept.write("t", 0, "committed")
	rebuild()
	doomed.write("t", 1, "aborted too")
	rebuild()
	doomed.mustEnd(false)
	kept.mustEnd(true)
	require.Equal(t, []string{"committed"}, c.committed("t"), "data in the bucket, markers on disk")
	rebuild()
	require.Equal(t, []string{"committed"}, c.committed("t"), "both in the bucket")
}

func TestATransactionEndsThoughItsTopicWasDeleted(t *testing.T) {
	c := start(t, 1, true)
	c.create("gone", 1, nil)
	c.create("t", 1, nil)
	s := c.init("deleted", longTimeoutMs)
	s.write("gone", 0, "lost")
	_, err := c.admin.DeleteTopic(c.ctx, "gone")
	require.NoError(t, err)
	s = s.mustEnd(true)
	s.write("t", 0, "next")
	s.mustEnd(true)
	require.Equal(t, []string{"next"}, c.committed("t"))
}

func TestAnOperatorCanFindAndAbortATransaction(t *testing.T) {
	c := start(t, 1, true)
	c.create("t", 1, nil)
	c.init("idle", longTimeoutMs)
	s := c.init("stuck", longTimeoutMs)
	s.write("t", 0, "stuck")

	list := func(edit func(*kmsg.ListTransactionsRequest)) (ids []string) {
		req := kmsg.NewPtrListTransactionsRequest()
		edit(req)
		resp, err := req.RequestWith(c.ctx, c.client)
		require.NoError(t, err)
		for _, state := range resp.TransactionStates {
			ids = append(ids, state.TransactionalID)
		}
		return ids
	}
	require.Equal(t, []string{"idle", "stuck"}, list(func(*kmsg.ListTransactionsRequest) {}))
	require.Equal(t, []string{"stuck"}, list(func(r *kmsg.ListTransactionsRequest) { r.StateFilters = []string{"Ongoing"} }))
	require.Equal(t, []string{"stuck"}, list(func(r *kmsg.ListTransactionsRequest) { r.ProducerIDFilters = []int64{s.ID} }))
	require.Equal(t, []string{"idle"}, list(func(r *kmsg.ListTransactionsRequest) { r.TransactionalIDPattern = new("i|id.*|stu") }))

	described, err := c.admin.DescribeTransactions(c.ctx, "stuck", "nobody")
	require.NoError(t, err)
	require.True(t, described["stuck"].Topics.Lookup("t", 0))
	require.ErrorIs(t, described["nobody"].Err, kerr.TransactionalIDNotFound)

	partitions := kadm.TopicsSet{"t": {0: {}}}
	producers, err := c.admin.DescribeProducers(c.ctx, partitions)
	require.NoError(t, err)
	p := producers["t"].Partitions[0].ActiveProducers[s.ID]
	require.Zero(t, p.CurrentTxnStartOffset)
	require.Equal(t, s.ID, p.ProducerID)
	_, err = c.admin.WriteTxnMarkers(c.ctx, kadm.TxnMarkers{ProducerID: s.ID, ProducerEpoch: s.Epoch, CoordinatorEpoch: p.CoordinatorEpoch, Topics: partitions})
	require.NoError(t, err)
	require.Empty(t, c.committed("t"))
}

func TestConsumeTransformProduceIsExactWhileAgentsFail(t *testing.T) {
	bothProtocols(t, 3, func(t *testing.T, c *cluster) {
		c.create("in", 3, nil)
		c.create("out", 3, nil)
		var want []string
		var input []*kgo.Record
		for i := range 300 {
			want = append(want, strconv.Itoa(i))
			input = append(input, &kgo.Record{Topic: "in", Key: []byte(want[i]), Value: []byte(want[i])})
		}
		require.NoError(t, c.client.ProduceSync(c.ctx, input...).FirstErr())

		down := -1
		for app, round := c.transformer(), 1; !c.consumed("in", len(want)); round++ {
			require.NoError(t, c.ctx.Err())
			err := c.transform(app, round%4 != 0, func() {
				switch round {
				case 3, 13:
					down = c.haltCoordinator("transformer")
				case 9:
					c.Restart(down)
				}
			})
			if err != nil {
				t.Logf("round %d: %v", round, err)
				app.Close()
				app = c.transformer()
			}
		}
		require.ElementsMatch(t, want, c.committed("out"))
	})
}

func (c *cluster) transformer() *kgo.GroupTransactSession {
	options := c.connect(kgo.TransactionalID("transformer"), kgo.FetchMaxWait(100*time.Millisecond)).Opts()
	app, err := kgo.NewGroupTransactSession(append(options, kgo.ConsumerGroup("transformer"), kgo.ConsumeTopics("in"),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()))...)
	require.NoError(c.t, err)
	c.t.Cleanup(app.Close)
	return app
}

// transform runs one transaction, and calls midway while its output is on its way.
func (c *cluster) transform(app *kgo.GroupTransactSession, commit bool, midway func()) error {
	poll, cancel := context.WithTimeout(c.ctx, time.Second)
	defer cancel()
	fetches := app.PollRecords(poll, 20)
	if err := app.Begin(); err != nil {
		midway()
		return err
	}
	failed := kgo.AbortingFirstErrPromise(app.Client())
	for r := range fetches.RecordsAll() {
		app.Produce(c.ctx, &kgo.Record{Topic: "out", Key: r.Key, Value: r.Value}, failed.Promise())
	}
	midway()
	_, err := app.End(c.ctx, kgo.TransactionEndTry(failed.Err() == nil && commit))
	return err
}

func (c *cluster) consumed(topic string, count int) bool {
	offsets, err := c.admin.FetchOffsets(c.ctx, "transformer")
	for _, o := range offsets[topic] {
		count -= int(o.At)
	}
	return err == nil && count == 0
}
