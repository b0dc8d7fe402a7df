package compact

import (
	"hash/maphash"
	"math/bits"
)

const slotBytes = 24

// keyMap gives the latest offset of each key. It stores 128 bits of a hash under random seeds in place of the key.
type keyMap struct {
	seeds [2]maphash.Seed
	slots []slot
	used  int
}

type slot struct {
	hash [2]uint64
	// mark is 0 in a free slot. Otherwise it is twice the offset after the key's latest record,
	// plus 1 if any record of the key was a tombstone.
	mark uint64
}

func (s *slot) latest() int64 { return int64(s.mark>>1) - 1 }
func (s *slot) deleted() bool { return s.mark&1 == 1 }

func newKeyMap() *keyMap {
	return &keyMap{seeds: [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}, slots: make([]slot, 1)}
}

// reserve makes room for more keys, or reports that maxBytes does not allow it. An empty map always
// obliges, so that a pass takes at least one batch. Growing eightfold keeps the copies small beside the last.
func (m *keyMap) reserve(keys, maxBytes int) bool {
	needed := (m.used+keys)*5/4 + 1
	if needed <= len(m.slots) {
		return true
	}
	size := maxBytes / slotBytes
	if needed > size && m.used > 0 {
		return false
	}
	for size/8 >= needed {
		size /= 8
	}
	old := m.slots
	m.slots = make([]slot, max(size, needed))
	for _, s := range old {
		if s.mark != 0 {
			*m.slotOf(s.hash) = s
		}
	}
	return true
}

func (m *keyMap) hash(key []byte) [2]uint64 {
	return [2]uint64{maphash.Bytes(m.seeds[0], key), maphash.Bytes(m.seeds[1], key)}
}

// slotOf returns the slot of a hash, which is free if the key is not in the map.
func (m *keyMap) slotOf(hash [2]uint64) *slot {
	for i, _ := bits.Mul64(hash[0], uint64(len(m.slots))); ; i++ {
		if i == uint64(len(m.slots)) {
			i = 0
		}
		if s := &m.slots[i]; s.mark == 0 || s.hash == hash {
			return s
		}
	}
}

// put needs room for one key.
func (m *keyMap) put(key []byte, offset int64, tombstone bool) {
	hash := m.hash(key)
	s := m.slotOf(hash)
	if s.mark == 0 {
		s.hash = hash
		m.used++
	}
	s.mark = uint64(offset+1)<<1 | s.mark&1
	if tombstone {
		s.mark |= 1
	}
}
