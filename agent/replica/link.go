package replica

import (
	"context"
	"encoding/binary"
	"fmt"
	"net"
	"runtime"
	"sync"
	"sync/atomic"
	"time"

	"firn/internal/idle"
	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire"
)

const (
	replicationService = "replicate"
	protocolVersion    = 1

	// maxBacklogBytes is how much may wait on a link. The rest waits in the logs.
	maxBacklogBytes = 8 << 20
	// maxFrameBytes holds the largest batch that a client can write, or a producer snapshot.
	maxFrameBytes = 256 << 20
	helloTimeout  = 2 * time.Second
	// deadAfter is how long a link may stay silent while answers are owed before it is dialled anew.
	deadAfter   = 3 * time.Second
	redialDelay = 50 * time.Millisecond
)

// liveLinks is how many connections share the live writes to one agent. A follower applies each on one core.
var liveLinks = min(max(runtime.GOMAXPROCS(0)/4, 1), 4)

type linkKey struct {
	agent  int32
	stripe int // liveLinks stands for the catch-up lane
}

func keyOf(p *Partition, to int32, l lane) linkKey {
	if l == catchUpLane {
		return linkKey{to, liveLinks}
	}
	return linkKey{to, (int(p.id.TopicID[15]) + int(p.id.Index)) % liveLinks}
}

// link is a leader's connection to one registration of another agent. When it breaks, it is forgotten.
type link struct {
	peer   controller.Member
	cancel context.CancelFunc
	sender atomic.Pointer[wire.Sender] // nil until connected

	heard       atomic.Bool
	silentSince time.Time // guarded by links.mu
}

type links struct {
	mu     sync.RWMutex
	open   map[linkKey]*link
	closed bool
}

func (ls *links) get(key linkKey) *link {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	return ls.open[key]
}

func (ls *links) close() {
	ls.mu.Lock()
	defer ls.mu.Unlock()
	ls.closed = true
}

// closeStale ends the links to agents that were fenced or have restarted.
func (ls *links) closeStale(image *metadata.Image) {
	ls.mu.RLock()
	defer ls.mu.RUnlock()
	for _, l := range ls.open {
		if agent := image.Agent(l.peer.ID); !agent.Live() || agent.Epoch != l.peer.Epoch {
			l.cancel()
		}
	}
}

func (m *Manager) ready(p *Partition, to int32, ln lane) bool {
	key := keyOf(p, to, ln)
	l := m.links.get(key)
	if l == nil {
		m.dial(key)
		return false
	}
	sender := l.sender.Load()
	return sender != nil && sender.Backlog() < maxBacklogBytes && (ln == liveLane || m.throttle.allows(p, to, time.Now()))
}

// send may find the link gone since ready. The partition then hears of it by linkLost.
func (m *Manager) send(b *Burst, p *Partition, to int32, ln lane, msg *message) {
	if l := m.links.get(keyOf(p, to, ln)); l != nil {
		if sender := l.sender.Load(); sender != nil {
			m.metrics.sentBytes[ln].Add(float64(msg.payloadBytes()))
			if ln == catchUpLane {
				m.throttle.charge(p, to, msg.payloadBytes(), time.Now())
			}
			sender.Queue(wire.Part{Bytes: msg.appendHeader(b.header[:0])}, msg.payload)
			b.flushLater(sender)
			return
		}
	}
	if msg.payload.Release != nil {
		msg.payload.Release()
	}
}

func (m *Manager) suspect(to int32, now time.Time) {
	ls := &m.links
	ls.mu.Lock()
	defer ls.mu.Unlock()
	silent := true
	var toAgent []*link
	for stripe := range liveLinks + 1 {
		if l := ls.open[linkKey{to, stripe}]; l != nil {
			if l.heard.Swap(false) || l.silentSince.IsZero() {
				l.silentSince = now
			}
			silent = silent && now.Sub(l.silentSince) > deadAfter
			toAgent = append(toAgent, l)
		}
	}
	for _, l := range toAgent {
		if silent {
			l.cancel()
		}
	}
}

func (m *Manager) dial(key linkKey) {
	agent := m.Image().Agent(key.agent)
	ls := &m.links
	ls.mu.Lock()
	defer ls.mu.Unlock()
	if !agent.Live() || ls.closed || ls.open[key] != nil {
		return
	}
	if ls.open == nil {
		ls.open = map[linkKey]*link{}
	}
	ctx, cancel := context.WithCancel(m.ctx)
	l := &link{peer: controller.Member{ID: agent.ID, Epoch: agent.Epoch}, cancel: cancel}
	ls.open[key] = l
	m.running.Go(func() {
		defer cancel()
		err := m.runLink(ctx, l, agent.PeerAddress)
		m.logger.Debug("a replication link ended", "agent", agent.ID, "error", err)
		if l.sender.Swap(nil) != nil {
			now := time.Now()
			for _, p := range m.partitions() {
				p.linkLost(agent.ID, now)
			}
		}
		idle.Sleep(ctx, redialDelay)
		ls.mu.Lock()
		defer ls.mu.Unlock()
		delete(ls.open, key)
	})
}

// runLink connects and then hands the follower's answers to their partitions until the link breaks.
func (m *Manager) runLink(ctx context.Context, l *link, address string) error {
	dialCtx, cancel := context.WithTimeout(ctx, helloTimeout)
	conn, err := m.peers.Dial(dialCtx, address, replicationService)
	cancel()
	if err != nil {
		return err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { _ = conn.Close() })()
	if answered, err := m.hello(conn); err != nil {
		return err
	} else if answered != l.peer {
		return fmt.Errorf("%s is agent %d in registration %d", address, answered.ID, answered.Epoch)
	}
	sender := wire.NewSender(conn)
	defer sender.Close()
	l.sender.Store(sender)

	var b Burst
	return readMessages(conn, func(msg *message, now time.Time) {
		if p := m.answered(msg); p != nil {
			p.hear(&b, l.peer.ID, l.peer.Epoch, msg, now)
		}
	}, func(now time.Time) {
		l.heard.Store(true)
		b.Flush(now)
	})
}

// answered finds the partition that an answer is for. A new one sends its first probes while its Image is still being
// applied, before Local knows it, and would wait for ever if their answers were dropped.
func (m *Manager) answered(msg *message) *Partition {
	if p := m.Local(msg.topicID, msg.index); p != nil {
		return p
	}
	m.applying.Lock()
	defer m.applying.Unlock()
	return m.Local(msg.topicID, msg.index)
}

// serveLeader applies the frames that another agent pushes.
func (m *Manager) serveLeader(conn net.Conn) {
	defer conn.Close()
	defer context.AfterFunc(m.ctx, func() { _ = conn.Close() })()
	leader, err := m.hello(conn)
	if err != nil {
		m.logger.Debug("a replication link failed to start", "error", err)
		return
	}
	sender := wire.NewSender(conn)
	defer sender.Close()
	var header [4 + headerBytes]byte
	err = readMessages(conn, func(msg *message, now time.Time) {
		if p := m.Local(msg.topicID, msg.index); p == nil {
			msg.answer(kindRefused)
		} else if !p.obey(leader.ID, msg, now) {
			return
		}
		sender.Queue(wire.Part{Bytes: msg.appendHeader(header[:0])})
	}, func(time.Time) { sender.Flush() })
	m.logger.Debug("a leader's link ended", "agent", leader.ID, "error", err)
}

// hello tells the other end who this is, and learns who that is.
func (m *Manager) hello(conn net.Conn) (controller.Member, error) {
	type greeting struct {
		Version uint16
		From    controller.Member
	}
	conn.SetDeadline(time.Now().Add(helloTimeout))
	defer conn.SetDeadline(time.Time{})
	theirs := greeting{}
	if err := binary.Write(conn, binary.BigEndian, greeting{protocolVersion, m.self}); err != nil {
		return theirs.From, err
	}
	if err := binary.Read(conn, binary.BigEndian, &theirs); err != nil {
		return theirs.From, err
	}
	if theirs.Version != protocolVersion {
		return theirs.From, fmt.Errorf("agent %d speaks version %d of the replication protocol and this one speaks %d: "+
			"upgrade the older", theirs.From.ID, theirs.Version, protocolVersion)
	}
	return theirs.From, nil
}

// readMessages calls handle for each frame, and flush after all that one read brought.
func readMessages(conn net.Conn, handle func(*message, time.Time), flush func(time.Time)) error {
	frames := wire.NewFrameReader(conn, maxFrameBytes)
	var msg message
	var now time.Time
	for first := true; ; {
		frame, err := frames.Next()
		if first {
			now = time.Now()
		}
		if err == nil {
			err = msg.parse(frame)
		}
		if err != nil {
			flush(now)
			return err
		}
		handle(&msg, now)
		if first = !frames.More(); first {
			flush(now)
		}
	}
}
