package cold

import (
	"context"

	"firn/wire/batch"
)

// ParkedTail says where a pack holds a log from its manifest's end up to End.
type ParkedTail struct {
	Pack           string
	Position, End  int64
	SizeBytes, CRC uint32
}

// ParkTails stores each tail, none of them empty, in one piece, and returns where.
func (s *Store) ParkTails(ctx context.Context, tails []Tail) ([]ParkedTail, error) {
	var parked []ParkedTail
	p := &packer{store: s, stored: func(key string, runs []run) {
		for _, r := range runs {
			parked = append(parked, ParkedTail{Pack: key, Position: r.Position, End: r.End, SizeBytes: r.SizeBytes, CRC: r.CRC})
		}
	}}
	for _, t := range tails {
		if err := p.putIfFull(ctx); err != nil {
			return nil, err
		}
		if err := t.Scan(func(b batch.Batch) error { p.copy(t, b); return nil }); err != nil {
			return nil, err
		}
	}
	if err := p.put(ctx); err != nil {
		return nil, err
	}
	return parked, nil
}

// ReadParked returns the batches of a parked tail.
func (s *Store) ReadParked(ctx context.Context, id ID, t ParkedTail) ([]byte, error) {
	return s.readRun(ctx, t.Pack, run{ID: id, End: t.End, Position: t.Position, SizeBytes: t.SizeBytes, CRC: t.CRC})
}
