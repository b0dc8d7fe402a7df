package security_test

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// startWithApp has the topic "orders", which the user "app" may write and read.
func startWithApp(t testing.TB) *harness.Cluster {
	c := startWithoutTLS(t)
	c.CreateTopic("orders", 1)
	addUsers(t, c, "app")
	addACLs(t, c, aclOf(t, "app", "topic:write", "orders"), aclOf(t, "app", "topic:read", "orders"))
	return c
}

func produceCode(resp kmsg.Response) int16 {
	return resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0].ErrorCode
}

func TestRemovingARightTakesEffectOnOpenConnections(t *testing.T) {
	t.Parallel()
	c := startWithApp(t)
	write := produceRequest("orders", firstBatch(t, c, "orders", 1))
	writer, reader := logIn(t, c, "app"), logIn(t, c, "app")
	require.Zero(t, produceCode(writer.Do(write)))

	// The reader opens a session at the log's end, and waits in it.
	fetch := fetchRequest("orders")
	fetch.SessionEpoch, fetch.Topics[0].Partitions[0].FetchOffset = 0, 2
	opened := reader.Do(fetch).(*kmsg.FetchResponse)
	require.NotZero(t, opened.SessionID)
	require.Zero(t, opened.Topics[0].Partitions[0].ErrorCode)
	fetch.SessionID, fetch.SessionEpoch, fetch.Topics, fetch.MinBytes, fetch.MaxWaitMillis = opened.SessionID, 1, nil, 1, 100_000
	reader.Send(fetch)

	deleted, err := c.Admin().DeleteACLs(patiently(t),
		kadm.NewACLs().Allow("User:app").AllowHosts().Topics().ResourcePatternType(kadm.ACLPatternAny).Operations(kadm.OpAny))
	require.NoError(t, err)
	require.Len(t, deleted[0].Deleted, 2)
	require.Equal(t, kerr.TopicAuthorizationFailed.Code, produceCode(writer.Do(write)))
	require.Zero(t, produceCode(logIn(t, c, "admin").Do(write)))
	found := reader.Receive().(*kmsg.FetchResponse).Topics[0].Partitions[0]
	require.Equal(t, kerr.TopicAuthorizationFailed.Code, found.ErrorCode)
	require.Empty(t, found.RecordBatches)
}

func TestA3ProduceTellsAUserWithoutRightsNothingOfWhatExists(t *testing.T) {
	t.Parallel()
	c := startWithApp(t)
	addUsers(t, c, "other")
	batch, conn := firstBatch(t, c, "orders", 1), logIn(t, c, "other")
	for _, topic := range []string{"orders", "missing"} {
		require.Equal(t, kerr.TopicAuthorizationFailed.Code, produceCode(conn.Do(produceRequest(topic, batch))), topic)
	}
}

func setQuotas(t *testing.T, c *harness.Cluster, bytesPerSecond float64) {
	altered, err := c.Admin().AlterClientQuotas(patiently(t), []kadm.AlterClientQuotaEntry{{
		Entity: kadm.ClientQuotaEntity{{Type: "user", Name: new("app")}},
		Ops:    []kadm.AlterClientQuotaOp{{Key: "producer_byte_rate", Value: bytesPerSecond}, {Key: "consumer_byte_rate", Value: bytesPerSecond}},
	}})
	require.NoError(t, err)
	require.NoError(t, altered[0].Err)
}

func TestQuotasHoldAClientToItsRate(t *testing.T) {
	t.Parallel()
	c := startWithApp(t)
	// Each record is half a second of the rate. After 10 s of savings, the last cannot start before 2.5 s have passed.
	const recordBytes, records, least = 10_000, 26, 2500 * time.Millisecond
	setQuotas(t, c, 2*recordBytes)
	client := clientAs(t, c, "app", kgo.ProducerBatchCompression(kgo.NoCompression()), kgo.ProducerLinger(0))
	start := time.Now()
	for range records {
		require.NoError(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: "orders", Value: make([]byte, recordBytes)}).FirstErr())
	}
	t.Log("producing took", time.Since(start))
	require.Greater(t, time.Since(start), least)

	client, start = clientAs(t, c, "app", kgo.ConsumeTopics("orders"), kgo.FetchMaxPartitionBytes(recordBytes)), time.Now()
	for ctx, read := patiently(t), 0; read < records; {
		fetches := client.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		read += fetches.NumRecords()
	}
	t.Log("consuming took", time.Since(start))
	require.Greater(t, time.Since(start), least)
}

func TestAThrottledClientGainsNothingByIgnoringItsPause(t *testing.T) {
	t.Parallel()
	c := startWithApp(t)
	write := produceRequest("orders", firstBatch(t, c, "orders", 110_000))
	setQuotas(t, c, 10_000)
	conn, start := logIn(t, c, "app"), time.Now()
	require.InDelta(t, 1000, conn.Do(write).(*kmsg.ProduceResponse).ThrottleMillis, 100)
	conn.Do(&kmsg.ApiVersionsRequest{})
	require.Greater(t, time.Since(start), time.Second)

	fetchOnANewConnection := func() (bytes int, throttleMs int32) {
		resp := logIn(t, c, "app").Do(fetchRequest("orders")).(*kmsg.FetchResponse)
		require.Zero(t, resp.Topics[0].Partitions[0].ErrorCode)
		return len(resp.Topics[0].Partitions[0].RecordBatches), resp.ThrottleMillis
	}
	setQuotas(t, c, 500)
	for _, wantsRecords := range []bool{true, false} {
		bytes, throttleMs := fetchOnANewConnection()
		require.Equal(t, wantsRecords, bytes > 0)
		require.Positive(t, throttleMs)
	}
	setQuotas(t, c, 1e6)
	bytes, throttleMs := fetchOnANewConnection()
	require.Positive(t, bytes)
	require.Zero(t, throttleMs)
}

// BenchmarkRequestsUnderACLs reports the processor time of two agents, which it asks in turn so that both meet the same noise.
// All the ACLs name the user that asks.
func BenchmarkRequestsUnderACLs(b *testing.B) {
	counts := []int{10, 10_000}
	var clusters []*harness.Cluster
	var conns []*harness.Conn
	var batch []byte
	for _, count := range counts {
		c := startWithApp(b)
		var acls []kmsg.CreateACLsRequestCreation
		for i := range count - 2 {
			acls = append(acls, aclOf(b, "app", "topic:read", fmt.Sprint("o", i)))
			if i%2 == 0 {
				acls[i].ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
			}
		}
		addACLs(b, c, acls...)
		clusters, conns, batch = append(clusters, c), append(conns, logIn(b, c, "app")), firstBatch(b, c, "orders", 100)
	}
	for _, req := range []kmsg.Request{
		&kmsg.MetadataRequest{Version: 12, Topics: []kmsg.MetadataRequestTopic{{Topic: new("orders")}}}, &kmsg.InitProducerIDRequest{},
		fetchRequest("orders"), produceRequest("orders", batch),
	} {
		b.Run(kmsg.NameForKey(req.Key()), func(b *testing.B) {
			var before []time.Duration
			for i, conn := range conns {
				require.Empty(b, outcomeOf(conn.Do(req)).Codes)
				before = append(before, clusters[i].CPU())
			}
			for b.Loop() {
				conns[0].Do(req)
				conns[1].Do(req)
			}
			for i, c := range clusters {
				b.ReportMetric(float64(c.CPU()-before[i])/float64(b.N), fmt.Sprintf("ns/op-with-%d-ACLs", counts[i]))
			}
		})
	}
}
