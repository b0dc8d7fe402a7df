package store

import (
	"bufio"
	"fmt"
	"io"
	"net"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/auth/certs"
	"firn/tier/bucket/buckettest"
)

func TestVotersWorkAcrossASecretRotationAndLoopbackPortsNeedTheToken(t *testing.T) {
	t.Parallel()
	const old, fresh = "0f3b7c1d9e2a4856b0c7d3e1f9a24c68", "9a1e5d7b3c0f2846e8b1d5a7c3f09e42"
	b := buckettest.New(t)
	var agents []*testAgent
	for _, secrets := range [][]string{{old, fresh}, {fresh, old}, {old, fresh}} {
		a := newAgent(t, b)
		var err error
		a.authority, err = certs.New(secrets...)
		require.NoError(t, err)
		agents = append(agents, a)
	}
	start(t, agents...)
	a := agents[0]
	a.elect(votersOf(agents...))
	agents[1].mark(1)
	sees(t, 1, agents...)

	nats := a.hostOf(a.state().Cluster.Generation).server
	for _, address := range []net.Addr{nats.Addr(), nats.ClusterAddr()} {
		require.True(t, address.(*net.TCPAddr).IP.IsLoopback())
		for _, opening := range []string{"", `CONNECT {"user":"firn","pass":"guess","verbose":false}` + "\r\n"} {
			conn, err := net.Dial("tcp", address.String())
			require.NoError(t, err)
			require.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
			reader := bufio.NewReader(conn)
			_, err = reader.ReadString('\n')
			require.NoError(t, err)
			_, err = fmt.Fprint(conn, opening+"PING\r\n")
			require.NoError(t, err)
			answer, _ := io.ReadAll(reader)
			require.Contains(t, strings.ToLower(string(answer)), "authorization violation")
			require.NotContains(t, string(answer), "PONG")
			require.NoError(t, conn.Close())
		}
	}
}
