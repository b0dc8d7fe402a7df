package harness

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func echoServer(t *testing.T) string {
	listener, err := net.Listen("tcp", FreeAddress(t))
	require.NoError(t, err)
	t.Cleanup(func() { listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			go func() {
				defer conn.Close()
				_, _ = io.Copy(conn, conn)
			}()
		}
	}()
	return listener.Addr().String()
}

func readByte(conn net.Conn, within time.Duration) error {
	conn.SetReadDeadline(time.Now().Add(within))
	_, err := conn.Read(make([]byte, 1))
	return err
}

func TestProxyHoldsBytesUntilHealedAndLosesThemOnReset(t *testing.T) {
	proxy := NewProxy(t, echoServer(t))
	conn := Dial(t, proxy.Address)
	hold := func(direction Direction) {
		proxy.Impair(direction, Fault{Hold: true})
		_, err := conn.Write([]byte{1})
		require.NoError(t, err)
		require.ErrorIs(t, readByte(conn, 100*time.Millisecond), os.ErrDeadlineExceeded)
	}
	hold(Requests)
	proxy.Heal()
	require.NoError(t, readByte(conn, Patience))

	hold(Replies)
	proxy.Reset()
	proxy.Heal()
	require.ErrorIs(t, readByte(conn, Patience), io.EOF)
}

func TestProxyDelaysBytes(t *testing.T) {
	proxy := NewProxy(t, echoServer(t))
	proxy.Impair(Replies, Fault{Delay: 100 * time.Millisecond})
	conn, start := Dial(t, proxy.Address), time.Now()
	_, err := conn.Write([]byte{1})
	require.NoError(t, err)
	require.NoError(t, readByte(conn, Patience))
	require.GreaterOrEqual(t, time.Since(start), 100*time.Millisecond)
}

func TestCutStopsOneAgentAndNoOther(t *testing.T) {
	f := &Firn{Cluster: &Cluster{t: t}, options: FirnOptions{Proxied: true}}
	target := &Node{proxy: newProxy(t, echoServer(t), f.network.caller)}
	_, port, err := net.SplitHostPort(target.proxy.Address)
	require.NoError(t, err)
	caller := func(name string) *Node {
		script := `sleep 0.2; exec 3<>/dev/tcp/127.0.0.1/$0; echo hello >&3; read -r -u 3`
		n := &Node{Process: NewProcess(t, name, Command{Args: []string{"bash", "-c", script, port}}), proxy: NewProxy(t, "")}
		f.network.add(n)
		return n
	}
	cut, spared := caller("cut"), caller("spared")
	f.Cut(cut, target)
	cut.Launch()
	spared.Launch()
	require.Zero(t, spared.Wait())
	time.Sleep(300 * time.Millisecond)
	require.True(t, cut.Running())
	target.proxy.Heal()
	require.Zero(t, cut.Wait())
}

func TestRunReportsFailureAndStillCleansUp(t *testing.T) {
	var dir string
	require.False(t, Run(context.Background(), func(t T) {
		dir = t.TempDir()
		require.NoError(t, errors.New("this failure is expected"))
	}))
	require.NoDirExists(t, dir)
}
