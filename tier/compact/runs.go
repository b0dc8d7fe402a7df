package compact

import (
	"context"
	"encoding/binary"
	"iter"

	"firn/tier/cold"
)

const (
	wordBytes     = 8
	minPieceBytes = 1 << 10
	// maxMergedRuns is how many runs are read at once. More are first merged into fewer.
	maxMergedRuns = 32
)

// A row is sorted by its words in turn.
type row interface{ ~[1]uint64 | ~[3]uint64 }

func compareRows[R row](a, b R) int {
	for i := range len(a) {
		if a[i] < b[i] {
			return -1
		} else if a[i] > b[i] {
			return 1
		}
	}
	return 0
}

func appendRow[R row](data []byte, r R) []byte {
	for i := range len(r) {
		data = binary.LittleEndian.AppendUint64(data, r[i])
	}
	return data
}

// runs sorts more rows than memory holds: it keeps sorted runs of them in the bucket, and merges those.
type runs[R row] struct {
	scratch *cold.Scratch
	// One object is written from pieceBytes of memory, and all are read through roomBytes.
	pieceBytes, roomBytes int
	list                  [][]cold.Piece
	out, room             []byte
}

func (*runs[R]) rowBytes() int {
	var r R
	return len(r) * wordBytes
}

// write adds a run of sorted rows.
func (s *runs[R]) write(ctx context.Context, rows iter.Seq[R]) error {
	if s.out == nil {
		s.out = make([]byte, 0, max(s.pieceBytes, minPieceBytes))
	}
	var run []cold.Piece
	flush := func() error {
		piece, err := s.scratch.Put(ctx, s.out)
		run, s.out = append(run, piece), s.out[:0]
		return err
	}
	for r := range rows {
		if len(s.out)+len(r)*wordBytes > cap(s.out) {
			if err := flush(); err != nil {
				return err
			}
		}
		s.out = appendRow(s.out, r)
	}
	if len(s.out) == 0 {
		return nil
	}
	err := flush()
	s.list = append(s.list, run)
	return err
}

// merge reads all the runs as one, together with sorted rows that were never written.
func (s *runs[R]) merge(ctx context.Context, unwritten []byte) (*merger[R], error) {
	for len(s.list) > maxMergedRuns {
		m := s.open(ctx, min(maxMergedRuns, len(s.list)-maxMergedRuns+1), nil)
		if err := s.write(ctx, m.all(ctx)); err != nil {
			return nil, err
		}
		if m.err != nil {
			return nil, m.err
		}
	}
	s.out = nil
	m := s.open(ctx, len(s.list), unwritten)
	return m, m.err
}

// open takes the oldest runs off the list.
func (s *runs[R]) open(ctx context.Context, count int, unwritten []byte) *merger[R] {
	m := &merger[R]{scratch: s.scratch}
	m.add(ctx, &cursor[R]{data: unwritten})
	if s.room == nil && count > 0 {
		s.room = make([]byte, max(min(s.roomBytes, len(s.list)*s.pieceBytes), maxMergedRuns*s.rowBytes()))
	}
	for i, run := range s.list[:count] {
		shareBytes := len(s.room) / count / s.rowBytes() * s.rowBytes()
		m.add(ctx, &cursor[R]{pieces: run, room: s.room[i*shareBytes:][:shareBytes]})
	}
	s.list = s.list[count:]
	for i := len(m.heap) / 2; i >= 0; i-- {
		m.sink(i)
	}
	return m
}

// A cursor stands at one row of a run.
type cursor[R row] struct {
	row        R
	data, room []byte
	pieces     []cold.Piece
}

// A merger yields the rows of several runs in order. Once it has no more, err says whether that was all.
type merger[R row] struct {
	scratch *cold.Scratch
	heap    []*cursor[R]
	err     error
}

func (m *merger[R]) add(ctx context.Context, c *cursor[R]) {
	if m.advance(ctx, c) {
		m.heap = append(m.heap, c)
	}
}

func (m *merger[R]) advance(ctx context.Context, c *cursor[R]) bool {
	if len(c.data) == 0 {
		if len(c.pieces) == 0 || m.err != nil {
			return false
		}
		if c.data, m.err = m.scratch.Read(ctx, &c.pieces[0], c.room); m.err != nil {
			return false
		}
		if c.pieces[0].Done() {
			c.pieces = c.pieces[1:]
		}
	}
	for i := range len(c.row) {
		c.row[i] = binary.LittleEndian.Uint64(c.data[i*wordBytes:])
	}
	c.data = c.data[len(c.row)*wordBytes:]
	return true
}

func (m *merger[R]) sink(at int) {
	for h := m.heap; ; {
		child := 2*at + 1
		if child+1 < len(h) && compareRows(h[child+1].row, h[child].row) < 0 {
			child++
		}
		if child >= len(h) || compareRows(h[at].row, h[child].row) <= 0 {
			return
		}
		h[at], h[child], at = h[child], h[at], child
	}
}

func (m *merger[R]) more() bool { return len(m.heap) > 0 && m.err == nil }

// first and pop need more.
func (m *merger[R]) first() R { return m.heap[0].row }

func (m *merger[R]) pop(ctx context.Context) R {
	r := m.first()
	if last := len(m.heap) - 1; !m.advance(ctx, m.heap[0]) {
		m.heap[0], m.heap = m.heap[last], m.heap[:last]
	}
	m.sink(0)
	return r
}

func (m *merger[R]) all(ctx context.Context) iter.Seq[R] {
	return func(yield func(R) bool) {
		for m.more() && yield(m.pop(ctx)) {
			continue
		}
	}
}
