package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"firn/wire/kafkaerr"
)

// Call runs a method on the agent at address, which may be this one. An error with a Kafka code keeps it.
// After any other error the method may or may not have run.
func Call[Req, Resp any](ctx context.Context, n *Node, address, name string, request Req) (Resp, error) {
	var response Resp
	body, err := json.Marshal(request)
	if err != nil {
		return response, fmt.Errorf("encode a call of %s: %w", name, err)
	}
	reply, err := n.exchange(ctx, address, frame{name: name, body: body})
	if err != nil {
		return response, err
	}
	switch reply.name {
	case outcomeOK:
		err = json.Unmarshal(reply.body, &response)
		return response, err
	case outcomeKafkaError:
		coded := new(kafkaerr.Error)
		if err := json.Unmarshal(reply.body, coded); err != nil {
			return response, err
		}
		return response, coded
	default:
		return response, errors.New(string(reply.body))
	}
}

func (n *Node) exchange(ctx context.Context, address string, call frame) (frame, error) {
	if err := errors.Join(ctx.Err(), checkSize(len(call.body))); err != nil {
		return frame{}, err
	}
	if address == n.address {
		return n.run(ctx, call), nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		call.timeoutMs = uint32(min(max(time.Until(deadline).Milliseconds(), 0)+1, math.MaxUint32))
	}
	l := n.acquire(address)
	heardBefore := l.heard.Load()
	reply, err := l.exchange(ctx, call)
	// A link that stayed silent may be deep in TCP's retransmission backoff; a fresh one finds a healed network at once.
	n.release(l, errors.Is(err, context.DeadlineExceeded) && l.connected.Load() && l.heard.Load() == heardBefore)
	return reply, err
}

// link is one connection that carries many calls at a time.
type link struct {
	address   string
	ctx       context.Context // ends, with the cause, when the link breaks
	cancel    context.CancelCauseFunc
	outbox    chan frame
	waiting   sync.Map // call id -> chan frame
	lastID    atomic.Uint64
	heard     atomic.Uint64
	connected atomic.Bool
	callers   int // guarded by Node.mu
}

func (n *Node) acquire(address string) *link {
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.links[address]
	if l == nil || l.ctx.Err() != nil {
		l = &link{address: address, outbox: make(chan frame)}
		l.ctx, l.cancel = context.WithCancelCause(n.ctx)
		n.links[address] = l
		go func() {
			l.cancel(l.run(n))
			n.release(l, true)
		}()
		l.callers++ // the goroutine above
	}
	l.callers++
	return l
}

// release ends one use of a link. A retired link takes no new calls, and closes after its last.
func (n *Node) release(l *link, retire bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	l.callers--
	if retire && n.links[l.address] == l {
		delete(n.links, l.address)
	}
	if l.callers <= 1 && n.links[l.address] != l {
		l.cancel(net.ErrClosed)
	}
}

func (l *link) run(n *Node) error {
	conn, err := n.Dial(l.ctx, l.address, rpcService)
	if err != nil {
		return err
	}
	l.connected.Store(true)
	context.AfterFunc(l.ctx, func() { _ = conn.Close() })
	go func() { l.cancel(l.readReplies(conn)) }()
	for {
		select {
		case call := <-l.outbox:
			if err := writeFrame(conn, call); err != nil {
				return err
			}
		case <-l.ctx.Done():
			return nil
		}
	}
}

func (l *link) readReplies(conn net.Conn) error {
	reader := bufio.NewReader(conn)
	for {
		reply, err := readFrame(reader)
		if err != nil {
			return fmt.Errorf("the link to the agent at %s broke: %w", l.address, err)
		}
		l.heard.Add(1)
		if waiter, ok := l.waiting.LoadAndDelete(reply.id); ok {
			waiter.(chan frame) <- reply
		}
	}
}

func (l *link) exchange(ctx context.Context, call frame) (frame, error) {
	call.id = l.lastID.Add(1)
	replies := make(chan frame, 1)
	l.waiting.Store(call.id, replies)
	defer l.waiting.Delete(call.id)
	outbox := l.outbox
	for {
		select {
		case outbox <- call:
			outbox = nil
		case reply := <-replies:
			return reply, nil
		case <-ctx.Done():
			return frame{}, ctx.Err()
		case <-l.ctx.Done():
			if len(replies) > 0 {
				return <-replies, nil
			}
			return frame{}, context.Cause(l.ctx)
		}
	}
}
