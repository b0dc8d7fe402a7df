package api

import "fmt"

const (
	// An answer that lists more than manyEntries is built in its turn, one for each core.
	manyEntries = 2000
	// maxRepeats is how often a request may ask again for something whose description can be large.
	maxRepeats = 100
)

// list notes that the answer grows by so many entries, and waits for its turn once it is large.
func (c *call) list(entries int) {
	if c.listed += entries; c.listed > manyEntries {
		c.awaitTurn()
	}
}

// awaitTurn is called directly where the size is known only once the memory is taken. The turn ends with the request.
func (c *call) awaitTurn() {
	if c.turn == nil {
		c.turn = c.routes[c.req.Key].turns
		c.turn <- struct{}{}
	}
}

func (c *call) endTurn() {
	if c.turn != nil {
		<-c.turn
	}
}

// repeats finds a small request that asks for a huge answer by repeating itself.
type repeats struct {
	seen  map[askedFor]struct{}
	count int
}

type askedFor struct {
	group, name string
	id          [16]byte
	index       int32
}

func (r *repeats) add(item askedFor) {
	if r.seen == nil {
		r.seen = map[askedFor]struct{}{}
	}
	r.seen[item] = struct{}{}
	r.count++
}

func (r *repeats) addPartitions(item askedFor, partitions []int32) {
	for _, item.index = range partitions {
		r.add(item)
	}
}

// refuseRepeats reports whether it has hung up.
func (c *call) refuseRepeats(r repeats) bool {
	refused := r.count-len(r.seen) > maxRepeats
	if refused {
		c.hangUp(fmt.Errorf("a %s request repeats more than %d of its entries; name each once", c.req.Key.Name(), maxRepeats))
	}
	return refused
}
