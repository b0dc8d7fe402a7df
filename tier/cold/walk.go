package cold

import (
	"context"
	"errors"
	"fmt"
	"sort"

	"firn/tier/bucket"
	"firn/tier/producer"
)

const (
	indexPart      = -1
	pageEntryBytes = 256
)

// firstPast is the position of the first entry that ends after offset.
func firstPast(entries []Entry, offset int64) int {
	return sort.Search(len(entries), func(i int) bool { return entries[i].End > offset })
}

func (p *Partition) page(w waiter, e Entry) ([]Entry, error) {
	sizeBytes := int64(p.store.options.Limits.PageEntries) * pageEntryBytes
	value, err := p.store.cache.get(w, cacheKey{e.Name, indexPart}, sizeBytes, func(ctx context.Context) (any, error) {
		data, _, err := p.store.bucket.Get(ctx, p.key(e.Name))
		if err != nil {
			return nil, err
		}
		entries, err := decodePage(data, e)
		return entries, p.store.alert(p.key(e.Name), err)
	})
	entries, _ := value.([]Entry)
	return entries, err
}

func (p *Partition) index(w waiter, e Entry) (*index, error) {
	value, err := p.store.cache.get(w, cacheKey{e.Name, indexPart}, e.IndexBytes, func(ctx context.Context) (any, error) {
		return p.readIndex(ctx, e)
	})
	x, _ := value.(*index)
	return x, err
}

func (p *Partition) readIndex(ctx context.Context, e Entry) (x *index, err error) {
	tail, key := make([]byte, e.IndexBytes), p.key(e.Name)
	if err = p.store.bucket.ReadAt(ctx, key, tail, e.SizeBytes-e.IndexBytes); err == nil {
		x, err = decodeIndex(tail, e)
	}
	return x, p.store.alert(key, err)
}

// walk offers visit each entry that ends after from, in order, and enters a page if visit returns true.
func (p *Partition) walk(w waiter, entries []Entry, from int64, visit func(Entry) (bool, error)) error {
	for _, e := range entries[firstPast(entries, from):] {
		enter, err := visit(e)
		if err == nil && enter && e.IsPage() {
			var inner []Entry
			if inner, err = p.page(w, e); err == nil {
				err = p.walk(w, inner, from, visit)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachObject passes fn the objects that hold offsets between from and limit, until it returns errStop.
func (p *Partition) eachObject(w waiter, m *Manifest, from, limit int64, fn func(Entry) error) error {
	return unlessStopped(p.walk(w, m.Entries, from, func(e Entry) (bool, error) {
		switch {
		case e.Base >= limit:
			return false, errStop
		case e.IsPage():
			return true, nil
		}
		return false, fn(e)
	}))
}

func unlessStopped(err error) error {
	if errors.Is(err, errStop) {
		return nil
	}
	return err
}

// Objects passes fn the objects of m that hold offsets below limit, until it returns false.
func (p *Partition) Objects(ctx context.Context, m *Manifest, limit int64, fn func(Entry) bool) error {
	return p.eachObject(blocking(ctx), m, -1, limit, func(e Entry) error {
		if !fn(e) {
			return errStop
		}
		return nil
	})
}

// Aborted lists, in the order of their markers, the aborted transactions in m that overlap from to limit.
func (p *Partition) Aborted(ctx context.Context, m *Manifest, from, limit int64) ([]producer.Aborted, error) {
	return p.aborted(blocking(ctx), m, from, limit)
}

func (p *Partition) aborted(w waiter, m *Manifest, from, limit int64) (found []producer.Aborted, err error) {
	complete := false
	err = p.walk(w, m.Entries, from, func(e Entry) (bool, error) {
		if complete {
			return false, errStop
		}
		if e.Aborts > 0 && e.IsPage() {
			return true, nil
		}
		complete = e.OpenOffset >= limit
		if e.Aborts == 0 {
			return false, nil
		}
		x, err := p.index(w, e)
		if err != nil {
			return false, err
		}
		for _, a := range x.aborted[sort.Search(len(x.aborted), func(i int) bool { return x.aborted[i].LastOffset >= from }):] {
			if a.FirstOffset < limit {
				found = append(found, a)
			}
		}
		return false, nil
	})
	return found, unlessStopped(err)
}

// reload reads the manifest again on behalf of readers, who share the request.
func (p *Partition) reload(w waiter, known *Manifest) error {
	c := p.store.cache
	key := cacheKey{name: fmt.Sprintf("%p", p)}
	if known != nil {
		key.part = known.Counter + 1
	}
	c.mu.Lock()
	it := c.find(key)
	if it == nil {
		it = c.reserve(key, 0)
		// The value keeps p alive, and so its address its own.
		c.start([]*item{it}, func(ctx context.Context, deliver func(any, error)) { deliver(p, p.Load(ctx)) })
	}
	c.mu.Unlock()
	_, err := c.await(w, it)
	c.mu.Lock()
	defer c.mu.Unlock()
	if it.element != nil {
		c.evict(it)
	}
	return err
}

// withManifest runs fn on a manifest that reaches needEnd. An object that has gone sends it to a
// newer manifest; if there is none, the object is lost.
func (p *Partition) withManifest(w waiter, needEnd int64, fn func(*Manifest) error) error {
	m := p.Manifest()
	if m == nil || m.End < needEnd {
		if err := p.reload(w, m); err != nil {
			return err
		}
		if m = p.Manifest(); m.End < needEnd {
			return p.store.alert(p.key(manifestName), corruptf("it ends at offset %d, and offset %d should be in it", m.End, needEnd-1))
		}
	}
	for {
		err := fn(m)
		if !errors.Is(err, bucket.ErrNotFound) {
			return err
		}
		// A reader that cannot wait is told now: on its return the missing object would be asked for afresh.
		if reloadErr := p.reload(w, m); reloadErr != nil && !errors.Is(reloadErr, ErrPending) {
			return reloadErr
		} else if p.Manifest().Counter == m.Counter && reloadErr != nil {
			return err
		}
		if p.Manifest().Counter == m.Counter {
			return p.store.alert(p.id.String(), fmt.Errorf("%w: %w", ErrCorrupt, err))
		}
		m = p.Manifest()
	}
}
