package hot

import (
	"errors"
	"fmt"
	"iter"
	"os"
	"slices"

	"firn/wire/batch"
)

// Copies offers runs of batches that should start at an offset. Nothing about them is taken on trust.
type Copies func(offset int64) iter.Seq[[]byte]

// Mend overwrites the bad batches of the damaged segments that end above floor. One leader epoch has one writer,
// so a batch with the same offset and epoch is the same batch, whoever kept it.
func (l *Log) Mend(floor int64, copies Copies) error {
	l.mu.Lock()
	damaged := slices.DeleteFunc(slices.Clone(l.segments), func(s *segment) bool { return !s.damaged || s.End <= floor })
	l.mu.Unlock()
	var err error
	for _, s := range damaged {
		err = errors.Join(err, l.mendSegment(s, copies))
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.damagedEnd = 0
	for _, s := range l.segments {
		if s.damaged {
			l.damagedEnd = s.End
		}
	}
	return l.failed("repairing", err)
}

func (l *Log) mendSegment(s *segment, copies Copies) (err error) {
	l.filesMu.Lock()
	_, err = l.storedHistory(s.Base)
	l.filesMu.Unlock()
	if err != nil {
		return err
	}
	l.mu.Lock()
	v := &view{summary: s.summary, handle: s.file, epochs: l.history.epochs}
	v.file, err = s.file.acquireWith(os.O_CREATE)
	l.mu.Unlock()
	if err != nil {
		return err
	}
	defer v.release()
	if err := v.mend(copies); err != nil {
		return err
	}
	s.syncMu.Lock()
	err = v.file.SyncData()
	s.syncFailed = s.syncFailed || err != nil
	s.syncMu.Unlock()
	if err := errors.Join(err, l.syncEntries()); err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	s.damaged = false
	return nil
}

// mend reads back what it writes, and so ends only when the whole segment is sound.
func (v *view) mend(copies Copies) error {
	for at, written := (boundary{v.Base, 0}), int64(-1); ; written = at.position {
		err := v.scan(at, boundary{v.End, v.SizeBytes}, func(b batch.Batch) error {
			at = at.after(b)
			return nil
		})
		if !errors.Is(err, ErrDamaged) || at.position == written {
			return err
		}
		var good []byte
		for offered := range copies(at.offset) {
			if good = v.fitting(at, offered); len(good) > 0 {
				break
			}
		}
		if len(good) == 0 {
			return fmt.Errorf("found no good copy of the batch at offset %d: %w", at.offset, err)
		}
		if _, err := v.file.WriteAt(good, at.position); err != nil {
			return err
		}
	}
}

// fitting returns the leading batches of a run that are this segment's own from a boundary on.
func (v *view) fitting(from boundary, run []byte) []byte {
	at := from
	for b := range batch.All(run) {
		next := at.after(b)
		if b.BaseOffset() != at.offset || b.LeaderEpoch() != v.epochs.At(at.offset) || next.position > v.SizeBytes || b.CheckCRC() != nil {
			break
		}
		at = next
	}
	return run[:at.position-from.position]
}
