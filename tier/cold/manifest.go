package cold

import (
	"encoding/json"
	"fmt"
	"slices"
	"strings"
)

const (
	manifestName  = "manifest"
	segmentSuffix = ".seg"
	pageSuffix    = ".page"
	scratchSuffix = ".scratch"
)

// Entry describes a segment object, or sums up a page of older entries.
type Entry struct {
	Name string `json:"name"`
	Base int64  `json:"base"`
	End  int64  `json:"end"`
	// OpenOffset is where the oldest transaction open at End begins, or End.
	// Inside one upload, a transaction that goes on to commit may be left out.
	OpenOffset int64 `json:"open"`
	Objects    int64 `json:"objects"`
	SizeBytes  int64 `json:"size"`
	IndexBytes int64 `json:"index,omitempty"`
	// LogBytes is the size of the batches as a consumer receives them.
	LogBytes     int64 `json:"log"`
	MaxTimestamp int64 `json:"maxTimestamp"`
	// NewestMs is MaxTimestamp, or the time of the upload if no record has a timestamp.
	NewestMs int64 `json:"newestMs"`
	Aborts   int64 `json:"aborts,omitempty"`
	// FirstDirtyMs is, for a page, the NewestMs of its first object with dirty bytes.
	FirstDirtyMs int64 `json:"firstDirtyMs,omitempty"`
	// Keyed says that the object has a key list, or that its writer found one not worth having.
	Keyed bool `json:"keyed,omitempty"`
	Cleanliness
}

// Cleanliness is what compaction has yet to do for an entry.
type Cleanliness struct {
	// DirtyBytes have never been compacted. The first of their batches has the time DirtySinceMs.
	DirtyBytes   int64 `json:"dirty,omitempty"`
	DirtySinceMs int64 `json:"dirtySinceMs,omitempty"`
	// PendingEnd is 0 unless a tombstone or marker may wait only for its time. None does below PendingEnd-1.
	PendingEnd int64 `json:"pending,omitempty"`
	// Stale lists superseded records that were too few to rewrite the object for. A page keeps one.
	Stale []int64 `json:"stale,omitempty"`
}

// Add takes in the cleanliness of what follows.
func (c *Cleanliness) Add(next Cleanliness) {
	if next.DirtyBytes > 0 && (c.DirtyBytes == 0 || next.DirtySinceMs < c.DirtySinceMs) {
		c.DirtySinceMs = next.DirtySinceMs
	}
	c.DirtyBytes += next.DirtyBytes
	if c.PendingEnd == 0 {
		c.PendingEnd = next.PendingEnd
	}
	if len(c.Stale) == 0 && len(next.Stale) > 0 {
		c.Stale = next.Stale[:1]
	}
}

// IsPage reports whether the entry stands for other entries.
func (e Entry) IsPage() bool { return strings.HasSuffix(e.Name, pageSuffix) }

// LagStartMs is when the least compaction lag starts to run for a dirty object, or for the first on a page.
func (e Entry) LagStartMs() int64 {
	if e.IsPage() {
		return e.FirstDirtyMs
	}
	return e.NewestMs
}

func summarize(entries []Entry) Entry {
	sum := Entry{MaxTimestamp: -1}
	for i, e := range entries {
		if i == 0 {
			sum.Base = e.Base
		}
		sum.End, sum.OpenOffset = e.End, e.OpenOffset
		sum.Objects += e.Objects
		sum.SizeBytes += e.SizeBytes
		sum.LogBytes += e.LogBytes
		sum.Aborts += e.Aborts
		sum.MaxTimestamp, sum.NewestMs = max(sum.MaxTimestamp, e.MaxTimestamp), max(sum.NewestMs, e.NewestMs)
		if sum.DirtyBytes == 0 && e.DirtyBytes > 0 {
			sum.FirstDirtyMs = e.LagStartMs()
		}
		sum.Add(e.Cleanliness)
	}
	return sum
}

// Cleaning says that all below End had been compacted at AtMs.
type Cleaning struct {
	End  int64 `json:"end"`
	AtMs int64 `json:"atMs"`
}

// Garbage is keys that the manifest has let go of, to delete once readers have finished with them.
type Garbage struct {
	Names   []string `json:"names"`
	AfterMs int64    `json:"afterMs"`
}

// Manifest is one version of a partition's manifest. It is never changed once a Partition shows it.
type Manifest struct {
	Counter int64  `json:"counter"`
	Token   string `json:"token"`
	Era     int64  `json:"era"`
	// Epoch is the writer's leader epoch, and BatchEpoch that of the last batch.
	Epoch        int32 `json:"epoch"`
	BatchEpoch   int32 `json:"batchEpoch"`
	Start        int64 `json:"start"`
	End          int64 `json:"end"`
	CompactedEnd int64 `json:"compactedEnd"`
	// Entries are contiguous up to End. The first and the last are never pages.
	Entries   []Entry    `json:"entries"`
	Cleanings []Cleaning `json:"cleanings,omitempty"`
	Garbage   []Garbage  `json:"garbage,omitempty"`
}

// StableEnd is the offset below which the bucket itself holds the outcome of every transaction.
func (m *Manifest) StableEnd() int64 {
	if len(m.Entries) == 0 {
		return m.End
	}
	return m.Entries[len(m.Entries)-1].OpenOffset
}

type envelope struct {
	Format uint32          `json:"format"`
	CRC32C uint32          `json:"crc32c"`
	Body   json.RawMessage `json:"body"`
}

func wrap(v any) ([]byte, error) {
	body, err := json.Marshal(v)
	return fmt.Appendf(nil, `{"format":%d,"crc32c":%d,"body":%s}`+"\n", formatVersion, checksum(body), body), err
}

func unwrap(data []byte, v any) error {
	var e envelope
	err := json.Unmarshal(data, &e)
	if e.Format > formatVersion {
		return newerFormat("manifest", e.Format)
	}
	if err != nil || e.Format == 0 || checksum(e.Body) != e.CRC32C || json.Unmarshal(e.Body, v) != nil {
		return corruptf("it is not JSON that matches its checksum")
	}
	return nil
}

func checkEntries(entries []Entry, end int64) error {
	for i := len(entries) - 1; i >= 0; i-- {
		e := entries[i]
		if e.End != end || e.Base > e.End || e.IndexBytes < 0 || e.IndexBytes > min(e.SizeBytes, maxBlockBytes) || strings.Contains(e.Name, "/") {
			return corruptf("its entry %q does not fit those around it", e.Name)
		}
		end = e.Base
	}
	return nil
}

func decodeManifest(data []byte) (*Manifest, error) {
	var m Manifest
	if err := unwrap(data, &m); err != nil {
		return nil, err
	}
	if n := len(m.Entries); m.Start > m.End || n == 0 && m.Start != m.End ||
		n > 0 && (m.Entries[0].Base > m.Start || m.Entries[0].IsPage() || m.Entries[n-1].IsPage()) {
		return nil, corruptf("its entries do not cover offsets %d to %d", m.Start, m.End)
	}
	return &m, checkEntries(m.Entries, m.End)
}

func decodePage(data []byte, page Entry) ([]Entry, error) {
	var entries []Entry
	if err := unwrap(data, &entries); err != nil {
		return nil, err
	}
	// Each entry stands for fewer objects than its page, so no page leads back to itself.
	endless := slices.ContainsFunc(entries, func(e Entry) bool { return e.Objects < 1 || e.Objects >= page.Objects })
	if len(entries) < 2 || endless || entries[0].Base != page.Base || summarize(entries).Objects != page.Objects {
		return nil, corruptf("it is not the page that the manifest describes")
	}
	return entries, checkEntries(entries, page.End)
}
