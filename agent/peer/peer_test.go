package peer

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"golang.org/x/sync/errgroup"

	"firn/agent/auth/certs"
	"firn/wire/kafkaerr"
)

const (
	secretA = "0f3b7c1d9e2a4856b0c7d3e1f9a24c68"
	secretB = "9a1e5d7b3c0f2846e8b1d5a7c3f09e42"
	anyPort = "127.0.0.1:0"
)

func startNode(t *testing.T, address, cluster string, secrets ...string) *Node {
	t.Helper()
	listener, err := net.Listen("tcp", address)
	require.NoError(t, err)
	o := Options{Listener: listener, Cluster: cluster}
	if len(secrets) > 0 {
		o.Authority, err = certs.New(secrets...)
		require.NoError(t, err)
	}
	n := New(o)
	t.Cleanup(func() { _ = n.Close() })
	Serve(n, "double", func(_ context.Context, x int) (int, error) { return 2 * x, nil })
	return n
}

func double(ctx context.Context, from, to *Node) error {
	_, err := Call[int, int](ctx, from, to.Address(), "double", 1)
	return err
}

func TestOnlyAgentsWithTheSecretAndTheClusterGetIn(t *testing.T) {
	server := startNode(t, anyPort, "ours", secretA, secretB)
	require.NoError(t, double(t.Context(), startNode(t, anyPort, "ours", secretA), server))
	require.NoError(t, double(t.Context(), startNode(t, anyPort, "ours", secretB, secretA), server))
	require.ErrorContains(t, double(t.Context(), startNode(t, anyPort, "theirs", secretA), server), "another cluster")
	require.ErrorContains(t, double(t.Context(), startNode(t, anyPort, "ours"), server), "FIRN_SECRET")

	// This caller trusts the server, so it is the server that must refuse.
	strict := startNode(t, anyPort, "ours", secretA)
	require.ErrorContains(t, double(t.Context(), startNode(t, anyPort, "ours", secretB, secretA), strict), "FIRN_SECRET")
}

func TestAServiceGetsABareConnectionWithNothingConsumed(t *testing.T) {
	client, server := startNode(t, anyPort, "c"), startNode(t, anyPort, "c")
	server.Handle("greet", func(conn net.Conn) {
		defer conn.Close()
		_, _ = conn.Write([]byte("hello"))
	})
	conn, err := client.Dial(t.Context(), server.Address(), "greet")
	require.NoError(t, err)
	defer conn.Close()
	require.IsType(t, &net.TCPConn{}, conn)
	said, err := io.ReadAll(conn)
	require.NoError(t, err)
	require.Equal(t, "hello", string(said))

	server.Handle("greet", nil)
	_, err = client.Dial(t.Context(), server.Address(), "greet")
	require.ErrorContains(t, err, "does not offer")
}

func TestSilentStrangersKeepNoAgentOutAndBreakNoLink(t *testing.T) {
	client, server := startNode(t, anyPort, "c"), startNode(t, anyPort, "c")
	server.Handle("echo", func(conn net.Conn) {
		defer conn.Close()
		_, _ = io.CopyN(conn, conn, 1)
	})
	link, err := client.Dial(t.Context(), server.Address(), "echo")
	require.NoError(t, err)
	defer link.Close()
	for range maxHandshakes {
		stranger, err := net.Dial("tcp", server.Address())
		require.NoError(t, err)
		t.Cleanup(func() { _ = stranger.Close() })
	}
	require.NoError(t, double(t.Context(), client, server))

	_, err = link.Write([]byte("x"))
	require.NoError(t, err)
	said, err := io.ReadAll(link)
	require.NoError(t, err)
	require.Equal(t, "x", string(said))
}

func TestAMessageOverTheLimitIsRefusedBeforeItIsRead(t *testing.T) {
	announce := func(bodyBytes uint32) error {
		header := frame{}.encode()
		binary.BigEndian.PutUint32(header, bodyBytes)
		_, err := readFrame(bytes.NewReader(header))
		return err
	}
	require.ErrorIs(t, announce(128<<20), io.ErrUnexpectedEOF)
	require.ErrorContains(t, announce(128<<20+1), "over the limit")
}

func TestASlowCallHoldsUpNoOther(t *testing.T) {
	client, server := startNode(t, anyPort, "c"), startNode(t, anyPort, "c")
	entered, release := make(chan struct{}), make(chan struct{})
	Serve(server, "slow", func(context.Context, int) (int, error) { close(entered); <-release; return 0, nil })
	var slow, quick errgroup.Group
	slow.Go(func() error {
		_, err := Call[int, int](t.Context(), client, server.Address(), "slow", 0)
		return err
	})
	<-entered
	results := make([]int, 200)
	for i := range results {
		quick.Go(func() (err error) {
			results[i], err = Call[int, int](t.Context(), client, server.Address(), "double", i)
			return err
		})
	}
	require.NoError(t, quick.Wait())
	for i, result := range results {
		require.Equal(t, 2*i, result)
	}

	// A call that times out on a silent link retires it, which must not break the call still under way.
	Serve(server, "mute", func(context.Context, int) (int, error) { <-release; return 0, nil })
	ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	_, err := Call[int, int](ctx, client, server.Address(), "mute", 0)
	require.ErrorIs(t, err, context.DeadlineExceeded)
	close(release)
	require.NoError(t, slow.Wait())
}

func TestErrorsAndDeadlinesCrossALink(t *testing.T) {
	client, server := startNode(t, anyPort, "c"), startNode(t, anyPort, "c")
	Serve(server, "try", func(ctx context.Context, what string) (bool, error) {
		_, bounded := ctx.Deadline()
		return bounded, map[string]error{"coded": kafkaerr.New(kerr.NotController, "ask another"), "plain": errors.New("broken")}[what]
	})
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for _, from := range []*Node{client, server} {
		bounded, err := Call[string, bool](ctx, from, server.Address(), "try", "fine")
		require.NoError(t, err)
		require.True(t, bounded)
		_, err = Call[string, bool](ctx, from, server.Address(), "try", "coded")
		require.ErrorIs(t, err, kerr.NotController)
		require.EqualError(t, err, "ask another")
		_, err = Call[string, bool](ctx, from, server.Address(), "try", "plain")
		require.EqualError(t, err, "broken")
	}
}

func TestCallsSeeAClosedPortAndThenItsNextOwner(t *testing.T) {
	client, server := startNode(t, anyPort, "c"), startNode(t, anyPort, "c")
	require.NoError(t, double(t.Context(), client, server))
	require.NoError(t, server.Close())
	require.Eventually(t, func() bool { return errors.Is(double(t.Context(), client, server), syscall.ECONNREFUSED) }, time.Minute, time.Millisecond)
	require.NoError(t, double(t.Context(), client, startNode(t, server.Address(), "c")))
}

func FuzzReadFrame(f *testing.F) {
	f.Add(frame{id: 1, timeoutMs: 2, name: "m", body: []byte("{}")}.encode())
	f.Add(bytes.Repeat([]byte{0xff}, 32))
	f.Fuzz(func(t *testing.T, data []byte) {
		if read, err := readFrame(bytes.NewReader(data)); err == nil {
			require.True(t, bytes.HasPrefix(data, read.encode()))
		}
	})
}

func FuzzReadHello(f *testing.F) {
	f.Add([]byte("FIRN\x01\x01c\x03rpc"))
	f.Add([]byte("GET / HTTP/1.1\r\n"))
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, err := readHello(bytes.NewReader(data)); err == nil {
			require.True(t, bytes.HasPrefix(data, appendShort(appendShort(append([]byte(magic), h.version), h.cluster), h.service)))
		}
	})
}
