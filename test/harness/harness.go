// Package harness runs Firn, Apache Kafka and MinIO as real processes on
// loopback, for end-to-end tests, chaos runs and benchmarks. Whatever it starts
// is ended and removed when the test ends. It needs Linux, `make build` and
// `make tools`; a missing program fails the test.
package harness

import (
	"cmp"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/stretchr/testify/require"
)

// Patience bounds every wait. It is long because test machines are busy.
const Patience = 2 * time.Minute

// T is the part of *testing.T that the harness uses. Commands get one from Run.
type T interface {
	require.TestingT
	Helper()
	Logf(format string, args ...any)
	Cleanup(func())
	Failed() bool
	TempDir() string
	Context() context.Context
}

// Root is the repository's top folder: the nearest one at or above the working directory that holds the program.
func Root() string {
	dir, _ := os.Getwd()
	for parent := filepath.Dir(dir); parent != dir; dir, parent = parent, filepath.Dir(parent) {
		if _, err := os.Stat(filepath.Join(dir, "cmd", "firn")); err == nil {
			break
		}
	}
	return dir
}

// FirnBinary is the program under test: $FIRN_TEST_BIN, or bin/firn.
func FirnBinary(t T) string {
	t.Helper()
	path := cmp.Or(os.Getenv("FIRN_TEST_BIN"), filepath.Join(Root(), "bin", "firn"))
	require.FileExists(t, path, "run `make build`")
	return path
}

// ToolPath is a file or folder that scripts/install-tools.sh installed, such as
// "bin/kcat" or "python-clients/bin/python".
func ToolPath(t T, name string) string {
	t.Helper()
	tools := cmp.Or(os.Getenv("FIRN_TOOLS"), ".tools")
	if !filepath.IsAbs(tools) {
		tools = filepath.Join(Root(), tools)
	}
	path := filepath.Join(tools, name)
	_, err := os.Stat(path)
	require.NoError(t, err, "run `make tools`")
	return path
}

// FreeAddress reserves a loopback port until the test ends. It lies below the
// ephemeral range, so no outgoing connection takes it while its server is down,
// and a UDP socket of the same number keeps other harness processes off it.
func FreeAddress(t T) string {
	t.Helper()
	for range 1000 {
		address := fmt.Sprintf("127.0.0.1:%d", 12000+rand.IntN(20000))
		claim, err := net.ListenPacket("udp", address)
		if err != nil {
			continue
		}
		t.Cleanup(func() { claim.Close() })
		if canListen(address) {
			return address
		}
	}
	require.FailNow(t, "no free port on loopback")
	return ""
}

// canListen holds off forks: a child of a parallel test would keep the probe listening until it runs its program.
func canListen(address string) bool {
	syscall.ForkLock.RLock()
	defer syscall.ForkLock.RUnlock()
	listener, err := net.Listen("tcp", address)
	return err == nil && listener.Close() == nil
}

// Eventually calls check until it returns nil, and fails the test with its last
// error after Patience. The context bounds one attempt.
func Eventually(t T, what string, check func(context.Context) error) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for pause := 2 * time.Millisecond; ; pause = min(pause+pause/4, 250*time.Millisecond) {
		ctx, cancel := context.WithTimeout(t.Context(), 15*time.Second)
		err := check(ctx)
		cancel()
		if err == nil {
			return
		}
		if time.Now().After(deadline) || !Sleep(t.Context(), pause) {
			require.NoError(t, err, "waiting until %s", what)
		}
	}
}

// Sleep waits for d and reports whether ctx is still live.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
