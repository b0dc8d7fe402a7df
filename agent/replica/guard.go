package replica

import (
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier/producer"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

// guardLifetime outlasts any question to a coordinator. Guards that were never used are dropped after it.
const guardLifetime = 2 * time.Minute

// Guard proves that no marker of a producer was written between asking its coordinator and appending (KIP-890).
// Without it a late batch could open a transaction that nobody will end.
type Guard struct {
	leaderEpoch int32
	token       uint64
}

type guards struct {
	byProducer map[int64]heldGuard
	issued     uint64
	sweepAt    int
}

type heldGuard struct {
	token uint64
	epoch int16
	// sequence is the lowest that has asked in that epoch. It must be written first, however the answers come.
	sequence int32
	taken    time.Time
}

func (g *guards) take(producerID int64, epoch int16, sequence int32, now time.Time) uint64 {
	if g.byProducer == nil {
		g.byProducer = map[int64]heldGuard{}
	}
	if len(g.byProducer) > g.sweepAt {
		maps.DeleteFunc(g.byProducer, func(_ int64, h heldGuard) bool { return now.Sub(h.taken) > guardLifetime })
		g.sweepAt = 2 * len(g.byProducer)
	}
	held, ok := g.byProducer[producerID]
	if !ok {
		g.issued++
		held.token = g.issued
	}
	if !ok || epoch > held.epoch || epoch == held.epoch && sequence < held.sequence {
		held.epoch, held.sequence = epoch, sequence
	}
	held.taken = now
	g.byProducer[producerID] = held
	return held.token
}

// release voids a producer's guard now that b is written. Under version 2 a marker has the epoch of the next
// transaction, whose guard may have been taken already, and stays.
func (g *guards) release(b batch.Batch, origin producer.Origin) {
	if origin != producer.FromCoordinatorV2 || g.byProducer[b.ProducerID()].epoch < b.ProducerEpoch() {
		delete(g.byProducer, b.ProducerID())
	}
}

// Guard returns a guard for a producer's next batch, and whether its coordinator must be asked first.
func (p *Partition) Guard(producerID int64, epoch int16, sequence int32, now time.Time) (g Guard, verify bool, err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lead == nil {
		return g, false, notLeader(p.id)
	}
	g.leaderEpoch = p.lead.epoch
	if p.log.OpenTransaction(producerID, epoch) {
		// Good only while the transaction stays open: no guard has this token.
		g.token = ^uint64(0)
		return g, false, nil
	}
	g.token = p.lead.guards.take(producerID, epoch, sequence, now)
	return g, true, nil
}

func (p *Partition) checkGuard(g Guard, b batch.Batch) error {
	producerID := b.ProducerID()
	switch held := p.lead.guards.byProducer[producerID]; {
	case g.token == 0:
		return ErrUnverified
	case g.leaderEpoch != p.lead.epoch:
		return notLeader(p.id)
	case held.token != g.token:
		return kafkaerr.New(kerr.InvalidTxnState,
			"the transaction of producer %d ended before this write reached %s", producerID, name(p.id))
	case held.epoch == b.ProducerEpoch() && held.sequence < b.BaseSequence():
		return kafkaerr.New(kerr.OutOfOrderSequenceNumber,
			"producer %d must first send sequence %d to %s again", producerID, held.sequence, name(p.id))
	default:
		return nil
	}
}
