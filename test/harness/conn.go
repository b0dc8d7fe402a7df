package harness

import (
	"encoding/binary"
	"io"
	"net"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Conn speaks the Kafka protocol to one node with no client in between: no
// retries, no routing, and each request at the version that it carries.
type Conn struct {
	net.Conn

	t       T
	sent    int32
	pending []sentRequest
}

type sentRequest struct {
	kmsg.Request
	correlationID int32
}

// Dial opens a connection that is closed when the test ends.
func Dial(t T, address string) *Conn {
	t.Helper()
	conn, err := net.DialTimeout("tcp", address, Patience)
	require.NoError(t, err)
	t.Cleanup(func() { conn.Close() })
	return &Conn{Conn: conn, t: t}
}

// Send writes a request without waiting for its answer.
func (c *Conn) Send(request kmsg.Request) {
	c.t.Helper()
	c.sent++
	c.SetWriteDeadline(time.Now().Add(Patience))
	_, err := c.Write(kmsg.NewRequestFormatter(kmsg.FormatterClientID("harness")).AppendRequest(nil, request, c.sent))
	require.NoError(c.t, err)
	if produce, ok := request.(*kmsg.ProduceRequest); !ok || produce.Acks != 0 {
		c.pending = append(c.pending, sentRequest{request, c.sent})
	}
}

// ReadFrame returns the next frame without its length, or the error that ended the connection.
func (c *Conn) ReadFrame() ([]byte, error) {
	c.SetReadDeadline(time.Now().Add(Patience))
	var size uint32
	if err := binary.Read(c, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	frame := make([]byte, size)
	_, err := io.ReadFull(c, frame)
	return frame, err
}

// Receive reads the answer to the oldest request that awaits one.
func (c *Conn) Receive() kmsg.Response {
	c.t.Helper()
	request := c.pending[0]
	c.pending = c.pending[1:]
	frame, err := c.ReadFrame()
	require.NoError(c.t, err)
	reader := kbin.Reader{Src: frame}
	require.Equal(c.t, request.correlationID, reader.Int32(), "answers must come in request order")
	if request.IsFlexible() && request.Key() != int16(kmsg.ApiVersions) {
		kmsg.SkipTags(&reader)
	}
	response := request.ResponseKind()
	require.NoError(c.t, response.ReadFrom(reader.Src))
	return response
}

// Do sends a request and returns its answer.
func (c *Conn) Do(request kmsg.Request) kmsg.Response {
	c.t.Helper()
	c.Send(request)
	return c.Receive()
}
