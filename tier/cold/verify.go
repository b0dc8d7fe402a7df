package cold

import (
	"context"
	"errors"
	"fmt"

	"firn/tier/bucket"
	"firn/wire/batch"
)

// Verified is the outcome of checking one partition.
type Verified struct {
	Objects, SizeBytes, Batches int64
	// Problems has one error for each missing or damaged object, with the offsets that it held.
	Problems []error
}

func isDamage(err error) bool {
	return errors.Is(err, ErrCorrupt) || errors.Is(err, bucket.ErrNotFound)
}

// Verify reads every byte that the manifest names and checks it. It changes nothing, and may run beside a leader.
// Its error means that the check could not be finished.
func (p *Partition) Verify(ctx context.Context) (v Verified, err error) {
	if err := p.Load(ctx); isDamage(err) {
		return Verified{Problems: []error{err}}, nil
	} else if err != nil {
		return v, err
	}
	for from := int64(-1); ; {
		m := p.Manifest()
		err := p.walk(blocking(ctx), m.Entries, from, func(e Entry) (bool, error) {
			err := p.verifyEntry(ctx, e, &v)
			if errors.Is(err, bucket.ErrNotFound) {
				if err := p.Load(ctx); err != nil {
					return false, err
				}
				if p.Manifest().Counter != m.Counter {
					return false, ErrMoved
				}
			}
			if err == nil && e.IsPage() {
				return true, nil
			}
			if from = e.End; isDamage(err) {
				v.Problems, err = append(v.Problems, fmt.Errorf("offsets %d to %d: %w", e.Base, e.End-1, err)), nil
			}
			return false, err
		})
		if !errors.Is(err, ErrMoved) {
			return v, err
		}
	}
}

func (p *Partition) verifyEntry(ctx context.Context, e Entry, v *Verified) error {
	if e.IsPage() {
		_, err := p.page(blocking(ctx), e)
		return err
	}
	x, err := p.readIndex(ctx, e)
	if err != nil {
		return err
	}
	next, logBytes, maxTimestamp, batches := e.Base, int64(0), int64(-1), int64(0)
	var records, listed int64
	err = p.scanBlocks(ctx, e, x.blocks, -1, e.End+1, func(b batch.Batch) error {
		if b.BaseOffset() < next || b.LastOffset() >= e.End || b.CheckCRC() != nil {
			return p.store.alert(p.key(e.Name), corruptf("the batch at offset %d is out of place or fails its checksum", b.BaseOffset()))
		}
		next, logBytes, maxTimestamp = b.LastOffset()+1, logBytes+int64(len(b)), max(maxTimestamp, b.MaxTimestamp())
		batches, records = batches+1, records+int64(b.Count())
		return nil
	}, false)
	if err == nil {
		err = p.scanBlocks(ctx, e, x.keyBlocks, -1, e.End+1, func(b batch.Batch) error {
			listed += int64(b.Count())
			return nil
		}, false)
	}
	if err != nil {
		return err
	}
	if logBytes != e.LogBytes || maxTimestamp != e.MaxTimestamp || int64(len(x.aborted)) != e.Aborts || len(x.keyBlocks) > 0 && listed != records {
		return p.store.alert(p.key(e.Name), corruptf("its contents differ from its entry in the manifest"))
	}
	if _, err := p.StateOf(ctx, e); err != nil {
		return err
	}
	v.Objects, v.SizeBytes, v.Batches = v.Objects+1, v.SizeBytes+e.SizeBytes, v.Batches+batches
	return nil
}
