package group

import (
	"container/heap"
	"encoding/binary"
	"slices"
)

// subscribedTopic is a topic with the members that want it, as ascending indexes.
type subscribedTopic struct {
	Topic
	members []int
}

// An assignor gives each partition of the topics to one of its subscribers. previous and the result have an entry for each member.
type assignor func(topics []subscribedTopic, previous []assignment) []assignment

var assignors = map[string]assignor{"uniform": assignUniform, "range": assignRange}

func emptyAssignments(count int) []assignment {
	result := make([]assignment, count)
	for i := range result {
		result[i] = assignment{}
	}
	return result
}

// assignRange cuts each topic into runs, so that topics of one size and readership are split alike.
func assignRange(topics []subscribedTopic, previous []assignment) []assignment {
	result := emptyAssignments(len(previous))
	for _, topic := range topics {
		left, next := int(topic.Partitions), int32(0)
		for place, member := range topic.members {
			readers := len(topic.members) - place
			share := (left + readers - 1) / readers
			for range share {
				result[member][partitionID{topic.ID, next}] = 0
				next++
			}
			left -= share
		}
	}
	return result
}

// pool is the partitions of all topics that have the same subscribers.
type pool struct {
	members []int
	held    map[int][]partitionID
	free    []partitionID
}

// maxLevellingRounds bounds the work on tangled subscriptions. Equal subscriptions need one round.
const maxLevellingRounds = 100

// assignUniform leaves partitions where they were, and moves one only to a subscriber that has at least two fewer.
func assignUniform(topics []subscribedTopic, previous []assignment) []assignment {
	loads := make([]int, len(previous))
	pools := poolsOf(topics, previous, loads)
	for _, p := range pools {
		p.deal(loads)
	}
	for round, moved := 0, len(pools) > 0; moved && round < maxLevellingRounds; round++ {
		moved = false
		for _, p := range pools {
			moved = p.level(loads) || moved
		}
	}
	result := emptyAssignments(len(previous))
	for _, p := range pools {
		for member, partitions := range p.held {
			for _, partition := range partitions {
				result[member][partition] = 0
			}
		}
	}
	return result
}

// poolsOf sorts the partitions into pools, those with the fewest subscribers first, and counts what each member keeps.
func poolsOf(topics []subscribedTopic, previous []assignment, loads []int) []*pool {
	holders := map[partitionID]int{}
	for member, held := range previous {
		for partition := range held {
			holders[partition] = member
		}
	}
	var pools []*pool
	byReaders := map[string]*pool{}
	for _, topic := range topics {
		var readers []byte
		for _, member := range topic.members {
			readers = binary.AppendUvarint(readers, uint64(member))
		}
		p := byReaders[string(readers)]
		if p == nil {
			p = &pool{members: topic.members, held: map[int][]partitionID{}}
			byReaders[string(readers)], pools = p, append(pools, p)
		}
		for index := range topic.Partitions {
			partition := partitionID{topic.ID, index}
			holder, held := holders[partition]
			if _, subscribed := slices.BinarySearch(p.members, holder); held && subscribed {
				p.held[holder] = append(p.held[holder], partition)
				loads[holder]++
			} else {
				p.free = append(p.free, partition)
			}
		}
	}
	slices.SortStableFunc(pools, func(a, b *pool) int { return len(a.members) - len(b.members) })
	return pools
}

// deal gives each free partition to the member that has the fewest.
func (p *pool) deal(loads []int) {
	takers := rank(p.members, loads, 1)
	for _, partition := range p.free {
		p.give(partition, takers, loads)
	}
}

func (p *pool) give(partition partitionID, takers *ranking, loads []int) {
	taker := (*takers)[0].member
	p.held[taker] = append(p.held[taker], partition)
	loads[taker]++
	takers.demoteFirst()
}

// level moves partitions from the most loaded members to the least, and reports whether it moved any.
// A giver never takes within one call, so each ranking can ignore the changes made through the other.
func (p *pool) level(loads []int) (moved bool) {
	takers, givers := rank(p.members, loads, 1), rank(p.members, loads, -1)
	for len(*givers) > 0 && -(*givers)[0].key-(*takers)[0].key >= 2 {
		giver := (*givers)[0].member
		held := p.held[giver]
		if len(held) == 0 {
			heap.Pop(givers)
			continue
		}
		p.held[giver] = held[:len(held)-1]
		loads[giver]--
		givers.demoteFirst()
		p.give(held[len(held)-1], takers, loads)
		moved = true
	}
	return moved
}

// ranking is a heap of members by a key: their load, or its negative.
type ranking []ranked

type ranked struct{ member, key int }

func rank(members, loads []int, sign int) *ranking {
	r := make(ranking, len(members))
	for i, member := range members {
		r[i] = ranked{member, sign * loads[member]}
	}
	heap.Init(&r)
	return &r
}

func (r *ranking) demoteFirst() {
	(*r)[0].key++
	heap.Fix(r, 0)
}

func (r *ranking) Len() int      { return len(*r) }
func (r *ranking) Swap(i, j int) { (*r)[i], (*r)[j] = (*r)[j], (*r)[i] }
func (r *ranking) Push(x any)    { *r = append(*r, x.(ranked)) }

func (r *ranking) Less(i, j int) bool {
	a, b := (*r)[i], (*r)[j]
	return a.key < b.key || (a.key == b.key && a.member < b.member)
}

func (r *ranking) Pop() any {
	last := (*r)[len(*r)-1]
	*r = (*r)[:len(*r)-1]
	return last
}
