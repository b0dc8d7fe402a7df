// Package controller makes the cluster's decisions. It does no I/O and reads no clock.
package controller

import (
	"cmp"
	"fmt"
	"reflect"
	"time"

	"github.com/google/uuid"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

// Event is something to decide on: a value, not a pointer, of one of this package's event types.
type Event interface {
	decide(d *decision)
}

// Decide returns the records that follow from an event. They must be committed atomically, and only on top of img.
func Decide(img *metadata.Image, event Event, now time.Time) ([]metadata.Record, Result) {
	d := &decision{img: img, nowMs: now.UnixMilli(), edits: map[partitionID]*metadata.Partition{}}
	event.decide(d)
	for _, id := range d.edited {
		d.records = append(d.records, d.edits[id].Record(id.topic, id.index))
	}
	if outgrows(img, event, d.records) {
		for i, err := range d.result.Errors {
			d.result.Errors[i] = cmp.Or(err, errFull)
		}
		return nil, d.result
	}
	return d.records, d.result
}

// NewTopicID makes a random topic id. Like Kafka's, its base64 form never starts with a dash, which tools would take for a flag.
func NewTopicID() [16]byte {
	id := uuid.New()
	id[0] &= 0x7f
	return id
}

type partitionID struct {
	topic [16]byte
	index int32
}

// decision gathers records. Its Image shows all of them but the edits of partitions, which it keeps beside it.
type decision struct {
	img     *metadata.Image
	nowMs   int64
	records []metadata.Record
	edits   map[partitionID]*metadata.Partition
	edited  []partitionID
	loads   *loads
	result  Result
}

func (d *decision) write(records ...metadata.Record) {
	next, err := d.img.Apply(records, d.img.Revision)
	if err != nil {
		panic(fmt.Sprintf("controller: decided on records that cannot be applied: %v", err))
	}
	d.img = next
	d.records = append(d.records, records...)
}

func (d *decision) editCluster(change func(*metadata.Cluster)) {
	cluster := d.img.Cluster
	change(&cluster)
	if !reflect.DeepEqual(cluster, d.img.Cluster) {
		d.write(cluster.Record())
	}
}

func (d *decision) editAgent(agent *metadata.Agent, change func(*metadata.Agent)) {
	next := *agent
	change(&next)
	d.write(next.Record())
}

// answer appends the outcome of the event's next item.
func (d *decision) answer(err error) {
	d.result.Errors = append(d.result.Errors, kafkaerr.From(err))
}

// partition returns nil if there is none.
func (d *decision) partition(t *metadata.Topic, index int32) *metadata.Partition {
	if t == nil {
		return nil
	}
	if p := d.edits[partitionID{t.ID, index}]; p != nil {
		return p
	}
	return t.Partition(index)
}

// edit changes a copy of a partition, restores its invariants, and keeps it if it differs.
func (d *decision) edit(t *metadata.Topic, index int32, change func(*draft)) {
	old := d.partition(t, index)
	p := draft{Partition: *old, topic: t, img: d.img}
	change(&p)
	p.settle()
	if reflect.DeepEqual(&p.Partition, old) {
		return
	}
	// Storing one replica's report must not void the reports that the others have in flight.
	if len(p.Reports) <= len(old.Reports) {
		p.PartitionEpoch = old.PartitionEpoch + 1
	}
	id := partitionID{t.ID, index}
	if d.edits[id] == nil {
		d.edited = append(d.edited, id)
	}
	d.edits[id] = &p.Partition
}

func (d *decision) eachPartition(visit func(t *metadata.Topic, index int32, p *metadata.Partition)) {
	for t := range d.img.Topics() {
		for index := range int32(len(t.Partitions)) {
			visit(t, index, d.partition(t, index))
		}
	}
}

func (d *decision) editAll(change func(*draft)) {
	d.eachPartition(func(t *metadata.Topic, index int32, _ *metadata.Partition) { d.edit(t, index, change) })
}

// unchanged is the edit that only restores invariants, after an agent or a setting has changed.
func unchanged(*draft) {}
