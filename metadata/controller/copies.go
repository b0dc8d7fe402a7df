package controller

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

// SetCopies changes a topic's replication factor. Unlike a reassignment, it leaves the placement to the controller.
type SetCopies struct {
	Topic  string
	Copies int
}

func (e SetCopies) decide(d *decision) { d.answer(e.apply(d)) }

func (e SetCopies) apply(d *decision) error {
	old := d.img.Topic(e.Topic)
	switch most := mostCopies(d.img); {
	case old == nil:
		return unknownTopic(e.Topic)
	case e.Copies < 1 || e.Copies > most:
		return kafkaerr.New(kerr.InvalidReplicationFactor, "This cluster can keep 1 to %d copies, not %d; more copies take more agents.", most, e.Copies)
	case slices.ContainsFunc(old.Partitions, func(p *metadata.Partition) bool { return p.MovingByHand }):
		return kafkaerr.New(kerr.ReassignmentInProgress, "A reassignment of %s is under way; let it finish, or cancel it.", e.Topic)
	}
	changed := *old
	changed.ReplicationFactor = e.Copies
	d.write(changed.Record())
	t := d.img.Topic(e.Topic)
	for index := range int32(len(t.Partitions)) {
		d.edit(t, index, func(p *draft) {
			p.Copies = 0
			d.fitCopies(p)
		})
	}
	return nil
}

// mostCopies counts absent agents, as Kafka does; their share of the copies is placed when they, or others, join.
func mostCopies(img *metadata.Image) int {
	agents := max(len(img.Agents()), img.Cluster.GrownCopies)
	if img.Cluster.DevAgents > 0 {
		return max(agents, metadata.SafeCopies)
	}
	return agents
}
