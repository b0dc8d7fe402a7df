package replica

import (
	"time"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/tier"
)

type requestKind int

const (
	alterISR requestKind = iota
	handOver
	reportLog
	disown
	seal
	uploaded
	requestKinds
)

// request is one partition's share of a controller event.
type request struct {
	kind           requestKind
	partition      *Partition
	leaderEpoch    int32
	partitionEpoch int32
	isr            []controller.Member
	synced         bool
	successor      int32
	log            position
	tail           tier.ParkedTail
}

func (p *Partition) request(r request, now time.Time) {
	if p.asking.begin(now) {
		r.partition, r.leaderEpoch, r.partitionEpoch = p, p.state.LeaderEpoch, p.state.PartitionEpoch
		p.host.ask(p, r)
	}
}

// answered takes the outcome of a request. After an error the request may or may not have taken effect.
func (p *Partition) answered(b *Burst, r request, err error, now time.Time) {
	p.mu.Lock()
	defer p.mu.Unlock()
	current := r.partitionEpoch == p.state.PartitionEpoch
	p.asking.end(err, now)
	if !current {
		p.asking.backoff = backoff{}
	}
	leading := p.lead != nil && p.lead.epoch == r.leaderEpoch
	switch {
	case r.kind == disown && err == nil:
		p.doubt.unreported = false
	case r.kind == seal && err == nil && leading:
		p.lead.sealed = true
	case r.kind == alterISR && err != nil && leading && current:
		p.lead.refused = len(p.lead.joining) > 0
	}
	p.step(b, now)
}

// event joins requests of one kind into the controller's event for them.
func event(self controller.Member, requests []request) controller.Event {
	finalOffset := func(r request) controller.FinalOffset {
		return controller.FinalOffset{
			TopicID: r.partition.id.TopicID, Index: r.partition.id.Index, LeaderEpoch: r.leaderEpoch, End: r.log.end,
			Tail: metadata.ParkedTail(r.tail),
		}
	}
	switch requests[0].kind {
	case alterISR:
		return controller.AlterISR{Agent: self.ID, AgentEpoch: self.Epoch, Changes: each(requests, isrChange)}
	case handOver:
		return controller.HandOver{Agent: self.ID, AgentEpoch: self.Epoch, Partitions: each(requests, handOverItem)}
	case reportLog:
		return controller.ReportLog{Agent: self.ID, AgentEpoch: self.Epoch, Logs: each(requests, logReport)}
	case disown:
		return controller.Disown{Agent: self.ID, AgentEpoch: self.Epoch, Logs: each(requests, logReport)}
	case seal:
		return controller.Seal{Agent: self.ID, AgentEpoch: self.Epoch, Partitions: each(requests, finalOffset)}
	default:
		return controller.Uploaded{Agent: self.ID, AgentEpoch: self.Epoch, Partitions: each(requests, finalOffset)}
	}
}

func isrChange(r request) controller.ISRChange {
	return controller.ISRChange{
		TopicID: r.partition.id.TopicID, Index: r.partition.id.Index,
		LeaderEpoch: r.leaderEpoch, PartitionEpoch: r.partitionEpoch, ISR: r.isr, Synced: r.synced,
	}
}

func handOverItem(r request) controller.HandOverItem {
	return controller.HandOverItem{
		TopicID: r.partition.id.TopicID, Index: r.partition.id.Index,
		LeaderEpoch: r.leaderEpoch, PartitionEpoch: r.partitionEpoch, Successor: r.successor,
	}
}

func logReport(r request) controller.LogReport {
	return controller.LogReport{
		TopicID: r.partition.id.TopicID, Index: r.partition.id.Index,
		PartitionEpoch: r.partitionEpoch, LastEpoch: r.log.epoch, End: r.log.end,
	}
}

func each[T any](requests []request, item func(request) T) []T {
	items := make([]T, len(requests))
	for i, r := range requests {
		items[i] = item(r)
	}
	return items
}
