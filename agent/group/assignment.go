package group

import (
	"bytes"
	"cmp"
	"maps"
	"slices"
)

type partitionID struct {
	topic [16]byte
	index int32
}

func (a partitionID) compare(b partitionID) int {
	return cmp.Or(bytes.Compare(a.topic[:], b.topic[:]), cmp.Compare(a.index, b.index))
}

// assignment is a set of partitions. In a member's current one, each maps to the epoch at which the member got it.
type assignment map[partitionID]int32

type topicPartitions struct {
	id         [16]byte
	partitions []int32
}

func (a assignment) has(p partitionID) bool {
	_, ok := a[p]
	return ok
}

func (a assignment) within(other assignment) bool {
	for p := range a {
		if !other.has(p) {
			return false
		}
	}
	return true
}

func (a assignment) overlaps(other assignment) bool {
	for p := range a {
		if other.has(p) {
			return true
		}
	}
	return false
}

func (a assignment) samePartitions(other assignment) bool {
	return len(a) == len(other) && a.within(other)
}

func (a assignment) sorted() []partitionID {
	return slices.SortedFunc(maps.Keys(a), partitionID.compare)
}

func (a assignment) byTopic() []topicPartitions {
	var topics []topicPartitions
	for _, p := range a.sorted() {
		if len(topics) == 0 || topics[len(topics)-1].id != p.topic {
			topics = append(topics, topicPartitions{id: p.topic})
		}
		last := &topics[len(topics)-1]
		last.partitions = append(last.partitions, p.index)
	}
	return topics
}

// addNamed adds partitions of a topic that is known by name, if it exists.
func (a assignment) addNamed(cluster Cluster, name string, partitions []int32, epoch int32) {
	if topic, ok := cluster.Topic(name); ok {
		for _, index := range partitions {
			a[partitionID{topic.ID, index}] = epoch
		}
	}
}
