package limits

import (
	"crypto/tls"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"firn/test/harness"
)

func startWithLogins(t *testing.T, withTLS bool, settings ...string) *harness.Firn {
	if withTLS {
		return start(t, harness.FirnOptions{Secure: true, Settings: settings})
	}
	return start(t, harness.FirnOptions{
		Env:      []string{"FIRN_SECRET=" + harness.FleetSecret, "FIRN_ADMIN_PASSWORD=" + harness.AdminPassword},
		Settings: append(settings, "listener.security.protocol.map=DEFAULT:SASL_PLAINTEXT"),
		Client:   []kgo.Opt{kgo.SASL(plain.Auth{User: "admin", Pass: harness.AdminPassword}.AsMechanism())},
	})
}

func TestTenThousandConsumersLogInAndAreAllWokenByOneRecord(t *testing.T) {
	const consumers, spare = 10_000, 20
	f := startWithLogins(t, *full, fmt.Sprint("max.connections=", consumers+spare))
	n := f.Nodes[0]
	f.CreateTopic("news", 1)
	fetch := &kmsg.FetchRequest{Version: 11, MaxWaitMillis: 600_000, MinBytes: 1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{
		{Topic: "news", Partitions: []kmsg.FetchRequestTopicPartition{{CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20}}},
	}}
	conns := make([]*harness.Conn, consumers)
	for i := range conns {
		conn := harness.Dial(t, n.Address)
		if *full {
			conn.Conn = tls.Client(conn.Conn, &tls.Config{InsecureSkipVerify: true})
		}
		conn.Send(&kmsg.SASLHandshakeRequest{Version: 1, Mechanism: "PLAIN"})
		conn.Send(&kmsg.SASLAuthenticateRequest{Version: 2, SASLAuthBytes: []byte("\x00admin\x00" + harness.AdminPassword)})
		conn.Send(fetch)
		conns[i] = conn
	}
	require.NoError(t, f.Client().ProduceSync(patiently(t), &kgo.Record{Topic: "news", Value: []byte("extra")}).FirstErr())
	for _, conn := range conns {
		conn.Receive()
		conn.Receive()
		require.Contains(t, string(conn.Receive().(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches), "extra")
	}

	for range spare {
		harness.Dial(t, n.Address)
	}
	requireRefused(t, n, harness.Dial(t, n.Address), "raise max.connections")
}

func TestStrangersGetLittleTimeAndRoom(t *testing.T) {
	t.Parallel()
	n := startWithLogins(t, false).Nodes[0]
	silent := harness.Dial(t, n.Address)
	tryRequestSize(t, n, &kmsg.ApiVersionsRequest{}, 16<<10)

	for range 1000 {
		harness.Dial(t, n.HTTPAddress)
	}
	require.Less(t, n.Metric("process_open_fds"), 600.0)
	requireRefused(t, n, silent, "did not log in within 10s")
}

func TestSlowProducersFinishAndStalledOnesMakeWay(t *testing.T) {
	t.Parallel()
	// The budget has room for four of these at a time, and a slow one takes three seconds.
	const producers, pieces, pause = 6, 30, 100 * time.Millisecond
	frame := padded(&kmsg.ProduceRequest{Version: 3, Acks: 1}, 1_000_000)
	f := start(t, harness.FirnOptions{Settings: []string{"queued.max.request.bytes=8000000"}})
	n := f.Nodes[0]
	var slow sync.WaitGroup
	for range producers {
		conn := harness.Dial(t, n.Address)
		slow.Go(func() {
			var err error
			for piece := range slices.Chunk(frame, len(frame)/pieces) {
				_, writeErr := conn.Write(piece)
				err = errors.Join(err, writeErr)
				time.Sleep(pause)
			}
			_, readErr := conn.ReadFrame()
			assert.NoError(t, errors.Join(err, readErr))
		})
	}
	slow.Wait()

	for range sized(producers, 5000) {
		write(t, harness.Dial(t, n.Address), frame[:1000])
	}
	requireServing(t, f)
	awaitDropped(t, n, "stalled")
}

func TestWideConsumersWithoutSessionsWaitAndHoldUpNoProducer(t *testing.T) {
	if !*full {
		t.Skip("needs -full; agent/api tries the same rules at a small size")
	}
	const consumers, partitions = 500, 1000
	f := start(t, harness.FirnOptions{})
	f.CreateTopic("wide", partitions)
	topic := kmsg.FetchRequestTopic{Topic: "wide"}
	for index := range int32(partitions) {
		topic.Partitions = append(topic.Partitions, kmsg.FetchRequestTopicPartition{Partition: index, CurrentLeaderEpoch: -1, PartitionMaxBytes: 1 << 20})
	}
	conns := make([]*harness.Conn, consumers)
	for i := range conns {
		conns[i] = harness.Dial(t, f.Nodes[0].Address)
		conns[i].Send(&kmsg.FetchRequest{Version: 11, SessionEpoch: -1, MaxWaitMillis: 600_000, MinBytes: 1, MaxBytes: 1 << 20, Topics: []kmsg.FetchRequestTopic{topic}})
	}
	requireServing(t, f)
	producer := f.Client(kgo.RecordPartitioner(kgo.ManualPartitioner()))
	require.NoError(t, producer.ProduceSync(patiently(t), &kgo.Record{Topic: "wide", Value: []byte("extra")}).FirstErr())
	for _, conn := range conns {
		require.Contains(t, string(conn.Receive().(*kmsg.FetchResponse).Topics[0].Partitions[0].RecordBatches), "extra")
	}
}

func TestClientsThatDoNotReadCannotFillTheMemory(t *testing.T) {
	// Each client asks for more than the sockets' buffers take.
	f := start(t, harness.FirnOptions{Settings: sized([]string{"queued.max.request.bytes=8000000"}, nil)})
	n := f.Nodes[0]
	f.CreateTopic("wide", 2500)
	requests := slices.Repeat(frameOf(&kmsg.MetadataRequest{Version: 8}), 100)
	for range sized(20, 500) {
		write(t, harness.Dial(t, n.Address), requests)
	}
	awaitDropped(t, n, "unread")
	requireServing(t, f)
}
