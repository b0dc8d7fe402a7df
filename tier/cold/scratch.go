package cold

import (
	"context"
	"hash/crc32"

	"firn/tier/bucket"
)

// Scratch keeps in the bucket what one piece of background work has no memory for.
// Nobody else ever reads it, and a sweep removes what a crash leaves.
type Scratch struct {
	partition *Partition
	epoch     int32
	names     []string
}

// Piece is one scratch object, and how far it has been read.
type Piece struct {
	name                 string
	sizeBytes, readBytes int
	crc, readCRC         uint32
}

// Done reports whether all of the piece has been read, and found to be what was written.
func (p *Piece) Done() bool { return p.readBytes == p.sizeBytes }

// NewScratch returns a Scratch, which must be closed.
func (p *Partition) NewScratch(epoch int32) *Scratch { return &Scratch{partition: p, epoch: epoch} }

// Put stores data, at the pace of background work.
func (s *Scratch) Put(ctx context.Context, data []byte) (Piece, error) {
	p, name, body := s.partition, newName(0, s.epoch, scratchSuffix), bucket.Bytes(data)
	if err := p.store.pace(ctx, len(data)); err != nil {
		return Piece{}, err
	}
	p.protect(name)
	s.names = append(s.names, name)
	return Piece{name: name, sizeBytes: len(data), crc: body.CRC32C}, p.store.bucket.Put(ctx, p.key(name), body)
}

// Read returns the next bytes of a piece in room. Only the last read finds damage, so nothing
// that follows from a piece may be committed before it is Done.
func (s *Scratch) Read(ctx context.Context, piece *Piece, room []byte) ([]byte, error) {
	p, data := s.partition, room[:min(len(room), piece.sizeBytes-piece.readBytes)]
	if err := p.store.pace(ctx, len(data)); err != nil {
		return nil, err
	}
	if err := p.store.bucket.ReadAt(ctx, p.key(piece.name), data, int64(piece.readBytes)); err != nil {
		return nil, err
	}
	piece.readCRC = crc32.Update(piece.readCRC, castagnoli, data)
	if piece.readBytes+len(data) == piece.sizeBytes && piece.readCRC != piece.crc {
		return nil, corruptf("the scratch object %s fails its checksum", p.key(piece.name))
	}
	piece.readBytes += len(data)
	return data, nil
}

// Close deletes all that was put, or leaves it to the next sweep.
func (s *Scratch) Close(ctx context.Context) {
	if len(s.names) > 0 {
		s.partition.unprotect(s.names, s.partition.deleteNames(ctx, s.names) != nil)
	}
}
