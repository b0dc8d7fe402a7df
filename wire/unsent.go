package wire

import (
	"slices"
	"time"
)

// shedUnsent closes the clients that have been slowest to read, while unsent answers hold more memory than the budget.
// Up to twice the budget it spares those that are reading.
func (s *Server) shedUnsent(conns []*Conn, now time.Time) {
	var totalBytes int64
	holders := slices.DeleteFunc(conns, func(c *Conn) bool {
		w, sent := &c.watch, c.sender.sent.Load()
		if w.unsentBytes = c.sender.heldBytes(); w.unsentBytes == 0 || w.drained.IsZero() || sent-w.sentBytes >= maxStepProgressBytes {
			w.sentBytes, w.drained = sent, now
		}
		totalBytes += w.unsentBytes
		return w.unsentBytes == 0
	})
	if totalBytes <= s.budget.totalBytes {
		return
	}
	slices.SortFunc(holders, func(a, b *Conn) int { return a.watch.drained.Compare(b.watch.drained) })
	for _, c := range holders {
		stalled := now.Sub(c.watch.drained) > stallTime
		if totalBytes <= s.budget.totalBytes || !stalled && totalBytes/2 <= s.budget.totalBytes {
			return
		}
		totalBytes -= c.watch.unsentBytes
		s.reportDrop(c.socket, "unread", "it left an answer unread while all such answers took more than queued.max.request.bytes")
		c.Close()
	}
}
