package group

import (
	"maps"
	"slices"

	"firn/agent/coordinator"
)

// reconcile moves a member one step towards its target. owned is what the member says it holds, or nil if it did not say.
func (c *consumerGroup) reconcile(op *coordinator.Op, cluster Cluster, m *consumerMember, owned assignment, resubscribed bool) {
	stillHolds := func(partitions assignment) bool {
		return len(partitions) > 0 && (owned == nil || owned.overlaps(partitions))
	}
	settled := m.state == memberStable && m.epoch == c.targetEpoch
	if (settled || stillHolds(m.revoking)) && !resubscribed {
		return
	}
	target := c.targetOf(cluster, m)
	next := progress{epoch: m.epoch, previousEpoch: m.previousEpoch, assigned: assignment{}, revoking: assignment{}}
	if stillHolds(m.revoking) {
		maps.Copy(next.revoking, m.revoking)
	}
	for p, epoch := range m.assigned {
		if target.has(p) {
			next.assigned[p] = epoch
		} else {
			next.revoking[p] = epoch
		}
	}
	if stillHolds(next.revoking) {
		next.state = memberRevoking
	} else {
		next.epoch, next.revoking = c.targetEpoch, assignment{}
		for p := range target {
			if owner := c.owners[p]; owner != nil && owner != m {
				next.state = memberWaiting
			} else if !next.assigned.has(p) {
				next.assigned[p] = c.targetEpoch
			}
		}
	}
	if next.epoch != m.epoch {
		next.previousEpoch = m.epoch
	}
	if next.epoch != m.epoch || next.state != m.state || !maps.Equal(next.assigned, m.assigned) || !maps.Equal(next.revoking, m.revoking) {
		if !stillHolds(m.revoking) {
			op.Cancel(timerKey{revokeTimer, m})
		}
		c.setProgress(op, m, next)
		c.note(c.assignmentRecord(m))
	}
}

// targetOf is a member's target, less any topics that it has left since the targets were made.
func (c *consumerGroup) targetOf(cluster Cluster, m *consumerMember) assignment {
	if c.targetEpoch == c.epoch {
		return c.targets[m.id]
	}
	target, names := maps.Clone(c.targets[m.id]), c.topicsOf(m)
	maps.DeleteFunc(target, func(p partitionID, _ int32) bool {
		topic, _ := cluster.TopicByID(p.topic)
		_, subscribed := slices.BinarySearch(names, topic.Name)
		return !subscribed
	})
	return target
}

// setProgress is the one place where partitions change hands.
func (c *consumerGroup) setProgress(op *coordinator.Op, m *consumerMember, next progress) {
	for _, held := range []assignment{m.assigned, m.revoking} {
		for p := range held {
			if c.owners[p] == m {
				delete(c.owners, p)
			}
		}
	}
	m.progress = next
	for _, held := range []assignment{m.assigned, m.revoking} {
		for p := range held {
			c.owners[p] = m
		}
	}
	if len(m.revoking) == 0 {
		op.Cancel(timerKey{revokeTimer, m})
	} else if !m.isClassic() {
		c.setDeadline(op, revokeTimer, m, "it did not give up partitions within its rebalance timeout")
	}
}

// canTakeMore reports whether a waiting member's partitions are all free.
func (c *consumerGroup) canTakeMore(m *consumerMember) bool {
	if m.state != memberWaiting {
		return false
	}
	for p := range c.targets[m.id] {
		if owner := c.owners[p]; owner != nil && owner != m {
			return false
		}
	}
	return true
}
