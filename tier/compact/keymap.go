package compact

import (
	"hash/maphash"
	"math/bits"
	"slices"
)

const slotBytes = 3 * wordBytes

// A version is a record of a key: 128 bits of the key's hash, then the offset and whether this record or
// one that it replaced was a tombstone. The last word is inverted, so that the newest sorts first and none is 0.
type version [3]uint64

func (v version) free() bool             { return v[2] == 0 }
func (v version) offset() int64          { return int64(^v[2] >> 1) }
func (v version) deleted() bool          { return ^v[2]&1 == 1 }
func (v version) sameKey(o version) bool { return v[0] == o[0] && v[1] == o[1] }

// keyMap holds the newest version of each key. It probes forward and never wraps, so it is nearly in order of hash.
type keyMap struct {
	seeds [2]maphash.Seed
	slots []version
	// Probes start in the first homes slots.
	homes, used, maxKeys int
}

// newKeyMap has room for that many keys, or for as many as maxBytes allows.
func newKeyMap(keys int64, maxBytes int) *keyMap {
	const overflowSlots = 1024
	m := &keyMap{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}}
	m.maxKeys = int(max(1, min(keys, int64(maxBytes/slotBytes*3/4))))
	m.homes = m.maxKeys*4/3 + 1
	m.slots = make([]version, m.homes, m.homes+min(m.maxKeys, overflowSlots))
	return m
}

func (m *keyMap) full() bool { return m.used == m.maxKeys }

func (m *keyMap) version(key []byte, offset int64, tombstone bool) version {
	mark := uint64(offset) << 1
	if tombstone {
		mark |= 1
	}
	return version{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key), ^mark}
}

// slotOf returns the slot of a version's key, which is free if the key is not in the map.
func (m *keyMap) slotOf(v version) *version {
	home, _ := bits.Mul64(v[0], uint64(m.homes))
	for i := int(home); i < len(m.slots); i++ {
		if s := &m.slots[i]; s.free() || s.sameKey(v) {
			return s
		}
	}
	m.slots = append(m.slots, version{})
	return &m.slots[len(m.slots)-1]
}

// put returns the version that is superseded, which is free if the key is new. The map must not be full.
func (m *keyMap) put(v version) (older version) {
	s := m.slotOf(v)
	if s.free() {
		*s = v
		m.used++
		return version{}
	}
	deleted := ^(s[2] & v[2]) & 1
	s[2], v[2] = min(s[2], v[2])&^deleted, max(s[2], v[2])&^deleted
	return v
}

// drain yields the versions in order, and leaves the map empty.
func (m *keyMap) drain(yield func(version) bool) {
	for start := 0; start < len(m.slots); {
		end := start
		for end < len(m.slots) && !m.slots[end].free() {
			end++
		}
		// No key has crossed a free slot, so only those between two can be out of order.
		slices.SortFunc(m.slots[start:end], compareRows)
		for _, v := range m.slots[start:end] {
			if !yield(v) {
				return
			}
		}
		start = end + 1
	}
	clear(m.slots)
	m.used = 0
}
