package metadata

// What recovery adds to each counter, to pass any value that the lost fleet used after its last snapshot.
const (
	recoveryEpochJump      = 100_000
	recoveryProducerIDJump = 1 << 32
)

// Founded returns the records of a new cluster.
func Founded(clusterID string, era int64) []Record {
	return []Record{(&Cluster{ID: clusterID, Era: era, Life: 1}).Record()}
}

// Resumed returns the records that turn a parked Image into the first of the next life.
// It has no agents, and partitions have no replicas until the first agent registers.
func (i *Image) Resumed() []Record {
	return i.nextLife(i.Cluster, func(p *Partition) { p.LeaderEpoch++ })
}

// Recovered is Resumed for an Image that was never parked, and may lack the last decisions of the lost fleet.
func (i *Image) Recovered(era int64) []Record {
	cluster := i.Cluster
	cluster.Era = era
	cluster.LastAgentEpoch += recoveryEpochJump
	cluster.NextProducerID += recoveryProducerIDJump
	return i.nextLife(cluster, func(p *Partition) {
		p.LeaderEpoch += recoveryEpochJump
		p.LossEpoch = p.LeaderEpoch
		p.CheckBucket = true
	})
}

// RecoveredTo returns the records that say where a recovery left the end of each log.
func (i *Image) RecoveredTo(end func(topicID [16]byte, index int32) int64) []Record {
	var records []Record
	for t := range i.Topics() {
		for index, old := range t.Partitions {
			p := *old
			p.RecoveredEnd = end(t.ID, int32(index))
			p.Floor, p.Tail, p.LogStart = p.RecoveredEnd, ParkedTail{}, min(p.LogStart, p.RecoveredEnd)
			records = append(records, p.Record(t.ID, int32(index)))
		}
	}
	return records
}

func (i *Image) nextLife(cluster Cluster, adjust func(*Partition)) []Record {
	cluster.Life++
	cluster.Controller, cluster.Parking = 0, false
	cluster.NoteDeparted(i.Agents())
	records := []Record{cluster.Record()}
	for _, agent := range i.agents {
		records = append(records, agent.Removal())
	}
	for t := range i.Topics() {
		for index, old := range t.Partitions {
			p := Partition{
				Leader: NoLeader, LeaderEpoch: old.LeaderEpoch, PartitionEpoch: old.PartitionEpoch + 1,
				CheckBucket: old.CheckBucket, LossEpoch: old.LossEpoch,
				LogStart: old.LogStart, Floor: old.Floor, Tail: old.Tail, RecoveredEnd: old.RecoveredEnd, Copies: old.Copies,
			}
			adjust(&p)
			records = append(records, p.Record(t.ID, int32(index)))
		}
	}
	return records
}
