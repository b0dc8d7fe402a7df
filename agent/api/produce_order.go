package api

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

const (
	// refusalMemory outlasts the requests that were already on their way when one was refused.
	refusalMemory    = time.Minute
	maxRefusedFirsts = 10_000
	maxTopicNameLen  = 249
)

// author is an idempotent producer on one partition.
type author struct {
	partition  fetchKey
	producerID int64
	epoch      int16
}

func authorOf(t *kmsg.ProduceRequestTopic, p *kmsg.ProduceRequestTopicPartition) (a author, first bool) {
	b := batch.Batch(p.Records)
	if len(b) < batch.HeaderBytes || b.ProducerID() < 0 || len(t.Topic) > maxTopicNameLen {
		return a, false
	}
	return author{fetchKey{topicRef{t.Topic, t.TopicID}, p.Partition}, b.ProducerID(), b.ProducerEpoch()}, b.BaseSequence() == 0
}

// refusedFirsts are the producers of a connection that will send their first batch again. A log takes any sequence
// from a producer that it does not know, so the batches pipelined behind would otherwise get in ahead of it.
type refusedFirsts map[author]time.Time

func (r *refusedFirsts) note(writes []producedBatch, now time.Time) {
	for i := range writes {
		switch w := &writes[i]; {
		case !w.first:
		case w.err == nil || !kerr.TypedErrorForCode(kafkaerr.Code(w.err)).Retriable:
			delete(*r, w.author)
		default:
			if *r == nil || len(*r) >= maxRefusedFirsts {
				*r = refusedFirsts{}
			}
			(*r)[w.author] = now
		}
	}
}

func (r refusedFirsts) awaits(a author, now time.Time) bool {
	refused, ok := r[a]
	return ok && now.Sub(refused) < refusalMemory
}
