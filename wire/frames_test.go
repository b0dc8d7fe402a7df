package wire

import (
	"bytes"
	"encoding/binary"
	"io"
	"math/rand/v2"
	"net"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func framed(payload []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...)
}

func TestFramesSurviveAnySplitAndRetainedOnesStayIntact(t *testing.T) {
	source := randomBytes(5 << 20)
	overBothTransports(t, func(t *testing.T, near, far net.Conn) {
		r := rand.New(rand.NewPCG(3, 4))
		var want [][]byte
		var stream []byte
		for range 400 {
			offset := r.IntN(1 << 20)
			want = append(want, source[offset:offset+randomSize(r, 21)])
			stream = append(stream, framed(want[len(want)-1])...)
		}
		go func() {
			for rest := stream; len(rest) > 0; {
				n, err := far.Write(rest[:min(len(rest), 1+randomSize(r, 20))])
				if rest = rest[n:]; err != nil {
					break
				}
			}
			_ = far.Close()
		}()

		frames, kept := NewFrameReader(near, 4<<20), map[int][]byte{}
		for i := range want {
			frame, err := frames.Next()
			require.NoError(t, err)
			require.True(t, bytes.Equal(want[i], frame), "frame %d", i)
			if i%7 == 0 {
				kept[i] = frame
				t.Cleanup(frames.Retain())
			}
		}
		_, err := frames.Next()
		require.Error(t, err)
		require.Nil(t, frames.held)
		for i, frame := range kept {
			require.True(t, bytes.Equal(want[i], frame), "retained frame %d", i)
		}
	})
}

func TestBadFramesAreToldApart(t *testing.T) {
	for stream, want := range map[string]error{
		"": io.EOF, "\x00\x00": io.ErrUnexpectedEOF, "\x00\x00\x00\x05abc": io.ErrUnexpectedEOF,
		"\xff\xff\xff\xff": ErrFrameSize, "GET / HTTP/1.1": ErrFrameSize,
	} {
		near, far := pair(t, false)
		_, err := io.WriteString(far, stream)
		require.NoError(t, err)
		require.NoError(t, far.Close())
		_, err = NewFrameReader(near, 1024).Next()
		require.ErrorIs(t, err, want, "%q", stream)
	}
}

// replay is a connection that delivers fixed bytes, a few at a time.
type replay struct {
	net.Conn
	rest      []byte
	stepBytes int
}

func (c *replay) Read(p []byte) (int, error) {
	if len(c.rest) == 0 {
		return 0, io.EOF
	}
	n := copy(p, c.rest[:min(len(c.rest), c.stepBytes)])
	c.rest = c.rest[n:]
	return n, nil
}

func FuzzFramesAndHeaders(f *testing.F) {
	formatter := kmsg.NewRequestFormatter(kmsg.FormatterClientID("id"))
	f.Add(formatter.AppendRequest(nil, &kmsg.MetadataRequest{Version: 12}, 1), uint8(3))
	f.Add(framed([]byte("\x00\x03\x00\x0c\x00\x00\x00\x01\xff\xff\xff\xff\xff\xff\x0f")), uint8(200))
	f.Add(append(framed(nil), framed([]byte{0, 18})...), uint8(0))
	f.Fuzz(func(t *testing.T, stream []byte, step uint8) {
		frames := NewFrameReader(&replay{rest: stream, stepBytes: int(step) + 1}, 1<<16)
		for range stream {
			whole := frames.More()
			frame, err := frames.Next()
			if err != nil {
				require.False(t, whole && len(stream) <= 1<<16)
				return
			}
			require.True(t, bytes.HasPrefix(stream, framed(frame)))
			stream = stream[lengthBytes+len(frame):]
			if body, err := new(Header).parse(frame); err == nil {
				require.True(t, bytes.HasSuffix(frame, body))
				require.GreaterOrEqual(t, len(frame)-len(body), minHeaderBytes)
			}
		}
	})
}
