package agenttest

import (
	"encoding/binary"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn speaks the protocol as it is written: no retry, no choice of version, and requests may be pipelined.
type Conn struct {
	net.Conn
	t      testing.TB
	lastID int32
}

// Dial connects to an agent. The connection is closed when the test ends.
func Dial(t testing.TB, address string) *Conn {
	t.Helper()
	conn, err := net.Dial("tcp", address)
	require.NoError(t, err)
	t.Cleanup(func() { _ = conn.Close() })
	return &Conn{Conn: conn, t: t}
}

// Send writes a request in the version that it carries, and returns a function that reads its answer.
// Those must be called in the order of the requests.
func (c *Conn) Send(request kmsg.Request) (receive func() kmsg.Response) {
	c.t.Helper()
	_, err := c.Write(c.encode(request))
	require.NoError(c.t, err)
	id := c.lastID
	return func() kmsg.Response {
		c.t.Helper()
		frame, err := c.ReadFrame()
		require.NoError(c.t, err)
		return c.decode(frame, request, id)
	}
}

func (c *Conn) encode(request kmsg.Request) []byte {
	c.lastID++
	return kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, c.lastID)
}

func (c *Conn) decode(frame []byte, request kmsg.Request, id int32) kmsg.Response {
	c.t.Helper()
	require.EqualValues(c.t, id, binary.BigEndian.Uint32(frame), "the answer is to another request")
	body := frame[4:]
	if request.IsFlexible() && request.Key() != kmsg.ApiVersions.Int16() {
		body = body[1:]
	}
	response := request.ResponseKind()
	require.NoError(c.t, response.ReadFrom(body))
	return response
}

// Exchange sends any bytes as a frame and returns the next frame, or nil if the agent hangs up.
func (c *Conn) Exchange(payload []byte) []byte {
	c.t.Helper()
	_, _ = c.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(payload))), payload...))
	frame, err := c.ReadFrame()
	require.NotErrorIs(c.t, err, os.ErrDeadlineExceeded)
	if err != nil {
		return nil
	}
	return frame
}

// Try is Do for a request on which the agent may hang up, which gives nil.
func (c *Conn) Try(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	frame := c.Exchange(c.encode(request)[4:])
	if frame == nil {
		return nil
	}
	return c.decode(frame, request, c.lastID)
}

// ReadFrame reads one answer, without its length.
func (c *Conn) ReadFrame() ([]byte, error) {
	c.SetReadDeadline(time.Now().Add(patience))
	var length uint32
	if err := binary.Read(c, binary.BigEndian, &length); err != nil {
		return nil, err
	}
	frame := make([]byte, length)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

// Do sends a request and reads its answer.
func (c *Conn) Do(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	return c.Send(request)()
}
