package controller

import (
	"cmp"
	"errors"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

func (e ElectLeaders) decide(d *decision) {
	partitions := e.Partitions
	if e.All {
		partitions = nil
		d.eachPartition(func(t *metadata.Topic, index int32, _ *metadata.Partition) {
			partitions = append(partitions, TopicPartition{t.Name, index})
		})
	}
	elect := electPreferred
	if e.Unclean {
		elect = d.electAcceptingLoss
	}
	for _, tp := range partitions {
		err := d.editByName(tp.Topic, tp.Index, elect)
		if e.All && errors.Is(err, kerr.ElectionNotNeeded) {
			continue
		}
		d.result.Partitions = append(d.result.Partitions, tp)
		d.answer(err)
	}
}

// editByName edits a partition that a client named. A change that fails must have changed nothing.
func (d *decision) editByName(topic string, index int32, change func(*draft) error) (err error) {
	t := d.img.Topic(topic)
	if t == nil {
		return kafkaerr.New(kerr.UnknownTopicOrPartition, "Topic %q does not exist.", topic)
	}
	if t.Partition(index) == nil {
		return kafkaerr.New(kerr.UnknownTopicOrPartition, "Topic %q has no partition %d.", topic, index)
	}
	d.edit(t, index, func(p *draft) { err = change(p) })
	return err
}

func electPreferred(p *draft) error {
	if len(p.Replicas) > 0 && p.Leader == p.Replicas[0] {
		return kerr.ElectionNotNeeded
	}
	if p.Leader == metadata.NoLeader || !p.inISR(p.Replicas[0]) || !p.staying(p.Replicas[0]) {
		return kafkaerr.New(kerr.PreferredLeaderNotAvailable, "The preferred leader is absent, draining or not in the ISR.")
	}
	p.Successor = p.Replicas[0]
	return nil
}

// electAcceptingLoss elects the longest live log. With no live replica, a spare agent starts from what the bucket has.
func (d *decision) electAcceptingLoss(p *draft) error {
	if p.Leader != metadata.NoLeader {
		return kerr.ElectionNotNeeded
	}
	id := cmp.Or(p.longestLog(), p.bestOf(p.Replicas))
	if id != 0 {
		p.electUnclean(id)
		return nil
	}
	if id = d.placer().spare(p.topic, nil, nil, 0); id == 0 || len(p.Replicas) == 0 {
		return kafkaerr.New(kerr.EligibleLeadersNotAvailable, "No agent can take the partition; start one.")
	}
	d.placer().move(p, p.Replicas[0], id)
	p.electUnclean(id)
	return nil
}

func (e Reassign) decide(d *decision) {
	for _, r := range e.Partitions {
		d.answer(d.editByName(r.Topic, r.Index, func(p *draft) error {
			if r.Replicas == nil {
				return cancelReassignment(p)
			}
			if err := checkAssignment(d.img, r.Replicas); err != nil {
				return err
			}
			if copies := len(p.target()); e.KeepReplicationFactor && len(r.Replicas) != copies {
				return kafkaerr.New(kerr.InvalidReplicationFactor, "The replication factor would change from %d to %d.", copies, len(r.Replicas))
			}
			p.MovingByHand = true
			p.moveTo(r.Replicas)
			return nil
		}))
	}
}

func cancelReassignment(p *draft) error {
	if !p.Moving() {
		return kerr.NoReassignmentInProgress
	}
	if !slices.ContainsFunc(p.ISR, func(id int32) bool { return !has(p.Adding, id) }) {
		return kafkaerr.New(kerr.InvalidReplicaAssignment, "The move cannot be cancelled, because only its new replicas are in sync.")
	}
	p.cancelMove()
	return nil
}

func checkAssignment(img *metadata.Image, replicas []int32) error {
	if len(replicas) == 0 {
		return kafkaerr.New(kerr.InvalidReplicaAssignment, "The assignment has an empty replica list.")
	}
	for position, id := range replicas {
		if img.Agent(id) == nil {
			return kafkaerr.New(kerr.InvalidReplicaAssignment, "The assignment names broker %d, but no such broker is registered.", id)
		}
		if has(replicas[:position], id) {
			return kafkaerr.New(kerr.InvalidReplicaAssignment, "The assignment names broker %d more than once.", id)
		}
	}
	return nil
}
