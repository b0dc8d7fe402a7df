package agenttest

import (
	"encoding/binary"
	"io"
	"net"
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
	c.lastID++
	id := c.lastID
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("test")).AppendRequest(nil, request, id))
	require.NoError(c.t, err)
	return func() kmsg.Response {
		c.t.Helper()
		frame, err := c.ReadFrame()
		require.NoError(c.t, err)
		require.EqualValues(c.t, id, binary.BigEndian.Uint32(frame), "the answer is to another request")
		body := frame[4:]
		if request.IsFlexible() && request.Key() != kmsg.ApiVersions.Int16() {
			body = body[1:]
		}
		response := request.ResponseKind()
		require.NoError(c.t, response.ReadFrom(body))
		return response
	}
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
