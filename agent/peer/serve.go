package peer

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

const (
	rpcService      = "rpc"
	maxCallsPerLink = 16384
)

type method func(ctx context.Context, request []byte) (response []byte, err error)

// Serve answers calls of the named method, each on a goroutine of its own. Requests and responses travel as JSON.
// fn's context ends at the caller's deadline, or when the link breaks.
func Serve[Req, Resp any](n *Node, name string, fn func(context.Context, Req) (Resp, error)) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.methods[name] = func(ctx context.Context, body []byte) ([]byte, error) {
		var request Req
		if err := json.Unmarshal(body, &request); err != nil {
			return nil, fmt.Errorf("decode a call of %s: %w", name, err)
		}
		response, err := fn(ctx, request)
		if err != nil {
			return nil, err
		}
		return json.Marshal(response)
	}
}

func (n *Node) serveCalls(conn net.Conn) {
	ctx, cancel := context.WithCancel(n.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = conn.Close() })
	var writing sync.Mutex
	running := make(chan struct{}, maxCallsPerLink)
	reader := bufio.NewReader(conn)
	for {
		call, err := readFrame(reader)
		if err != nil {
			return
		}
		running <- struct{}{}
		go func() {
			defer func() { <-running }()
			reply := n.run(ctx, call)
			writing.Lock()
			defer writing.Unlock()
			if writeFrame(conn, reply) != nil {
				cancel()
			}
		}()
	}
}

func (n *Node) run(ctx context.Context, call frame) frame {
	if call.timeoutMs > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, time.Duration(call.timeoutMs)*time.Millisecond)
		defer cancel()
	}
	n.mu.RLock()
	fn := n.methods[call.name]
	n.mu.RUnlock()
	if fn == nil {
		return failure(call.id, fmt.Errorf("the agent at %s does not serve %q yet", n.address, call.name))
	}
	body, err := fn(ctx, call.body)
	if err == nil {
		err = checkSize(len(body))
	}
	if err != nil {
		return failure(call.id, err)
	}
	return frame{id: call.id, name: outcomeOK, body: body}
}

func failure(id uint64, err error) frame {
	_, coded := errors.AsType[*kerr.Error](err)
	if coded || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, context.Canceled) {
		if body, err := json.Marshal(kafkaerr.From(err)); err == nil {
			return frame{id: id, name: outcomeKafkaError, body: body}
		}
	}
	return frame{id: id, name: outcomeError, body: []byte(err.Error())}
}
