package api_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
	"firn/agent/auth"
)

// openSession asks for a session of the first partitions.
func (c *topicConn) openSession(partitions int) *kmsg.FetchResponse {
	req := c.fetchRequest(make([]int64, partitions)...)
	req.SessionEpoch = 0
	return c.Do(req).(*kmsg.FetchResponse)
}

func (c *topicConn) awaitSession(partitions int) {
	require.Eventually(c.t, func() bool { return c.openSession(partitions).SessionID != 0 }, time.Minute, time.Millisecond)
}

func TestFetchSessionsShareBoundedRoom(t *testing.T) {
	t.Parallel()
	const small, large = 32, 33
	c := newTopic(t, agenttest.Start(t, agenttest.Options{Settings: []string{"max.incremental.fetch.session.cache.slots=1"}}), large)

	t.Log("the slots are taken")
	first := c.at(0)
	require.NotZero(t, first.openSession(large).SessionID)
	second := c.at(0)
	require.Zero(t, second.openSession(large).SessionID)
	require.NotZero(t, c.at(0).openSession(small).SessionID)
	require.NoError(t, first.Close())
	second.awaitSession(large)
	require.NoError(t, second.Close())

	t.Log("the partitions are taken, by a name that counts for 125 each")
	hog := c.at(0)
	hog.name = strings.Repeat("x", 124*256)
	taking := func(partitions int) bool {
		req := hog.fetchRequest(make([]int64, partitions)...)
		req.Version, req.SessionEpoch = 12, 0
		return hog.Do(req).(*kmsg.FetchResponse).SessionID != 0
	}
	require.False(t, taking(4001))
	require.Eventually(t, func() bool { return taking(4000) }, time.Minute, time.Millisecond)

	grow := c.fetchRequest(make([]int64, large)...)
	grow.SessionID, grow.SessionEpoch = c.openSession(small).SessionID, 1
	require.NotZero(t, grow.SessionID)
	require.Equal(t, kerr.FetchSessionIDNotFound.Code, c.Do(grow).(*kmsg.FetchResponse).ErrorCode)

	poll := c.fetchRequest(make([]int64, large)...)
	poll.MaxWaitMillis = 600_000
	began := time.Now()
	require.Len(t, partitionsOf(c.Do(poll)), large, "it has no room to wait in")
	c.at(0).write(0, recordsOf(now(), "a"))
	require.Equal(t, []string{"a"}, valuesOf(t, partitionsOf(c.Do(poll))[0].RecordBatches))
	require.GreaterOrEqual(t, time.Since(began), 500*time.Millisecond, "it may not spin")

	require.NoError(t, hog.Close())
	c.awaitSession(large)
}

func TestWaitingRequestsLeaveTheRequestMemoryToOthers(t *testing.T) {
	t.Parallel()
	// Two requests with this filling would take a whole lane.
	const waiters = 4
	filling := strings.Repeat("x", 30_000)
	c := newTopic(t, agenttest.Start(t, agenttest.Options{Settings: []string{"queued.max.request.bytes=1000000", "group.initial.rebalance.delay.ms=0"}}), 1)

	t.Run("Fetch", func(t *testing.T) {
		fetch := c.fetchRequest(0)
		fetch.Rack, fetch.MinBytes, fetch.MaxWaitMillis = filling, 500_000, 600_000
		var answers []func() kmsg.Response
		for range waiters {
			answers = append(answers, c.at(0).Send(fetch))
		}
		for range 3 {
			c.write(0, recordsOf(now(), strings.Repeat("x", 200_000)))
		}
		for _, answer := range answers {
			require.Len(t, valuesOf(t, partitionsOf(answer())[0].RecordBatches), 3)
		}
	})
	t.Run("JoinGroup", func(t *testing.T) {
		join := &kmsg.JoinGroupRequest{
			Version: 3, Group: "g", SessionTimeoutMillis: 600_000, RebalanceTimeoutMillis: 600_000,
			ProtocolType: "test", Protocols: []kmsg.JoinGroupRequestProtocol{{Name: "p", Metadata: []byte(filling)}},
		}
		var leader *kmsg.JoinGroupResponse
		require.Eventually(t, func() bool {
			c.Do(&kmsg.FindCoordinatorRequest{CoordinatorKey: "g"})
			leader = c.Do(join).(*kmsg.JoinGroupResponse)
			return leader.ErrorCode == 0
		}, time.Minute, 10*time.Millisecond)
		var answers []func() kmsg.Response
		for range waiters {
			answers = append(answers, c.at(0).Send(join))
		}
		require.Eventually(t, func() bool {
			return len(c.Do(&kmsg.DescribeGroupsRequest{Groups: []string{"g"}}).(*kmsg.DescribeGroupsResponse).Groups[0].Members) == 1+waiters
		}, time.Minute, 10*time.Millisecond)
		join.MemberID = leader.MemberID
		c.Do(join)
		for _, answer := range answers {
			require.Zero(t, answer().(*kmsg.JoinGroupResponse).ErrorCode)
		}
	})
}

func TestTransactionalIDsAreLimitedAndKnownOnesGoOn(t *testing.T) {
	t.Parallel()
	fleet := agenttest.Start(t, agenttest.Options{Settings: []string{"firn.max.transactional.ids=2", "transaction.state.log.num.partitions=1"}})
	conn := agenttest.Dial(t, fleet.Agents[0].Address())
	initialize := func(id string) error {
		req := &kmsg.InitProducerIDRequest{TransactionalID: &id, TransactionTimeoutMillis: 1000}
		req.Default()
		return kerr.ErrorForCode(askOn[*kmsg.InitProducerIDResponse](conn, req).ErrorCode)
	}
	require.Eventually(t, func() bool {
		conn.Do(&kmsg.FindCoordinatorRequest{Version: 1, CoordinatorType: 1, CoordinatorKey: "first"})
		return initialize("first") == nil
	}, time.Minute, 10*time.Millisecond)
	require.NoError(t, initialize("second"))
	require.ErrorIs(t, initialize("third"), kerr.PolicyViolation)
	require.NoError(t, initialize("first"))
}

func TestLargeAnswersWaitForTheirTurnAndSmallOnesDoNot(t *testing.T) {
	t.Parallel()
	f := startFront(t, auth.Plaintext)
	f.addTopic("narrow", 2000)
	f.addTopic("wide", 2001)
	configs := func(times int) kmsg.Request {
		topic := kmsg.DescribeConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: "wide"}
		return &kmsg.DescribeConfigsRequest{Version: 4, Resources: slices.Repeat([]kmsg.DescribeConfigsRequestResource{topic}, times)}
	}
	for _, api := range []struct{ small, large kmsg.Request }{
		{metadataFor(12, false, "narrow"), metadataFor(12, false, "wide")},
		{configs(1), configs(200)},
	} {
		name, turns := fmt.Sprintf("%T", api.large), f.server.Turns(kmsg.Key(api.large.Key()))
		for range cap(turns) {
			turns <- struct{}{}
		}
		conn := f.connect()
		conn.Do(api.small)
		answer := conn.Send(api.large)
		conn.SetReadDeadline(time.Now().Add(100 * time.Millisecond))
		_, err := conn.Read(make([]byte, 1))
		<-turns
		require.ErrorIs(t, err, os.ErrDeadlineExceeded, name)
		answer()
		conn.Do(api.large) // the turn was given back
	}
}
