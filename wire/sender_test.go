package wire

import (
	"bytes"
	"crypto/tls"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/agent/auth/certs"
)

const patience = time.Minute

func listen(t testing.TB) net.Listener {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	return listener
}

func dial(t testing.TB, listener net.Listener) net.Conn {
	c, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	c.SetDeadline(time.Now().Add(patience))
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func pair(t testing.TB, secure bool) (near, far net.Conn) {
	listener := listen(t)
	far = dial(t, listener)
	near, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _ = transport(near).Close() })
	if !secure {
		return near, far
	}
	authority, err := certs.New("7c1f0e5ab94d2386fd07b6e41a9c58d3e2b8740f6a1d95c3")
	require.NoError(t, err)
	server, client := tls.Server(UnderTLS(near), authority.PeerTLS()), tls.Client(UnderTLS(far), authority.PeerTLS())
	shaken := make(chan error)
	go func() { shaken <- client.Handshake() }()
	require.NoError(t, server.Handshake())
	require.NoError(t, <-shaken)
	return server, client
}

func overBothTransports(t *testing.T, test func(t *testing.T, near, far net.Conn)) {
	for name, secure := range map[string]bool{"tcp": false, "tls": true} {
		t.Run(name, func(t *testing.T) {
			near, far := pair(t, secure)
			test(t, near, far)
		})
	}
}

func randomBytes(size int) []byte {
	data := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(data)
	return data
}

func fileOf(t testing.TB, data []byte) *os.File {
	path := filepath.Join(t.TempDir(), "data")
	require.NoError(t, os.WriteFile(path, data, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	t.Cleanup(func() { _ = file.Close() })
	return file
}

// randomSize is spread over the orders of magnitude up to 2^maxShift.
func randomSize(r *rand.Rand, maxShift int) int { return r.IntN(1 << r.IntN(maxShift+1)) }

func TestEveryKindOfPartArrivesInOrderAndIsReleasedOnce(t *testing.T) {
	source := randomBytes(1 << 20)
	file := fileOf(t, source)
	overBothTransports(t, func(t *testing.T, near, far net.Conn) {
		s, r := NewSender(near), rand.New(rand.NewPCG(1, 2))
		var held atomic.Int64
		var want []byte
		for range 1500 {
			offset, size := r.IntN(1<<19), randomSize(r, 18)
			data := source[offset : offset+size]
			want = append(want, data...)
			part := Part{Bytes: data, Release: func() { held.Add(-1) }}
			switch r.IntN(3) {
			case 0:
				scratch := bytes.Clone(data)
				s.Queue(Part{Bytes: scratch})
				clear(scratch)
				continue
			case 1:
				part.Bytes, part.File, part.Offset, part.Length = nil, file, int64(offset), size
			}
			held.Add(1)
			s.Queue(part)
			if r.IntN(10) == 0 {
				s.Flush()
			}
		}
		s.Flush()
		require.Positive(t, s.Backlog(), "nobody has read yet, and still Flush returned")

		got := make([]byte, len(want))
		_, err := io.ReadFull(far, got)
		require.NoError(t, err)
		require.True(t, bytes.Equal(want, got))
		require.NoError(t, s.Wait(t.Context(), 1))
		require.Zero(t, held.Load())
	})
}

func TestConcurrentSendersNeverInterleave(t *testing.T) {
	overBothTransports(t, func(t *testing.T, near, far net.Conn) {
		const writers, each = 4, 500
		s := NewSender(near)
		var running sync.WaitGroup
		for w := range byte(writers) {
			running.Go(func() {
				for i := range each {
					s.Queue(Part{Bytes: binary.BigEndian.AppendUint32(nil, uint32(i+1))}, Part{Bytes: bytes.Repeat([]byte{w}, i+1), Release: func() {}})
					s.Flush()
				}
			})
		}
		frames, sizes := NewFrameReader(far, each), [writers]int{}
		for range writers * each {
			frame, err := frames.Next()
			require.NoError(t, err)
			sizes[frame[0]]++
			require.Equal(t, bytes.Repeat(frame[:1], sizes[frame[0]]), frame)
		}
		running.Wait()
	})
}

func TestCloseReleasesWhatAStalledPeerNeverTook(t *testing.T) {
	overBothTransports(t, func(t *testing.T, near, _ net.Conn) {
		s, big := NewSender(near), make([]byte, 1<<20)
		var released atomic.Int64
		part := Part{Bytes: big, Release: func() { released.Add(1) }}
		for range 64 {
			s.Queue(part)
			s.Flush()
		}
		s.Close()
		s.Queue(part)
		require.ErrorIs(t, s.Wait(t.Context(), 1), net.ErrClosed)
		require.Eventually(t, func() bool { return released.Load() == 65 && s.Backlog() == 0 }, patience, time.Millisecond)
	})
}

func TestAFileThatIsTooShortClosesTheConnection(t *testing.T) {
	for _, length := range []int{100, 100_000} {
		near, far := pair(t, false)
		s := NewSender(near)
		s.Queue(Part{File: fileOf(t, []byte("short")), Length: length}, Part{Bytes: []byte("next")})
		s.Flush()
		got, err := io.ReadAll(far)
		require.NoError(t, err)
		require.NotContains(t, string(got), "next")
	}
}

func BenchmarkFrameThroughSenderAndReader(b *testing.B) {
	near, far := pair(b, false)
	far.SetDeadline(time.Time{})
	s, frames := NewSender(near), NewFrameReader(far, 1<<20)
	frame := framed(make([]byte, 1024))
	b.ReportAllocs()
	for b.Loop() {
		s.Queue(Part{Bytes: frame})
		s.Flush()
		if _, err := frames.Next(); err != nil {
			b.Fatal(err)
		}
	}
}
