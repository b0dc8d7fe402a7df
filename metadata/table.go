package metadata

import (
	"iter"
	"slices"
)

const tableBuckets = 128

// table is a copy-on-write map. A copy shares every bucket that it does not change, and
// iteration order depends only on the keys, so decisions replay exactly.
type table[V any] [tableBuckets]*bucket[V]

type bucket[V any] []entry[V]

type entry[V any] struct {
	key   string
	value *V
}

// bucketOf is FNV-1a, written out because hash.Hash would allocate on the produce path.
func bucketOf(key string) uint32 {
	hash := uint32(2166136261)
	for i := range len(key) {
		hash = (hash ^ uint32(key[i])) * 16777619
	}
	return hash % tableBuckets
}

func (b *bucket[V]) entries() []entry[V] {
	if b == nil {
		return nil
	}
	return *b
}

func (b *bucket[V]) find(key string) (int, bool) {
	entries := b.entries()
	low, high := 0, len(entries)
	for low < high {
		if middle := (low + high) / 2; entries[middle].key < key {
			low = middle + 1
		} else {
			high = middle
		}
	}
	return low, low < len(entries) && entries[low].key == key
}

func (t *table[V]) get(key string) *V {
	b := t[bucketOf(key)]
	if at, found := b.find(key); found {
		return (*b)[at].value
	}
	return nil
}

// set stores value under key; nil removes the key.
func (t *table[V]) set(key string, value *V) {
	slot := &t[bucketOf(key)]
	old := (*slot).entries()
	at, found := (*slot).find(key)
	rest := old[at:]
	if found {
		rest = rest[1:]
	}
	var middle []entry[V]
	if value != nil {
		middle = []entry[V]{{key, value}}
	}
	next := bucket[V](slices.Concat(old[:at], middle, rest))
	*slot = &next
}

func (t *table[V]) values() iter.Seq[*V] {
	return func(yield func(*V) bool) {
		for _, b := range t {
			for _, e := range b.entries() {
				if !yield(e.value) {
					return
				}
			}
		}
	}
}

// diff returns the values that are new or replaced since an earlier copy, and those that are gone.
func (t *table[V]) diff(since *table[V]) (changed, removed []*V) {
	for i, b := range t {
		if b == since[i] {
			continue
		}
		for _, e := range b.entries() {
			if since.get(e.key) != e.value {
				changed = append(changed, e.value)
			}
		}
		for _, e := range since[i].entries() {
			if t.get(e.key) == nil {
				removed = append(removed, e.value)
			}
		}
	}
	return changed, removed
}
