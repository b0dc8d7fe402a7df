package wire

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"io"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// handler is a Session that streams Produce, and refuses Fetch.
type handler func(*Request)

func (h handler) Handle(r *Request) { h(r) }
func (handler) Flush()              {}
func (handler) Close()              {}

func (handler) Admit(key kmsg.Key) (Admission, error) {
	if key == kmsg.Fetch {
		return Admission{}, errors.New("not served")
	}
	return Admission{MaxBytes: 1 << 20, Streamed: key == kmsg.Produce}, nil
}

func echo(r *Request) {
	r.StageParts(Part{Bytes: r.Body[:min(len(r.Body), 100)]})
	r.Conn().Flush()
}

func serve(t *testing.T, limits Limits, h handler) (*Server, net.Listener) {
	limits.MaxConnections, limits.MaxConnectionsPerIP = cmp.Or(limits.MaxConnections, 100), cmp.Or(limits.MaxConnectionsPerIP, 100)
	limits.LoginTime = cmp.Or(limits.LoginTime, time.Hour)
	s := NewServer(Options{Limits: func() Limits { return limits }, RequestMemoryBytes: 2 << 20, Logger: slog.New(slog.DiscardHandler)})
	listener := listen(t)
	go s.Serve(listener, nil, func(*Conn) (Session, error) { return h, nil })
	t.Cleanup(s.Close)
	return s, listener
}

func requestFrame(key kmsg.Key, correlationID int, body string) []byte {
	header := binary.BigEndian.AppendUint32([]byte{0, byte(key), 0, 3}, uint32(correlationID))
	return framed(append(append(header, 0xff, 0xff), body...))
}

func send(t *testing.T, c net.Conn, frames ...[]byte) {
	t.Helper()
	_, err := (*net.Buffers)(&frames).WriteTo(c)
	require.NoError(t, err)
}

func requireAnswer(t *testing.T, c net.Conn, correlationID int, body string) {
	t.Helper()
	want := framed(append(binary.BigEndian.AppendUint32(nil, uint32(correlationID)), body...))
	got := make([]byte, len(want))
	_, err := io.ReadFull(c, got)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func requireClosed(t *testing.T, c net.Conn) {
	t.Helper()
	n, err := c.Read(make([]byte, 1))
	require.Zero(t, n)
	require.NotErrorIs(t, err, os.ErrDeadlineExceeded)
}

func TestW4AnswersLeaveInRequestOrder(t *testing.T) {
	waiting := make(chan *Request, 3)
	_, listener := serve(t, Limits{}, func(r *Request) {
		if string(r.Body) == "wait" {
			waiting <- r
		} else {
			echo(r)
		}
	})
	c := dial(t, listener)
	send(t, c, requestFrame(kmsg.Produce, 1, "wait"), requestFrame(kmsg.Produce, 2, "fails at once"),
		requestFrame(kmsg.Produce, 3, "wait"), requestFrame(kmsg.Metadata, 4, "metadata"))
	first, third := <-waiting, <-waiting
	scratch := []byte("three")
	third.StageParts(Part{Bytes: scratch})
	clear(scratch)
	first.StageParts(Part{Bytes: []byte("one")})
	first.Conn().Flush()
	for i, body := range []string{"one", "fails at once", "three", "metadata"} {
		requireAnswer(t, c, i+1, body)
	}
}

func TestExitResetsAConnectionThatHasOnlyJustBegun(t *testing.T) {
	server, listener := serve(t, Limits{}, echo)
	young, old := dial(t, listener), dial(t, listener)
	send(t, young, requestFrame(kmsg.Produce, 1, "a"))
	requireAnswer(t, young, 1, "a")
	send(t, old, requestFrame(kmsg.Produce, 1, "a"), requestFrame(kmsg.Produce, 2, "b"))
	requireAnswer(t, old, 1, "a")
	requireAnswer(t, old, 2, "b")

	server.Close()
	_, err := young.Read(make([]byte, 1))
	require.ErrorIs(t, err, syscall.ECONNRESET)
	_, err = old.Read(make([]byte, 1))
	require.ErrorIs(t, err, io.EOF)
}

func TestW5UnansweredProduceHoldsNothingUp(t *testing.T) {
	_, listener := serve(t, Limits{}, func(r *Request) {
		if r.Key != kmsg.Produce {
			echo(r)
			return
		}
		if r.NoReply(); string(r.Body) == "fails" {
			r.Conn().Finish()
		}
	})
	c := dial(t, listener)
	send(t, c, requestFrame(kmsg.Produce, 1, "fine"), requestFrame(kmsg.Metadata, 2, "m"))
	requireAnswer(t, c, 2, "m")
	send(t, c, requestFrame(kmsg.Produce, 3, "fails"), requestFrame(kmsg.Metadata, 4, "m"))
	requireClosed(t, c)
}

func TestABadRequestClosesOnlyItsConnection(t *testing.T) {
	_, listener := serve(t, Limits{}, func(r *Request) {
		if string(r.Body) == "panic" {
			panic("a bug")
		}
		echo(r)
	})
	bystander := dial(t, listener)
	for name, frame := range map[string][]byte{
		"negative size": {0xff, 0, 0, 0}, "oversized": {0, 0x20, 0, 0, 0, 0}, "empty": framed(nil), "short header": framed([]byte{0, 3, 0}),
		"client id past the end": framed([]byte{0, 3, 0, 0, 0, 0, 0, 1, 0, 9}),
		"refused API":            requestFrame(kmsg.Fetch, 2, ""), "panic": requestFrame(kmsg.Metadata, 2, "panic"),
	} {
		t.Run(name, func(t *testing.T) {
			c := dial(t, listener)
			send(t, c, requestFrame(kmsg.Produce, 1, "earlier"), frame)
			requireAnswer(t, c, 1, "earlier")
			requireClosed(t, c)
			send(t, bystander, requestFrame(kmsg.Metadata, 7, "still here"))
			requireAnswer(t, bystander, 7, "still here")
		})
	}
}

func TestUnansweredRequestsAreBounded(t *testing.T) {
	handled := make(chan *Request, 2*maxUnanswered)
	_, listener := serve(t, Limits{}, func(r *Request) { handled <- r })
	c := dial(t, listener)
	for i := range maxUnanswered + 10 {
		send(t, c, requestFrame(kmsg.Produce, i, ""))
	}
	require.Eventually(t, func() bool { return len(handled) == maxUnanswered }, patience, time.Millisecond)
	require.Never(t, func() bool { return len(handled) > maxUnanswered }, 50*time.Millisecond, time.Millisecond)
	(<-handled).NoReply()
	require.Eventually(t, func() bool { return len(handled) == maxUnanswered }, patience, time.Millisecond)
}

func TestAConnectionIsNotReadWhileItsAnswersPileUp(t *testing.T) {
	const requests = 2000
	answer := make([]byte, maxBacklogBytes/16)
	var handled atomic.Int32
	s, listener := serve(t, Limits{}, func(r *Request) {
		assert.Less(t, r.conn.sender.Backlog(), maxBacklogBytes)
		handled.Add(1)
		r.StageParts(Part{Bytes: answer, Release: func() {}})
	})
	c := dial(t, listener)
	send(t, c, bytes.Repeat(requestFrame(kmsg.Produce, 1, ""), requests))
	require.Eventually(t, func() bool {
		return handled.Load() > 0 && s.connections()[0].sender.Backlog() >= maxBacklogBytes
	}, patience, time.Millisecond)
	_, err := io.CopyN(io.Discard, c, int64(requests*len(answer)))
	require.NoError(t, err)
}

func TestACrowdOfStalledClientsCannotKeepTheRequestMemory(t *testing.T) {
	t.Parallel()
	const room, crowd, honestRequests = 4, 80, 20
	s, listener := serve(t, Limits{}, echo)
	large := requestFrame(kmsg.Produce, 1, string(make([]byte, 250<<10)))
	// arrive returns once its clients have taken their places in line.
	arrive := func(clients int, data []byte) (last net.Conn) {
		for range clients {
			c := dial(t, listener)
			go func() { _, _ = c.Write(data) }()
			last = c
		}
		probe := dial(t, listener)
		send(t, probe, requestFrame(kmsg.Metadata, 1, ""))
		requireAnswer(t, probe, 1, "")
		require.Eventually(t, func() bool {
			return !slices.ContainsFunc(s.connections(), func(c *Conn) bool { return c.frames.received.Load() == 0 })
		}, patience, time.Millisecond)
		return last
	}
	arrive(room+1, large[:100])
	before := arrive(1, bytes.Repeat(large, honestRequests))
	arrive(crowd, large[:100])
	after := arrive(1, bytes.Repeat(large, honestRequests))
	for range honestRequests {
		requireAnswer(t, before, 1, string(make([]byte, 100)))
		requireAnswer(t, after, 1, string(make([]byte, 100)))
	}
	require.Greater(t, len(s.connections()), crowd/2, "the honest clients waited for the crowd to be closed")
}

func TestQuietConnectionsAreClosed(t *testing.T) {
	t.Parallel()
	for _, limits := range []Limits{{MaxIdle: time.Millisecond}, {LoginTime: time.Millisecond}} {
		_, listener := serve(t, limits, echo)
		requireClosed(t, dial(t, listener))
	}
}

func TestAWaitingHandlerLearnsThatItsClientHasGone(t *testing.T) {
	t.Parallel()
	s, listener := serve(t, Limits{}, func(r *Request) { <-r.Conn().Context().Done() })
	c := dial(t, listener)
	send(t, c, requestFrame(kmsg.Metadata, 1, ""))
	require.Eventually(t, func() bool { return len(s.connections()) == 1 }, patience, time.Millisecond)
	require.NoError(t, c.Close())
	require.Eventually(t, func() bool { return len(s.connections()) == 0 }, patience, 10*time.Millisecond)
}

func TestConnectionsAreLimited(t *testing.T) {
	for _, limits := range []Limits{{MaxConnections: 1}, {MaxConnectionsPerIP: 1}} {
		_, listener := serve(t, limits, echo)
		first := dial(t, listener)
		requireClosed(t, dial(t, listener))
		send(t, first, requestFrame(kmsg.Metadata, 1, "in"))
		requireAnswer(t, first, 1, "in")
	}
}

func TestAThrottledConnectionWaits(t *testing.T) {
	const pause = 100 * time.Millisecond
	_, listener := serve(t, Limits{}, func(r *Request) {
		r.Conn().Throttle(pause)
		echo(r)
	})
	c, start := dial(t, listener), time.Now()
	send(t, c, requestFrame(kmsg.Produce, 1, "a"), requestFrame(kmsg.Produce, 2, "b"))
	requireAnswer(t, c, 1, "a")
	requireAnswer(t, c, 2, "b")
	require.GreaterOrEqual(t, time.Since(start), pause)
}
