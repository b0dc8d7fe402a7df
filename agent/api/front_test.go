package api_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"log/slog"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/agenttest"
	"firn/agent/api"
	"firn/agent/auth"
	"firn/agent/auth/certs"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/settings"
	"firn/metadata/store"
)

const frontPassword = "correct horse battery staple"

// front is a Server over the real controller, without a store or logs behind it.
type front struct {
	t       *testing.T
	address string
	trust   *tls.Config // nil without TLS
	server  *api.Server

	mu    sync.Mutex
	image *metadata.Image
}

func (f *front) ID() int32             { return 1 }
func (f *front) Voters() []store.Voter { return []store.Voter{{StoreID: "store"}} }

func (f *front) Image() *metadata.Image {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.image
}

func (f *front) Submit(ctx context.Context, event controller.Event) (result controller.Result, err error) {
	if _, bounded := ctx.Deadline(); !bounded && ctx != f.t.Context() {
		f.t.Errorf("%T would hold up its connection for as long as there is no controller", event)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	records, result := controller.Decide(f.image, event, time.Now())
	f.image, err = f.image.Apply(records, f.image.Revision+1)
	return result, err
}

func (f *front) decide(event controller.Event) {
	f.t.Helper()
	result, err := f.Submit(f.t.Context(), event)
	require.NoError(f.t, err)
	require.NoError(f.t, result.FirstErr())
}

func startFront(t *testing.T, protocol auth.Protocol, set ...string) *front {
	socket, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	listeners := []metadata.Listener{{Name: string(protocol), Host: "127.0.0.1", Port: int32(socket.Addr().(*net.TCPAddr).Port)}}
	static, err := settings.ParseStatic(set)
	require.NoError(t, err)
	f := &front{t: t, address: socket.Addr().String()}
	f.image, err = metadata.Empty().Apply([]metadata.Record{(&metadata.Cluster{ID: "cluster"}).Record()}, 1)
	require.NoError(t, err)
	f.decide(controller.Register{
		PeerAddress: "127.0.0.1:1", Listeners: listeners, StoreID: "store", DiskID: "disk", Starts: 1, ProcessID: "p",
		Static: static.Fleet, TakeOver: true,
	})

	options := auth.Options{Listen: listeners, Advertise: listeners, Local: static.Local}
	options.Authority, err = certs.New("7c1f0e5ab94d2386fd07b6e41a9c58d3e2b8740f6a1d95c3")
	require.NoError(t, err)
	if protocol.UsesSASL() {
		options.AdminPassword = frontPassword
	}
	if protocol.UsesTLS() {
		f.trust = &tls.Config{RootCAs: x509.NewCertPool(), ServerName: "127.0.0.1"}
		f.trust.RootCAs.AppendCertsFromPEM(options.Authority.PEM())
	}
	policy, err := auth.NewPolicy(options)
	require.NoError(t, err)
	f.server = api.New(api.Deps{Fleet: f, Policy: policy, Logger: slog.New(slog.DiscardHandler)})
	go func() { _ = f.server.Serve(socket, string(protocol)) }()
	t.Cleanup(f.server.Close)
	return f
}

func (f *front) addTopic(name string, partitions int32) {
	f.t.Helper()
	f.decide(controller.CreateTopics{Topics: []controller.NewTopic{{ID: controller.NewTopicID(), Name: name, Partitions: partitions, ReplicationFactor: -1}}})
}

func (f *front) admin(options ...kgo.Opt) *kadm.Client {
	options = append(options, kgo.SeedBrokers(f.address), kgo.RequestRetries(0), kgo.MetadataMinAge(10*time.Millisecond))
	if f.trust != nil {
		options = append(options, kgo.DialTLSConfig(f.trust))
	}
	client, err := kadm.NewOptClient(options...)
	require.NoError(f.t, err)
	f.t.Cleanup(client.Close)
	return client
}

func (f *front) connect() *agenttest.Conn {
	conn := agenttest.Dial(f.t, f.address)
	if f.trust != nil {
		conn.Conn = tls.Client(conn.Conn, f.trust)
	}
	return conn
}

func askOn[R kmsg.Response](conn *agenttest.Conn, req kmsg.Request) R { return conn.Do(req).(R) }

func metadataFor(version int16, create bool, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: create}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}
