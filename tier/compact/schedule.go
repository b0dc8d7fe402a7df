package compact

import (
	"math"
	"slices"

	"firn/tier/cold"
)

const maxCleanings = 32

func (p Policy) hasDeadline() bool {
	return p.MaxCompactionLagMs > 0 && p.MaxCompactionLagMs < math.MaxInt64
}

func (p Policy) tooYoung(e cold.Entry, nowMs int64) bool {
	return p.MinCompactionLagMs > 0 && e.DirtyBytes > 0 && nowMs-e.LagStartMs() < p.MinCompactionLagMs
}

// horizon is the offset below which tombstones and markers have been kept long enough.
func horizon(m *cold.Manifest, p Policy, nowMs int64) (offset int64) {
	for _, c := range m.Cleanings {
		if nowMs-c.AtMs >= p.DeleteRetentionMs {
			offset = c.End
		}
	}
	return offset
}

// cleanPartDue reports whether something that earlier passes left in place must now go.
func cleanPartDue(m *cold.Manifest, p Policy, nowMs int64) bool {
	expired := horizon(m, p, nowMs)
	return slices.ContainsFunc(m.Entries, func(e cold.Entry) bool {
		return e.PendingEnd > 0 && e.PendingEnd <= expired || len(e.Stale) > 0 && p.hasDeadline()
	})
}

func compactionDue(m *cold.Manifest, p Policy, nowMs int64) bool {
	if !p.Compact {
		return false
	}
	if cleanPartDue(m, p, nowMs) {
		return true
	}
	var cleanBytes, dirtyBytes int64
	cleanable := true
	for _, e := range m.Entries {
		cleanBytes += e.LogBytes - e.DirtyBytes
		if e.DirtyBytes == 0 {
			continue
		}
		if cleanable = cleanable && !p.tooYoung(e, nowMs) && max(e.Base, m.CompactedEnd) < m.StableEnd(); !cleanable {
			continue
		}
		if dirtyBytes += e.DirtyBytes; p.hasDeadline() && nowMs-e.DirtySinceMs >= p.MaxCompactionLagMs {
			return true
		}
	}
	return dirtyBytes > 0 && float64(dirtyBytes) >= p.MinCleanableRatio*float64(dirtyBytes+cleanBytes)
}

// withCleaning adds a pass to the record. Forgetting an earlier one only keeps its tombstones longer.
func withCleaning(cleanings []cold.Cleaning, latest cold.Cleaning, horizon int64) []cold.Cleaning {
	for len(cleanings) > 1 && cleanings[1].End <= horizon {
		cleanings = cleanings[1:]
	}
	cleanings = slices.Clone(cleanings)
	if n := len(cleanings); n > 0 && cleanings[n-1].End >= latest.End {
		return cleanings
	}
	if cleanings = append(cleanings, latest); len(cleanings) <= maxCleanings {
		return cleanings
	}
	// Dropping i makes all that was cleaned since i-1 wait for i+1. The least such span is dropped.
	best := 1
	for i := 2; i < len(cleanings)-1; i++ {
		if cleanings[i+1].AtMs-cleanings[i-1].AtMs < cleanings[best+1].AtMs-cleanings[best-1].AtMs {
			best = i
		}
	}
	return slices.Delete(cleanings, best, best+1)
}
