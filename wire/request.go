package wire

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// Request is one request of a connection. It must be answered exactly once, from any goroutine,
// by Reply, Stage, StageParts or NoReply, unless the connection is closed instead.
type Request struct {
	Header
	// Body is valid until Handle returns if the request is streamed, and for good otherwise.
	Body []byte
	// Bare marks a SASL token that came without a header. Its answer has none either.
	Bare     bool
	Received time.Time

	conn     *Conn
	streamed bool
	// The connection's lock guards the rest.
	next     *Request
	answered bool
	// parked is an answer that waits for those before it.
	parked []Part
}

// Conn is the connection that the request came on.
func (r *Request) Conn() *Conn { return r.conn }

// Retain keeps the Body of a streamed request valid until release has run, once. Only Handle may call it.
func (r *Request) Retain() (release func()) { return r.conn.frames.Retain() }

// LeaveBudget is for a handler that is about to wait for long, and that keeps nothing of the request or bounds what it
// keeps by other means. It drops Body and gives the request's memory to others. Only Handle may call it.
func (r *Request) LeaveBudget() {
	r.Body = nil
	r.conn.reservation.release()
}

// Reply stages the answer and flushes the connection.
func (r *Request) Reply(response kmsg.Response) {
	r.Stage(response)
	r.conn.Flush()
}

// Stage queues the answer, encoded in the request's version. It leaves with the next Flush, after all earlier answers.
func (r *Request) Stage(response kmsg.Response) {
	response.SetVersion(r.Version)
	scratch := takeBuffer(minBufferBytes)
	frame := Part{Bytes: finishFrame(response.AppendTo(r.appendResponse(scratch.bytes[:0])), 0)}
	if len(frame.Bytes) > len(scratch.bytes) {
		frame.Release = func() {} // it has outgrown the scratch buffer, so it need not be copied
	}
	r.conn.answer(r, []Part{frame})
	scratch.drop()
}

// StageParts is Stage for a body that is already encoded.
func (r *Request) StageParts(body ...Part) {
	header := r.appendResponse(make([]byte, 0, 16))
	if r.Bare {
		header = header[:lengthBytes]
	}
	parts := append(make([]Part, 0, 8), Part{Bytes: finishFrame(header, sizeOf(body))})
	r.conn.answer(r, append(parts, body...))
}

// NoReply says that the request gets no answer.
func (r *Request) NoReply() { r.conn.answer(r, nil) }
