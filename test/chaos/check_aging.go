package chaos

import (
	"slices"
	"time"
)

// position is an offset in a partition.
type position struct {
	Partition
	offset int64
}

func (a Aged) position() position { return position{a.Partition, a.Offset} }

func byPosition(records []Aged) map[position]Aged {
	indexed := map[position]Aged{}
	for _, r := range records {
		indexed[r.position()] = r
	}
	return indexed
}

// latestOfKeys is the table that the records make, tombstones included.
func latestOfKeys(records []Aged) map[string]Aged {
	latest := map[string]Aged{}
	for _, r := range records {
		if r.Partition.Topic == tableTopic && r.Offset >= latest[r.Key].Offset {
			latest[r.Key] = r
		}
	}
	return latest
}

func (c *checker) aging() {
	written := byPosition(c.AgingWrites)
	for _, r := range c.AgingFinal {
		if written[r.position()] != r {
			c.add(Reappeared, "%+v", r)
		}
	}
	c.table()
	c.retention(written)
}

func (c *checker) table() {
	read := latestOfKeys(c.AgingFinal)
	for key, want := range latestOfKeys(c.AgingWrites) {
		switch got, present := read[key]; {
		case got.Offset > want.Offset || got == want:
		case !want.Tombstone:
			c.add(KeyLost, "%+v", want)
		case present && !got.Tombstone:
			c.add(KeyResurrected, "%+v outlived the tombstone at %d", got, want.Offset)
		}
	}
}

// retention checks that the log start passed only records that were due, and that none is missing after it.
func (c *checker) retention(written map[position]Aged) {
	starts := map[Partition]int64{}
	for _, start := range c.Starts {
		starts[start.Partition] = max(starts[start.Partition], start.Offset)
		newest, known := written[position{start.Partition, start.Offset - 1}]
		at := time.UnixMilli(newest.TimestampMs)
		excused := slices.ContainsFunc(c.ClocksAhead, func(p Period) bool { return p.From.Before(start.SeenAt) && p.To.After(at) })
		if known && start.SeenAt.Sub(at) < retention && !excused {
			c.add(ExpiredEarly, "%v started at %d when the record before was %v old", start.Partition, start.Offset, start.SeenAt.Sub(at))
		}
	}
	read := byPosition(c.AgingFinal)
	for at := range written {
		if _, present := read[at]; at.Topic == expiringTopic && at.offset >= starts[at.Partition] && !present {
			c.add(Lost, "%v starts at %d and lacks %d", at.Partition, starts[at.Partition], at.offset)
		}
	}
}

// overdue counts the records that compaction and retention should have removed, given time.
func overdue(records []Aged, now time.Time) (count int) {
	latest := latestOfKeys(records)
	for _, r := range records {
		old := now.Sub(time.UnixMilli(r.TimestampMs)) > 3*retention
		if old && (r.Partition.Topic == expiringTopic || r.Tombstone || r != latest[r.Key]) {
			count++
		}
	}
	return count
}
