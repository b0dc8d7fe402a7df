package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/internal/idle"
)

const (
	// A connection is not read while it has maxUnanswered requests, or maxBacklogBytes of unsent answers.
	maxUnanswered   = 512
	maxBacklogBytes = 1 << 20
	// lingerTime is how long an ending connection waits for its last answers to leave.
	lingerTime = 5 * time.Second
)

// Session serves the requests of one connection. All its methods run on that connection's goroutine.
type Session interface {
	// Admit is asked before a request is read. An error closes the connection.
	Admit(key kmsg.Key) (Admission, error)
	Handle(*Request)
	// Flush runs after streamed requests, before the connection waits for anything. Conn.Flush follows it.
	Flush()
	Close()
}

// Admission says how a request is to be read.
type Admission struct {
	MaxBytes int
	// A Streamed request is handled in the read buffer, while earlier ones may be unanswered; its handler must not
	// block. Any other is handled once all earlier ones are answered, as in Kafka, and its handler may block.
	Streamed bool
	// Bare frames have no header, and so the key meant nothing.
	Bare bool
}

// Conn is a client's connection.
type Conn struct {
	server  *Server
	socket  net.Conn
	address netip.Addr
	frames  *FrameReader
	sender  *Sender
	ctx     context.Context
	cancel  context.CancelFunc

	// Only the connection's goroutine uses these.
	session   Session
	clientID  string
	unflushed bool
	requests  int // those after the handshake, counted up to provenAfter

	loggedIn, finishing atomic.Bool
	mutedUntil          atomic.Pointer[time.Time]
	reservation         reservation
	watch               watch

	mu sync.Mutex
	// The requests whose answers are not yet with the sender, oldest first.
	oldest, newest *Request
	unanswered     atomic.Int32
	answered       chan struct{}
}

// Context ends when the connection closes.
func (c *Conn) Context() context.Context { return c.ctx }

// Socket is for inspection: it is a *tls.Conn under TLS.
func (c *Conn) Socket() net.Conn { return c.socket }

// Address is the client's IP address.
func (c *Conn) Address() netip.Addr { return c.address }

// LoggedIn lifts the time limit that every new connection has.
func (c *Conn) LoggedIn() { c.loggedIn.Store(true) }

// Throttle keeps the next request from being handled for d.
func (c *Conn) Throttle(d time.Duration) { c.mutedUntil.Store(new(time.Now().Add(d))) }

// Flush sends the staged answers. It never waits.
func (c *Conn) Flush() { c.sender.Flush() }

// Finish, called from Handle, closes the connection once the requests so far have been answered.
func (c *Conn) Finish() { c.finishing.Store(true) }

// Close closes the connection at once, and drops the answers that have not been sent.
func (c *Conn) Close() {
	c.cancel()
	c.sender.Close()
	var dropped []Part
	c.mu.Lock()
	for r := c.oldest; r != nil; r = r.next {
		dropped, r.parked = append(dropped, r.parked...), nil
	}
	c.mu.Unlock()
	releaseAll(dropped)
}

func (c *Conn) expect(r *Request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.oldest == nil {
		c.oldest = r
	} else {
		c.newest.next = r
	}
	c.newest = r
	c.unanswered.Add(1)
}

func (c *Conn) answer(r *Request, parts []Part) {
	if !r.Bare {
		c.server.metrics.observe(r)
	}
	var dropped []Part
	c.mu.Lock()
	switch {
	case r.answered || c.ctx.Err() != nil:
		dropped = slices.Clone(parts)
	case r != c.oldest:
		r.answered, r.parked = true, owned(parts)
	default:
		r.answered = true
		for ; c.oldest != nil && c.oldest.answered; c.unanswered.Add(-1) {
			done := c.oldest
			if done != r {
				parts = done.parked
			}
			if !c.sender.offer(parts) {
				dropped = append(dropped, parts...)
			}
			c.oldest, done.next, done.parked = done.next, nil, nil
		}
		idle.Wake(c.answered)
	}
	c.mu.Unlock()
	releaseAll(dropped)
}

// owned copies the bytes that the caller is free to reuse.
func owned(parts []Part) []Part {
	parts = slices.Clone(parts)
	for i, p := range parts {
		if p.Release == nil {
			parts[i].Bytes = bytes.Clone(p.Bytes)
		}
	}
	return parts
}

func (c *Conn) serve(open func(*Conn) (Session, error)) {
	defer c.Close()
	defer c.reservation.release()
	defer func() {
		if failure := recover(); failure != nil {
			c.server.metrics.dropped.WithLabelValues("panic").Inc()
			c.server.logger.Error("a request handler panicked; closing its connection",
				"client", c.socket.RemoteAddr(), "panic", failure, "stack", string(debug.Stack()))
		}
	}()
	var err error
	if c.session, err = open(c); err != nil {
		c.report(err)
		return
	}
	defer c.session.Close()
	defer c.flushSession()
	for err == nil && !c.finishing.Load() {
		err = c.serveRequest()
		c.reservation.release()
	}
	c.report(err)
	linger, cancel := context.WithTimeout(c.ctx, lingerTime)
	defer cancel()
	_ = c.await(linger, 1, 1)
}

// report logs an ending that is not simply a client going away.
func (c *Conn) report(err error) {
	if c.server.ctx.Err() == nil {
		resetOnClose(c.socket, false) // this ending is meant, and the last answers must arrive
	}
	ordinary := []error{io.EOF, net.ErrClosed, context.Canceled, syscall.ECONNRESET, syscall.EPIPE}
	if err != nil && !slices.ContainsFunc(ordinary, func(e error) bool { return errors.Is(err, e) }) {
		c.server.reportDrop(c.socket, "bad_request", err.Error())
	}
}

func (c *Conn) flushSession() {
	if c.unflushed {
		c.unflushed = false
		c.session.Flush()
	}
	c.Flush()
}

// await returns once fewer than so many requests are unanswered and fewer than so many bytes unsent.
func (c *Conn) await(ctx context.Context, requests int32, backlogBytes int) error {
	if c.unanswered.Load() < requests && c.sender.Backlog() < backlogBytes {
		return ctx.Err()
	}
	c.flushSession()
	for c.unanswered.Load() >= requests {
		select {
		case <-c.answered:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return c.sender.Wait(ctx, backlogBytes)
}

func (c *Conn) awaitUnmuted() {
	if c.mutedUntil.Load() == nil {
		return
	}
	c.flushSession()
	idle.Sleep(c.ctx, time.Until(*c.mutedUntil.Swap(nil)))
}

func (c *Conn) serveRequest() error {
	if !c.frames.More() {
		c.flushSession()
	}
	frame, admission, err := c.readFrame()
	if err != nil {
		return err
	}
	r := &Request{Header: Header{ClientID: c.clientID}, Body: frame, Bare: admission.Bare, conn: c, streamed: admission.Streamed}
	if !r.Bare {
		if r.Body, err = r.parse(frame); err != nil {
			return err
		}
		c.clientID = r.ClientID
		c.count(r.Key)
	}
	allowed := int32(maxUnanswered)
	if !admission.Streamed {
		allowed, r.Body = 1, bytes.Clone(r.Body)
		c.flushSession()
		c.frames.rest()
	}
	if err := c.await(c.ctx, allowed, maxBacklogBytes); err != nil {
		return err
	}
	c.reservation.agentsTurn.Store(true)
	defer c.reservation.agentsTurn.Store(false)
	if err := r.chargeEntries(); err != nil {
		return err
	}
	r.Received = time.Now()
	c.expect(r)
	c.unflushed = admission.Streamed
	c.session.Handle(r)
	return nil
}

// count ends the time in which the agent's exit resets the connection. A client takes an orderly close before its first
// answer for a wrong TLS or SASL setting, and gives up; after a reset it retries.
func (c *Conn) count(key kmsg.Key) {
	const provenAfter = 2
	if c.requests == provenAfter || key == kmsg.ApiVersions || key == kmsg.SASLHandshake || key == kmsg.SASLAuthenticate {
		return
	}
	if c.requests++; c.requests == provenAfter {
		resetOnClose(c.socket, false)
	}
}

// readFrame buffers no more than the start of a frame until the session and the memory budget have let it in.
func (c *Conn) readFrame() (frame []byte, admission Admission, err error) {
	size, err := c.frames.peekSize()
	if err != nil {
		return nil, admission, err
	}
	c.awaitUnmuted()
	key := kmsg.Key(-1)
	if size >= 2 {
		start, err := c.frames.peek(lengthBytes + 2)
		if err != nil {
			return nil, admission, err
		}
		key = kmsg.Key(binary.BigEndian.Uint16(start[lengthBytes:]))
	}
	if admission, err = c.session.Admit(key); err != nil {
		return nil, admission, err
	}
	if size > admission.MaxBytes {
		return nil, admission, fmt.Errorf("%w: %d bytes, where the limit for %s is %d", ErrFrameSize, size, key.Name(), admission.MaxBytes)
	}
	if err := c.server.budget.reserve(c, size, admission); err != nil {
		return nil, admission, err
	}
	frame, err = c.frames.Next()
	return frame, admission, err
}
