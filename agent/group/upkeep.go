package group

import "firn/agent/coordinator"

func (s *shard) scheduleExpiry(op *coordinator.Op) {
	op.After(timerKey{purpose: expiryTimer}, s.cluster().Config().OffsetRetentionCheckInterval, func(op *coordinator.Op) {
		s.scheduleExpiry(op)
		for _, g := range s.groups {
			s.pullBack(op, g)
			if err := s.expire(op, g); err != nil {
				s.logger.Warn("cannot remove expired offsets now; will try again", "group", g.id, "error", err)
				return
			}
		}
	})
}

// expire removes the offsets that have outlived their retention or their topic, and then the group if nothing is left of it.
func (s *shard) expire(op *coordinator.Op, g *group) error {
	cluster, nowMs, subscribed := s.cluster(), op.Now.UnixMilli(), g.subscribed()
	retentionMs := cluster.Config().OffsetRetention.Milliseconds()
	rebalancing := g.consumer == nil && g.classic.state != stateEmpty && g.classic.state != stateStable
	if len(g.offsets) > 0 {
		err := op.Append(g.offsetTombstones(func(at topicPartition, o offset) bool {
			switch {
			case !o.current(cluster, at):
				return true
			case rebalancing || subscribed(at.topic) || g.unstable(at):
				return false
			case o.expiresAtMs != 0:
				return nowMs >= o.expiresAtMs
			default:
				return nowMs-max(o.committedMs, g.emptySinceMs()) >= retentionMs
			}
		})...)
		if err != nil {
			return err
		}
	}
	if g.empty() && len(g.offsets) == 0 && len(g.pending) == 0 && len(g.classic.invited) == 0 {
		return s.remove(op, g)
	}
	return nil
}

// emptySinceMs is when the last member left, or 0. Retention runs from then, however old the commits of a quiet topic are.
func (g *group) emptySinceMs() int64 {
	switch {
	case !g.empty():
		return 0
	case g.consumer != nil:
		return g.consumer.targetMs
	default:
		return g.classic.changedMs
	}
}

// dropDeletedTopics removes the offsets of topics that are gone. They are hidden already, and expiry gets any that this misses.
func (c *Coordinator) dropDeletedTopics() {
	err := c.eachShard(c.closing, func(s *shard, op *coordinator.Op) {
		cluster := s.cluster()
		for _, g := range s.groups {
			if op.Append(g.offsetTombstones(func(at topicPartition, o offset) bool { return !o.current(cluster, at) })...) != nil {
				return
			}
		}
	})
	if err != nil {
		c.logger.Debug("left the offsets of deleted topics to the next expiry", "error", err)
	}
}

// pullBack rewrites offsets from before a recovery that lie past the recovered end of their partition.
// Left alone, they would make the group skip the new records that take those offsets. Reads apply the same rule, so this may be late.
func (s *shard) pullBack(op *coordinator.Op, g *group) {
	cluster := s.cluster()
	var records []coordinator.Record
	for at, stored := range g.offsets {
		// A record now would overtake the offset of an open transaction.
		if o, moved := stored.recovered(cluster, at); moved && !g.unstable(at) {
			s.logger.Warn("moving a committed offset back to the recovered end of its partition",
				"group", g.id, "topic", at.topic, "partition", at.partition, "from", stored.offset, "to", o.offset)
			records = append(records, o.record(g.id, at))
		}
	}
	if err := op.Append(records...); err != nil {
		s.logger.Warn("cannot store recovered offsets now; will try again", "group", g.id, "error", err)
	}
}

// recovered is the offset as it stands after the last recovery.
func (o offset) recovered(cluster Cluster, at topicPartition) (_ offset, moved bool) {
	if o.era >= cluster.Era() || !o.current(cluster, at) {
		return o, false
	}
	end := cluster.RecoveredEnd(o.topicID, at.partition)
	if moved = o.offset > end; moved {
		o.offset, o.leaderEpoch, o.era = end, -1, cluster.Era()
	}
	return o, moved
}
