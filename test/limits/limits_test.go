// Package limits tries the limits of docs/limits.md on agents whose memory is capped.
package limits

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

var (
	full   = flag.Bool("full", false, "use the real sizes where they take minutes")
	capMiB = flag.Int("cap", 1024, "MiB of memory at which the kernel stops an agent")
)

func sized[T any](quick, whole T) T {
	if *full {
		return whole
	}
	return quick
}

func start(t *testing.T, options harness.FirnOptions) *harness.Firn {
	f := harness.NewFirn(t, options)
	for _, n := range f.Nodes {
		capMemory(t, n)
	}
	f.Start()
	return f
}

// capMemory stands in for a container: a limit that the kernel enforces, and one that the collector knows.
func capMemory(t *testing.T, n *harness.Node) {
	n.Command.Args = append([]string{"sh", "-c", fmt.Sprintf(`ulimit -d %d && exec "$@"`, *capMiB<<10), "sh"}, n.Command.Args...)
	n.Command.Env = append(n.Command.Env, fmt.Sprintf("GOMEMLIMIT=%dMiB", *capMiB*3/4))
	t.Cleanup(func() {
		if n.Running() {
			t.Logf("%s: at most %d MiB resident, %.1f CPU-seconds", n.Name, n.PeakResidentBytes()>>20, n.CPU().Seconds())
		}
	})
}

func patiently(t *testing.T) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
	t.Cleanup(cancel)
	return ctx
}

func frameOf(request kmsg.Request) []byte {
	return kmsg.NewRequestFormatter().AppendRequest(nil, request, 1)
}

func write(t *testing.T, conn *harness.Conn, data []byte) {
	t.Helper()
	conn.SetWriteDeadline(time.Now().Add(harness.Patience))
	_, err := conn.Write(data)
	require.NoError(t, err)
}

func requireAnswered(t *testing.T, conn *harness.Conn) {
	t.Helper()
	_, err := conn.ReadFrame()
	require.NoError(t, err)
}

// requireRefused wants the connection closed without an answer, and the cause in the agent's log.
func requireRefused(t *testing.T, n *harness.Node, conn *harness.Conn, cause string) {
	t.Helper()
	conn.SetReadDeadline(time.Now().Add(harness.Patience))
	read, err := io.Copy(io.Discard, conn)
	require.Zero(t, read)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
	require.Contains(t, n.Log(), cause)
}

// requireServing has an ordinary client write a record that takes request memory.
func requireServing(t *testing.T, f *harness.Firn) {
	t.Helper()
	client := f.Client(kgo.AllowAutoTopicCreation(), kgo.ProducerBatchCompression(kgo.NoCompression()))
	defer client.Close()
	require.NoError(t, client.ProduceSync(patiently(t), &kgo.Record{Topic: "ordinary", Value: make([]byte, 500_000)}).FirstErr())
}

func awaitDropped(t *testing.T, n *harness.Node, reason string) {
	harness.Eventually(t, "a connection is closed as "+reason, func(ctx context.Context) error {
		page, err := harness.HTTPGet(ctx, "http://"+n.HTTPAddress+"/metrics")
		if err == nil && !strings.Contains(page, fmt.Sprintf("firn_connections_dropped_total{reason=%q}", reason)) {
			err = errors.New("none is")
		}
		return err
	})
}
