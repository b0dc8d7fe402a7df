package wire

import (
	"context"
	"errors"
	"net"
	"sync"
	"sync/atomic"
)

const (
	// maxChunkBytes is the largest buffer that is taken in the hope of filling it with later copies.
	maxChunkBytes = 256 << 10
	// maxInlineRounds is how often Flush goes back for what others queued before it leaves that to a goroutine.
	maxInlineRounds = 4
)

// Sender is the ordered output of one connection. It is safe for concurrent use and never waits for the network.
// A failed write closes the connection.
type Sender struct {
	conn    net.Conn
	backlog atomic.Int64
	sent    atomic.Int64

	mu     sync.Mutex
	queued []Part
	// tailIsChunk says that the last queued part is a buffer of ours, to which copies may be added.
	tailIsChunk bool
	// writing is set while some goroutine owns out.
	writing bool
	closed  bool
	// offeredBytes counts the bytes in memory that were queued since the backlog was last empty.
	offeredBytes int64
	// progress exists while somebody waits, and is closed when the backlog has shrunk.
	progress chan struct{}

	out writer
}

// NewSender takes over all writing to c.
func NewSender(c net.Conn) *Sender {
	s := &Sender{conn: c}
	s.out.init(c)
	return s
}

// Queue adds the parts, with no others between them. After Close it drops them.
func (s *Sender) Queue(parts ...Part) {
	if !s.offer(parts) {
		releaseAll(parts)
	}
}

func releaseAll(parts []Part) {
	for _, p := range parts {
		p.release()
	}
}

// offer runs no Release, so it may be called under a lock. It returns false after Close.
func (s *Sender) offer(parts []Part) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return false
	}
	size := 0
	for _, p := range parts {
		size += p.Size()
		s.offeredBytes += int64(len(p.Bytes))
		if p.File == nil && p.Release == nil {
			s.copyIn(p.Bytes)
			continue
		}
		s.queued, s.tailIsChunk = append(s.queued, p), false
	}
	s.backlog.Add(int64(size))
	return true
}

func (s *Sender) copyIn(data []byte) {
	wanted := 0
	if s.tailIsChunk {
		tail := &s.queued[len(s.queued)-1].Bytes
		n := min(len(data), cap(*tail)-len(*tail))
		*tail, data = append(*tail, data[:n]...), data[n:]
		wanted = min(2*cap(*tail), maxChunkBytes)
	}
	if len(data) > 0 {
		chunk := takeBuffer(max(len(data), wanted))
		s.queued, s.tailIsChunk = append(s.queued, chunk.part(copy(chunk.bytes, data))), true
	}
}

// Flush writes what the socket takes at once. The rest goes to a goroutine that lives as long as the backlog.
func (s *Sender) Flush() {
	s.mu.Lock()
	if s.writing || len(s.queued) == 0 {
		s.mu.Unlock()
		return
	}
	s.writing = true
	s.takeQueued()
	s.mu.Unlock()

	for round := 0; s.out.raw != nil && round < maxInlineRounds; round++ {
		if !s.write(false) {
			break
		}
		if !s.nextRound() {
			return
		}
	}
	go func() {
		for s.write(true) && s.nextRound() {
		}
	}()
}

func (s *Sender) takeQueued() {
	s.queued, s.tailIsChunk = s.out.load(s.queued), false
}

// write returns false if the socket is full, and true once the writer holds nothing.
func (s *Sender) write(wait bool) bool {
	defer s.out.uncork()
	for !s.out.empty() {
		n, err := s.out.step(wait)
		s.sent.Add(int64(n))
		if errors.Is(err, errSocketFull) {
			s.shrink(n)
			return false
		}
		if err != nil {
			s.Close()
			n += s.out.discard()
		}
		s.shrink(n)
	}
	return true
}

func (s *Sender) shrink(size int) {
	s.backlog.Add(-int64(size))
	s.mu.Lock()
	if s.progress != nil {
		close(s.progress)
		s.progress = nil
	}
	s.mu.Unlock()
}

// nextRound loads what was queued meanwhile, or gives up the writer.
func (s *Sender) nextRound() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.writing = len(s.queued) > 0; s.writing {
		s.takeQueued()
	} else {
		s.offeredBytes = 0
	}
	return s.writing
}

// Backlog is the number of bytes queued and not yet written.
func (s *Sender) Backlog() int { return int(s.backlog.Load()) }

// heldBytes is at least the memory of the backlog, in which spans of files take none.
func (s *Sender) heldBytes() int64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return min(s.backlog.Load(), s.offeredBytes)
}

// Wait flushes, and returns once the backlog is under belowBytes. After Close it returns net.ErrClosed.
func (s *Sender) Wait(ctx context.Context, belowBytes int) error {
	for {
		s.Flush()
		s.mu.Lock()
		if s.closed {
			s.mu.Unlock()
			return net.ErrClosed
		}
		if s.Backlog() < belowBytes {
			s.mu.Unlock()
			return nil
		}
		if s.progress == nil {
			s.progress = make(chan struct{})
		}
		progress := s.progress
		s.mu.Unlock()
		select {
		case <-progress:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Close closes the connection and drops what has not been written.
func (s *Sender) Close() {
	s.mu.Lock()
	dropped := s.queued
	s.queued, s.tailIsChunk, s.closed = nil, false, true
	s.mu.Unlock()
	_ = transport(s.conn).Close()
	s.shrink(sizeOf(dropped))
	releaseAll(dropped)
}

func sizeOf(parts []Part) (size int) {
	for _, p := range parts {
		size += p.Size()
	}
	return size
}
