package compact

import (
	"context"
	"errors"
	"slices"
	"sort"

	"firn/tier/cold"
)

var errMiscounted = errors.New("the records to remove are not those that the objects hold, so nothing was removed")

// urgency says whether the removal of a record may be put off.
type urgency uint8

const (
	// superseded records may stay.
	superseded urgency = iota
	// unsure ones may stay unless a later tombstone, which they were not compared with, could be of their key.
	unsure
	forced
)

// An object is an entry with what a pass has found out about its records below the limit.
type object struct {
	cold.Entry
	records, lost, keyBytes int64
	urgency                 urgency
	pendingEnd              int64
}

func (o *object) notePending(offset int64) {
	if o.pendingEnd == 0 || offset < o.pendingEnd {
		o.pendingEnd = offset + 1
	}
}

// losses takes the offsets of the records that a pass removes, each once and in any order, and gives them back sorted.
type losses struct {
	objects    []object
	recent     *object
	held       []uint64
	maxHeld    int
	runs       runs[[1]uint64]
	sorted     *merger[[1]uint64]
	nextOffset int64
}

func newLosses(objects []object, scratch *cold.Scratch, maxBytes int) *losses {
	return &losses{
		objects: objects, maxHeld: max(1, maxBytes/wordBytes),
		runs: runs[[1]uint64]{scratch: scratch, pieceBytes: maxBytes / 2, roomBytes: maxBytes},
	}
}

func (l *losses) add(ctx context.Context, offset int64, u urgency) error {
	if l.recent == nil || offset < l.recent.Base || offset >= l.recent.End {
		at := sort.Search(len(l.objects), func(i int) bool { return l.objects[i].End > offset })
		if at == len(l.objects) {
			return errMiscounted
		}
		l.recent = &l.objects[at]
	}
	l.recent.lost, l.recent.urgency = l.recent.lost+1, max(l.recent.urgency, u)
	if l.held = append(l.held, uint64(offset)); len(l.held) < l.maxHeld {
		return nil
	}
	return l.runs.write(ctx, l.drain)
}

func (l *losses) drain(yield func([1]uint64) bool) {
	slices.Sort(l.held)
	for _, offset := range l.held {
		if !yield([1]uint64{offset}) {
			return
		}
	}
	l.held = l.held[:0]
}

// sort ends the adding.
func (l *losses) sort(ctx context.Context) (err error) {
	unwritten := make([]byte, 0, len(l.held)*wordBytes)
	for r := range l.drain {
		unwritten = appendRow(unwritten, r)
	}
	l.held = nil
	l.sorted, err = l.runs.merge(ctx, unwritten)
	return err
}

// take passes fn the offsets below end that have not been taken yet.
func (l *losses) take(ctx context.Context, end int64, fn func(offset int64)) error {
	for l.sorted.more() && l.sorted.first()[0] < uint64(end) {
		offset := int64(l.sorted.pop(ctx)[0])
		if offset < l.nextOffset {
			return errMiscounted
		}
		l.nextOffset = offset + 1
		fn(offset)
	}
	return l.sorted.err
}
