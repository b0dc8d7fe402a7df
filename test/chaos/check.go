package chaos

import (
	"cmp"
	"fmt"
	"slices"
)

// Kind is a way in which a history can be wrong.
type Kind string

const (
	Lost                Kind = "lost"
	Misplaced           Kind = "acknowledged at another offset"
	Duplicated          Kind = "duplicated"
	Reordered           Kind = "reordered"
	NeverWritten        Kind = "damaged or never written"
	Withdrawn           Kind = "read and later withdrawn"
	Skipped             Kind = "skipped or repeated by a consumer"
	ReplicasDiffer      Kind = "replicas differ"
	AbortedRead         Kind = "aborted read"
	TornTransaction     Kind = "torn transaction"
	LostTransaction     Kind = "lost transaction"
	HangingTransaction  Kind = "hanging transaction"
	OffsetWithoutOutput Kind = "offset without its output"
	OutputWithoutOffset Kind = "output without its offset"
	Reappeared          Kind = "removed, aborted or never written, and yet there"
	KeyLost             Kind = "latest value of a key lost"
	KeyResurrected      Kind = "deleted key is back"
	ExpiredEarly        Kind = "expired early"
	ClientError         Kind = "fatal error in a client"
)

// Findings holds a description of each fault found, by kind.
type Findings map[Kind][]string

func (f Findings) add(kind Kind, format string, args ...any) {
	f[kind] = append(f[kind], fmt.Sprintf(format, args...))
}

// placed is a record in a partition.
type placed struct {
	Partition
	ID
}

type checker struct {
	*History
	Findings
	offsets map[placed]int64 // in the final logs
}

// Check returns everything that is wrong with a history.
func Check(h *History) Findings {
	c := checker{History: h, Findings: Findings{}, offsets: map[placed]int64{}}
	c.finalLogs()
	c.writes()
	c.transactions()
	c.origins()
	c.liveReads()
	c.copies()
	c.replicas()
	c.aging()
	for p, ends := range h.Ends {
		if ends.Stable != ends.Committed {
			c.add(HangingTransaction, "%v is stable up to %d of %d", p, ends.Stable, ends.Committed)
		}
	}
	for _, err := range h.Complaints {
		c.add(ClientError, "%v", err)
	}
	return c.Findings
}

func (c *checker) finalLogs() {
	for p, log := range c.Final {
		latest := map[uint32]uint32{}
		for _, e := range log {
			if first, twice := c.offsets[placed{p, e.ID}]; twice {
				c.add(Duplicated, "%v has %v at %d and at %d", p, e.ID, first, e.Offset)
				continue
			}
			c.offsets[placed{p, e.ID}] = e.Offset
			if e.ID.Sequence < latest[e.ID.Writer] {
				c.add(Reordered, "%v has %v at %d, after number %d", p, e.ID, e.Offset, latest[e.ID.Writer])
			}
			latest[e.ID.Writer] = e.ID.Sequence
		}
	}
}

// present reports whether a write is in the final logs, where it must be at
// the offset that was acknowledged.
func (c *checker) present(w Write) bool {
	offset, ok := c.offsets[placed{w.Partition, w.ID}]
	if ok && w.Offset != unacknowledged && w.Offset != offset {
		c.add(Misplaced, "%v acknowledged %v at %d and has it at %d", w.Partition, w.ID, w.Offset, offset)
	}
	return ok
}

func (c *checker) writes() {
	for _, w := range c.Writes {
		if !c.present(w) && w.Offset != unacknowledged {
			c.add(Lost, "%v acknowledged %v at %d", w.Partition, w.ID, w.Offset)
		}
	}
}

func (c *checker) transactions() {
	for _, txn := range c.Transactions {
		shown := 0
		for _, w := range txn.Writes {
			if c.present(w) {
				shown++
			}
		}
		switch {
		case txn.Outcome == Aborted: // origins looks for these, in live reads too
		case shown > 0 && shown < len(txn.Writes):
			c.add(TornTransaction, "%d of %v show", shown, txn.Writes)
		case shown == 0 && txn.Outcome == Committed:
			c.add(LostTransaction, "none of %v show", txn.Writes)
		}
	}
}

// origins checks that whatever anyone read was written there and not aborted.
func (c *checker) origins() {
	aborted := map[placed]bool{}
	for _, w := range c.Writes {
		aborted[placed{w.Partition, w.ID}] = false
	}
	for _, txn := range c.Transactions {
		for _, w := range txn.Writes {
			aborted[placed{w.Partition, w.ID}] = txn.Outcome == Aborted
		}
	}
	sources := map[Partition]Partition{}
	for _, copied := range c.Copies {
		sources[copied.To] = copied.From
	}
	for _, logs := range append([]Logs{c.Final}, c.Live...) {
		for p, log := range logs {
			source := cmp.Or(sources[p], p)
			for _, e := range log {
				switch wasAborted, written := aborted[placed{source, e.ID}]; {
				case !written:
					c.add(NeverWritten, "%v gave %v at %d", p, e.ID, e.Offset)
				case wasAborted:
					c.add(AbortedRead, "%v gave %v at %d", p, e.ID, e.Offset)
				}
			}
		}
	}
}

// liveReads checks that each consumer saw a prefix of each final log.
func (c *checker) liveReads() {
	for _, logs := range c.Live {
		for p, log := range logs {
			i, final := 0, c.Final[p]
			for i < min(len(log), len(final)) && log[i] == final[i] {
				i++
			}
			switch {
			case i == len(log):
			case slices.Contains(final, log[i]):
				c.add(Skipped, "%v gave %v as its record number %d", p, log[i], i)
			default:
				c.add(Withdrawn, "%v gave %v at %d", p, log[i].ID, log[i].Offset)
			}
		}
	}
}

// copies checks that the output is exactly the input below the committed offset.
func (c *checker) copies() {
	for _, copied := range c.Copies {
		for _, e := range c.Final[copied.From] {
			switch _, output := c.offsets[placed{copied.To, e.ID}]; {
			case !output && e.Offset < copied.CommittedOffset:
				c.add(OffsetWithoutOutput, "%v is committed to %d, and %d was not copied", copied.From, copied.CommittedOffset, e.Offset)
			case output && e.Offset >= copied.CommittedOffset:
				c.add(OutputWithoutOffset, "%v is committed to %d, and %d was copied", copied.From, copied.CommittedOffset, e.Offset)
			}
		}
	}
}

// replicas may start at different offsets, since each evicts by itself. From
// there on they must be gapless and equal, up to the partition's end.
func (c *checker) replicas() {
	for p, replicas := range c.Replicas {
		first := map[int64]StoredBatch{}
		for _, r := range replicas {
			for i, b := range r.Batches {
				if other, ok := first[b.Base]; ok && other != b {
					c.add(ReplicasDiffer, "%v: %s has %+v where another has %+v", p, r.Node, b, other)
				}
				first[b.Base] = b
				next := c.Ends[p].Committed
				if i+1 < len(r.Batches) {
					next = r.Batches[i+1].Base
				}
				if b.End != next {
					c.add(ReplicasDiffer, "%v: %s has a batch that ends at %d, not %d", p, r.Node, b.End, next)
				}
			}
		}
	}
}
