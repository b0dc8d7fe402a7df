package api_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/binary"
	"log/slog"
	"net"
	"os"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/api"
	"firn/agent/auth"
	"firn/agent/auth/certs"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/metadata/settings"
	"firn/metadata/store"
	"firn/wire"
)

const frontPassword = "correct horse battery staple"

// front is a Server over the real controller, without a store or logs behind it.
type front struct {
	t       *testing.T
	address string
	trust   *tls.Config // nil without TLS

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

func (f *front) Submit(_ context.Context, event controller.Event) (result controller.Result, err error) {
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
	server := api.New(api.Deps{Fleet: f, Policy: policy, Logger: slog.New(slog.DiscardHandler)})
	go func() { _ = server.Serve(socket, string(protocol)) }()
	t.Cleanup(server.Close)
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

// line is a connection on which a test chooses every byte.
type line struct {
	t *testing.T
	net.Conn
	frames *wire.FrameReader
}

func (f *front) connect() *line {
	c, err := net.Dial("tcp", f.address)
	require.NoError(f.t, err)
	c.SetDeadline(time.Now().Add(time.Minute))
	f.t.Cleanup(func() { _ = c.Close() })
	if f.trust != nil {
		return &line{f.t, tls.Client(c, f.trust), nil}
	}
	return &line{f.t, c, nil}
}

// exchange sends one frame and returns the next, or nil if the server hangs up.
func (l *line) exchange(payload []byte) []byte {
	l.t.Helper()
	if l.frames == nil {
		l.frames = wire.NewFrameReader(l.Conn, 1<<26)
	}
	_, _ = l.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...))
	frame, err := l.frames.Next()
	require.NotErrorIs(l.t, err, os.ErrDeadlineExceeded)
	if err != nil {
		return nil
	}
	return append([]byte{}, frame...)
}

// try returns nil if the server hangs up.
func (l *line) try(req kmsg.Request) kmsg.Response {
	l.t.Helper()
	frame := l.exchange(kmsg.NewRequestFormatter().AppendRequest(nil, req, 1)[4:])
	if frame == nil {
		return nil
	}
	body, resp := frame[4:], req.ResponseKind()
	if req.IsFlexible() && req.Key() != int16(kmsg.ApiVersions) {
		body = body[1:]
	}
	require.NoError(l.t, resp.ReadFrom(body))
	return resp
}

func askOn[R kmsg.Response](l *line, req kmsg.Request) R {
	l.t.Helper()
	resp := l.try(req)
	require.NotNil(l.t, resp, "the server hung up on %s v%d", kmsg.NameForKey(req.Key()), req.GetVersion())
	return resp.(R)
}

func metadataFor(version int16, create bool, names ...string) *kmsg.MetadataRequest {
	req := &kmsg.MetadataRequest{Version: version, AllowAutoTopicCreation: create}
	for _, name := range names {
		req.Topics = append(req.Topics, kmsg.MetadataRequestTopic{Topic: &name})
	}
	return req
}
