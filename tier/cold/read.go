package cold

import (
	"context"
	"errors"
	"math"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/tier/producer"
	"firn/wire/batch"
)

// maxReadBytes bounds the copy that joins several blocks into one answer.
const maxReadBytes = 4 << 20

// ReadRequest asks for the batches from the one that holds Offset, up to Limit.
type ReadRequest struct {
	Offset, Limit int64
	MaxBytes      int
	// AtLeastOne lets the first batch exceed MaxBytes.
	AtLeastOne, WithAborted bool
}

// Records is the answer to a ReadRequest.
type Records struct {
	// Bytes holds whole batches. It is shared, and never changes.
	Bytes []byte
	// Next is the offset after the last batch.
	Next int64
	// Aborted lacks those transactions whose marker is at or past ManifestEnd.
	Aborted     []producer.Aborted
	ManifestEnd int64
}

// TryRead answers from memory, or starts what is needed, returns ErrPending and later signals wake.
func (p *Partition) TryRead(r ReadRequest, wake chan<- struct{}) (Records, error) {
	return p.read(waiter{wake: wake}, r)
}

// Read is TryRead for a caller that can wait.
func (p *Partition) Read(ctx context.Context, r ReadRequest) (Records, error) {
	return p.read(blocking(ctx), r)
}

func (p *Partition) read(w waiter, r ReadRequest) (out Records, err error) {
	if r.Offset >= r.Limit {
		return Records{Next: r.Offset}, nil
	}
	err = p.withManifest(w, r.Offset+1, func(m *Manifest) (err error) {
		if r.Offset < m.Start {
			return ErrExpired
		}
		if out, err = p.gather(w, m, r); err == nil && r.WithAborted && len(out.Bytes) > 0 {
			out.Aborted, err = p.aborted(w, m, r.Offset, out.Next)
		}
		return err
	})
	if err != nil {
		return Records{}, err
	}
	return out, nil
}

// gathering collects the batches of one answer.
type gathering struct {
	ReadRequest
	pieces    [][]byte
	sizeBytes int
	next      int64
	// found is set once a batch below the limit has been seen, whether or not it fitted.
	found bool
	// full is set once such a batch did not fit.
	full bool
}

// take adds what it can of a block, and returns errStop when the answer is complete.
func (g *gathering) take(data []byte) error {
	from, to, stop := 0, 0, false
	for b := range batch.All(data) {
		if b.LastOffset() < g.Offset {
			from, to = from+len(b), to+len(b)
			continue
		}
		g.found = g.found || b.BaseOffset() < g.Limit
		g.full = b.LastOffset() < g.Limit && g.sizeBytes+len(b) > g.MaxBytes && (g.sizeBytes > 0 || !g.AtLeastOne)
		if stop = g.full || b.LastOffset() >= g.Limit; stop {
			break
		}
		to, g.sizeBytes, g.next = to+len(b), g.sizeBytes+len(b), b.LastOffset()+1
	}
	if to > from {
		g.pieces = append(g.pieces, data[from:to:to])
	}
	// Half of what was asked for, sent as it lies, beats all of it copied.
	if stop || g.sizeBytes > 0 && g.sizeBytes >= min(g.MaxBytes, maxReadBytes)/2 {
		return errStop
	}
	return nil
}

func (p *Partition) gather(w waiter, m *Manifest, r ReadRequest) (Records, error) {
	g := gathering{ReadRequest: r, next: r.Offset}
	g.Limit = min(r.Limit, m.End)
	var passed []cacheKey
	err := p.eachObject(w, m, r.Offset, g.Limit, func(e Entry) error {
		if e.LogBytes == 0 {
			return nil
		}
		x, err := p.index(w, e)
		if err != nil {
			return err
		}
		for i := blockPast(x.blocks, r.Offset); i < len(x.blocks); i++ {
			data, err := p.block(w, e, x, i)
			if err == nil {
				err = g.take(data)
			}
			if g.full {
				p.store.cache.keepUnread(cacheKey{e.Name, int64(i)})
			} else if g.next >= x.blocks[i].End {
				passed = append(passed, cacheKey{e.Name, int64(i)})
			}
			if err != nil {
				return err
			}
			if g.sizeBytes > 0 {
				w = waiter{}
			}
		}
		return nil
	})
	if err != nil && g.sizeBytes == 0 {
		return Records{}, err
	}
	if g.sizeBytes > 0 && (err == nil || errors.Is(err, ErrPending)) {
		p.follow(m, stride{r.Offset, g.next, int64(g.sizeBytes), p.store.options.Now(), passed})
	}
	out := Records{Next: g.next, ManifestEnd: m.End}
	switch {
	case len(g.pieces) == 1:
		out.Bytes = g.pieces[0]
	case len(g.pieces) > 1:
		out.Bytes = slices.Concat(g.pieces...)
	case !g.found && (r.AtLeastOne || r.MaxBytes >= batch.HeaderBytes):
		out.Next = min(g.Limit, r.Offset+math.MaxInt32)
		out.Bytes = emptyBatch(r.Offset, out.Next)
	}
	return out, nil
}

func blockPast(blocks []block, offset int64) int {
	return sort.Search(len(blocks), func(i int) bool { return blocks[i].End > offset })
}

// emptyBatch carries a consumer over offsets that compaction has emptied, when no record follows them.
func emptyBatch(base, end int64) []byte {
	const crcAt, coveredAt = 17, 21
	data := (&kmsg.RecordBatch{
		FirstOffset: base, Length: batch.HeaderBytes - batch.PrefixBytes, PartitionLeaderEpoch: -1, Magic: 2,
		LastOffsetDelta: int32(end - base - 1), FirstTimestamp: -1, MaxTimestamp: -1,
		ProducerID: -1, ProducerEpoch: -1, FirstSequence: -1,
	}).AppendTo(nil)
	order.PutUint32(data[crcAt:], checksum(data[coveredAt:]))
	return data
}
