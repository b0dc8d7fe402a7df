package compact

import (
	"context"

	"firn/tier/cold"
)

// maxExpiredObjects keeps one update of the manifest small. The next round takes more.
const maxExpiredObjects = 1000

// expired says whether the oldest object may go, from a log whose objects hold logBytes.
func (p Policy) expired(e cold.Entry, logBytes, nowMs int64) bool {
	return e.End <= p.Start || p.Delete && (p.RetentionMs >= 0 && nowMs-e.NewestMs > p.RetentionMs ||
		p.RetentionBytes >= 0 && logBytes+p.HotBytes-e.LogBytes >= p.RetentionBytes)
}

func expiryDue(p *cold.Partition, policy Policy) bool {
	view, _ := p.View()
	m := p.Manifest()
	return m.Start < m.End && (policy.Start > m.Start || policy.expired(m.Entries[0], view.LogBytes, p.NowMs()))
}

func (j job) expire(ctx context.Context) error {
	p := j.partition
	if !expiryDue(p, j.policy) {
		return nil
	}
	m := p.Manifest()
	policy, err := j.confirm(ctx)
	if err != nil {
		return err
	}
	// An upload since the policy was taken would count twice, so the size is that of the earlier manifest.
	var freedBytes, objects int64
	totalBytes := logBytes(m.Entries)
	start := min(policy.Start, m.End)
	err = p.Objects(ctx, m, m.End, func(e cold.Entry) bool {
		if !policy.expired(e, totalBytes-freedBytes, p.NowMs()) {
			return false
		}
		start, freedBytes = max(start, e.End), freedBytes+e.LogBytes
		if objects++; objects == maxExpiredObjects {
			start = e.End
		}
		return objects < maxExpiredObjects
	})
	if err != nil || start <= m.Start {
		return err
	}
	if err := p.Expire(ctx, j.epoch, start); err != nil {
		return err
	}
	j.freedBytes.WithLabelValues("retention").Add(float64(freedBytes))
	return nil
}

func logBytes(entries []cold.Entry) (total int64) {
	for _, e := range entries {
		total += e.LogBytes
	}
	return total
}
