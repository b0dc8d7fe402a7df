package store

import (
	"context"
	"errors"
	"flag"
	"io"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket/buckettest"
)

var routeBreaks = flag.Int("route-breaks", 10, "how often to break every route between the voters")

// routeLinks holds the peer links that carry routes.
type routeLinks struct {
	mu   sync.Mutex
	open map[net.Conn]time.Time
}

type watchedPeers struct {
	Peers
	links *routeLinks
}

type routeLink struct {
	net.Conn
	links *routeLinks
}

func (p watchedPeers) Dial(ctx context.Context, address, service string) (net.Conn, error) {
	conn, err := p.Peers.Dial(ctx, address, service)
	if err != nil || !strings.HasPrefix(service, "kv-route/") {
		return conn, err
	}
	p.links.mu.Lock()
	defer p.links.mu.Unlock()
	p.links.open[conn] = time.Now()
	return routeLink{conn, p.links}, nil
}

func (l routeLink) Close() error {
	l.links.mu.Lock()
	defer l.links.mu.Unlock()
	delete(l.links.open, l.Conn)
	return l.Conn.Close()
}

// lasting counts the links that have outlived a handshake.
func (l *routeLinks) lasting() (count int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, opened := range l.open {
		if time.Since(opened) > 50*time.Millisecond {
			count++
		}
	}
	return count
}

func (l *routeLinks) breakAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for conn := range l.open {
		_ = conn.Close()
	}
	clear(l.open)
}

// A missing route does no harm while all three voters are up, and ends the quorum when the third goes.
func TestEveryPairOfVotersGetsItsRouteBack(t *testing.T) {
	t.Parallel()
	b, links := buckettest.New(t), &routeLinks{open: map[net.Conn]time.Time{}}
	agents := []*testAgent{newAgent(t, b), newAgent(t, b), newAgent(t, b)}
	for _, a := range agents {
		a.wrapPeers = func(p Peers) Peers { return watchedPeers{p, links} }
		start(t, a)
	}
	agents[0].elect(votersOf(agents...))
	for round := range *routeBreaks {
		links.breakAll()
		require.Eventually(t, func() bool { return links.lasting() == 3 }, patience, 5*time.Millisecond, "round %d", round)
	}
	agents[0].halt()
	agents[1].mark(1)
}

// slowPeers delays all that comes back on a route.
type slowPeers struct {
	Peers
	delay time.Duration
}

type lateLink struct {
	net.Conn
	late io.ReadCloser
}

func (l lateLink) Read(p []byte) (int, error) { return l.late.Read(p) }

func (l lateLink) Close() error { return errors.Join(l.late.Close(), l.Conn.Close()) }

func (p slowPeers) Dial(ctx context.Context, address, service string) (net.Conn, error) {
	conn, err := p.Peers.Dial(ctx, address, service)
	if err != nil || !strings.HasPrefix(service, "kv-route/") {
		return conn, err
	}
	reader, writer := io.Pipe()
	go func() {
		earlier := make(chan struct{})
		close(earlier)
		for err := error(nil); err == nil; {
			data, turn, done := make([]byte, 4096), earlier, make(chan struct{})
			var size int
			size, err = conn.Read(data)
			earlier = done
			time.AfterFunc(p.delay, func() {
				defer close(done)
				if <-turn; size == 0 {
					_ = writer.Close()
				} else {
					_, _ = writer.Write(data[:size])
				}
			})
		}
	}()
	return lateLink{conn, reader}, nil
}

// This test is not parallel: the election timeout belongs to the whole process.
func TestTwoVotersElectALeaderThoughAVoteTakesLongerThanTheUsualTimeout(t *testing.T) {
	_, agents := startFleet(t, 3)
	agents[0].elect(votersOf(agents...))
	agents[0].mark(1)
	sees(t, 1, agents...)
	halt(agents...)
	for _, a := range agents {
		a.wrapPeers = func(p Peers) Peers { return slowPeers{p, quickElectionLimit * 11 / 10} }
	}
	start(t, agents[:2]...)
	agents[0].mark(2)
}

// NATS counts the vote of a server that has no entry yet only if all the others vote too.
func TestAnyTwoNewVotersSufficeAsSoonAsTheyAreChosen(t *testing.T) {
	t.Parallel()
	b := buckettest.New(t)
	agents := []*testAgent{newAgent(t, b), newAgent(t, b), newAgent(t, b)}
	late := agents[2]
	late.wrapPeers = func(p Peers) Peers { return slowPeers{p, 250 * time.Millisecond} }
	for _, a := range agents {
		start(t, a)
	}
	agents[0].elect(votersOf(agents...))
	late.halt()
	halt(agents[:2]...)
	late.wrapPeers = agents[0].wrapPeers
	start(t, agents[1:]...)
	late.mark(1)
}
