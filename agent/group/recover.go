package group

import (
	"maps"
	"slices"
	"time"

	"firn/agent/coordinator"
	"firn/wire/batch"
)

// Dismissals returns the batches that empty every group in one partition of the offsets topic, which scan gives whole.
// Recovery appends them. A member of the lost fleet may hold a position past a recovered end, and by committing or
// keeping it would skip the new records that take those offsets. Once dismissed, it joins again and asks where to start.
func Dismissals(scan func(func(batch.Batch) error) error, now time.Time) ([]batch.Batch, error) {
	s := newShard(nil, nil, nil)
	if err := scan(func(b batch.Batch) error { return coordinator.ReplayBatch(s, b) }); err != nil {
		return nil, err
	}
	var batches []batch.Batch
	for _, g := range inOrder(s.groups) {
		switch {
		case g.empty():
		case g.consumer != nil:
			batches = append(batches, coordinator.BuildBatch(batch.NoProducer, g.consumer.dismissal(now), now))
		default:
			batches = append(batches, coordinator.BuildBatch(batch.NoProducer, g.classic.dismissal(now), now))
		}
	}
	return batches, nil
}

func (c *classicGroup) dismissal(now time.Time) []coordinator.Record {
	emptied := classicGroup{id: c.id, protocolType: c.protocolType, generation: c.generation + 1, changedMs: now.UnixMilli()}
	return []coordinator.Record{emptied.record()}
}

func (c *consumerGroup) dismissal(now time.Time) []coordinator.Record {
	for _, m := range inOrder(c.members) {
		c.note(c.memberTombstones(m.id)...)
	}
	for _, expression := range slices.Sorted(maps.Keys(c.regexes)) {
		c.note(coordinator.Record{Key: groupKey(regexRecord, c.id, expression)})
	}
	c.epoch++
	c.targetEpoch, c.targetMs = c.epoch, now.UnixMilli()
	return append(c.unsaved, c.epochRecord(), c.targetEpochRecord())
}
