package cold

import (
	"context"
	"fmt"
	"slices"

	"firn/tier/bucket"
)

// edit is a manifest on its way to the next version.
type edit struct {
	Manifest
	partition *Partition
	dropped   []string
}

// unfold replaces the page at i by its entries.
func (e *edit) unfold(ctx context.Context, i int) error {
	entries, err := e.partition.page(blocking(ctx), e.Entries[i])
	if err != nil {
		return err
	}
	e.replace(i, i+1, entries)
	return nil
}

func (e *edit) replace(from, to int, entries []Entry) {
	for _, old := range e.Entries[from:to] {
		if !slices.ContainsFunc(entries, func(kept Entry) bool { return kept.Name == old.Name }) {
			e.dropped = append(e.dropped, old.Name)
		}
	}
	e.Entries = slices.Replace(e.Entries, from, to, entries...)
}

// dropBelow lets go of every object that ends at or below start.
func (e *edit) dropBelow(ctx context.Context, start int64) error {
	e.Start = max(e.Start, start)
	for len(e.Entries) > 0 && (e.Entries[0].IsPage() || e.Entries[0].End <= start) {
		if !e.Entries[0].IsPage() {
			e.dropped, e.Entries = append(e.dropped, e.Entries[0].Name), e.Entries[1:]
		} else if err := e.unfold(ctx, 0); err != nil {
			return err
		}
	}
	return nil
}

// swap replaces a run of objects, which must still be there.
func (e *edit) swap(ctx context.Context, s Swap) error {
	base, end := s.Old[0].Base, s.Old[len(s.Old)-1].End
	if sum := summarize(s.New); sum.Base != base || sum.End != end || checkEntries(s.New, end) != nil {
		return fmt.Errorf("the replacement for offsets %d to %d of %s does not cover them", base, end, e.partition.id)
	}
	first := firstPast(e.Entries, base)
	for i := first; i < len(e.Entries) && e.Entries[i].Base < end; {
		if !e.Entries[i].IsPage() {
			i++
		} else if err := e.unfold(ctx, i); err != nil {
			return err
		}
	}
	first = firstPast(e.Entries, base)
	last := min(first+len(s.Old), len(e.Entries))
	if !slices.EqualFunc(e.Entries[first:last], s.Old, func(a, b Entry) bool { return a.Name == b.Name }) {
		return ErrMoved
	}
	e.replace(first, last, s.New)
	return nil
}

// finish keeps the manifest short by moving entries to pages, and records what is to be deleted.
func (e *edit) finish(ctx context.Context) (*Manifest, error) {
	store := e.partition.store
	width := store.options.Limits.PageEntries
	for len(e.Entries) > 4*width {
		at := lightestWindow(e.Entries, width)
		entries := e.Entries[at : at+width]
		page := summarize(entries)
		page.Name = newName(page.Base, e.Epoch, pageSuffix)
		data, err := wrap(entries)
		if err == nil {
			err = store.bucket.Put(ctx, e.partition.key(page.Name), bucket.Bytes(data))
		}
		if err != nil {
			return nil, err
		}
		e.Entries = slices.Replace(e.Entries, at, at+width, page)
	}
	if len(e.dropped) > 0 {
		e.Garbage = append(e.Garbage, Garbage{e.dropped, store.nowMs() + deleteGrace.Milliseconds()})
	}
	m := e.Manifest
	return &m, nil
}

// lightestWindow picks the run that stands for the fewest objects, which keeps the tree of pages shallow.
// It spares both ends, where retention and merging work.
func lightestWindow(entries []Entry, width int) int {
	objects := summarize(entries[width : 2*width]).Objects
	best, fewest := width, objects
	for at := width + 1; at+width <= len(entries)-width/2; at++ {
		if objects += entries[at+width-1].Objects - entries[at-1].Objects; objects < fewest {
			best, fewest = at, objects
		}
	}
	return best
}
