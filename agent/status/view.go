package status

import (
	"cmp"
	"fmt"
	"net"
	"slices"
	"strconv"
	"time"

	"firn/metadata"
	"firn/metadata/controller"
)

// maxUnsavedAge is several rounds of tail packs.
const maxUnsavedAge = 30 * time.Second

// view is all that was gathered. Making a Fleet of it takes no I/O.
type view struct {
	self        int32
	bucket      string
	image       *metadata.Image
	unconfirmed bool
	reports     map[int32]*report
	voters      []string
	waits       []controller.Wait
}

func (v *view) fleet(q Query) *Fleet {
	f := &Fleet{AnsweredBy: v.self, Topics: []Topic{}}
	wanted := setOf(q.Topics)
	for t := range v.image.Topics() {
		if len(wanted) > 0 && !wanted[t.Name] {
			continue
		}
		topic := v.topic(t)
		if !q.Partitions {
			topic.Partitions = nil
		}
		f.Topics = append(f.Topics, topic)
	}
	slices.SortFunc(f.Topics, func(a, b Topic) int { return cmp.Compare(a.Name, b.Name) })
	if len(wanted) == 0 {
		f.Cluster = v.cluster(f.Topics)
	}
	return f
}

func (v *view) topic(t *metadata.Topic) Topic {
	topic := Topic{
		Name: t.Name, Internal: t.Internal, Copies: t.Copies, MinISR: t.MinISR, Partitions: make([]Partition, len(t.Partitions)),
		Compact: t.Settings.Compact, Delete: t.Settings.Delete, RetentionMs: t.Settings.RetentionMs, RetentionBytes: t.Settings.RetentionBytes,
	}
	for index, p := range t.Partitions {
		topic.Partitions[index] = Partition{Index: int32(index), Leader: p.Leader, Replicas: p.Replicas, ISR: p.ISR}
	}
	for id, report := range v.reports {
		for _, r := range report.Topics[t.Name] {
			if t.Partition(r.Index) == nil {
				continue
			}
			p := &topic.Partitions[r.Index]
			p.DiskBytes += r.DiskBytes
			if r.Led != nil && id == p.Leader {
				p.Reported, p.Span, p.BucketBytes, p.UnsavedOffsets = true, *r.Led, r.BucketBytes, r.Led.End-r.Led.SavedEnd
			}
		}
	}
	for index, p := range t.Partitions {
		figures, led := topic.Partitions[index], p.Leader != metadata.NoLeader
		topic.add(Totals{
			PartitionCount: 1, Offline: oneIf(!led), Unreported: oneIf(led && !figures.Reported), Moving: oneIf(p.Moving()),
			UnderReplicated: oneIf(led && len(p.ISR) < t.CopiesOf(p)), UnderMinISR: oneIf(led && len(p.ISR) < t.MinISROf(p)),
			Offsets: figures.End - figures.Start, Sizes: figures.Sizes,
		})
	}
	return topic
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (v *view) cluster(topics []Topic) *Cluster {
	c := &Cluster{
		ID: v.image.Cluster.ID, Bucket: v.bucket, Controller: v.image.Cluster.Controller,
		Waits: append([]controller.Wait{}, v.waits...), Agents: v.agents(),
	}
	for _, t := range topics {
		c.add(t.Totals)
	}
	c.Problems = v.problems(c)
	return c
}

func (v *view) stateOf(a *metadata.Agent) string {
	switch {
	case a.Released:
		return Stopped
	case !a.Live():
		return Absent
	case v.reports[a.ID] == nil:
		return Silent
	case a.Draining:
		return Draining
	}
	return Serving
}

// servingBesides counts those of the agents that would still serve without the given one.
func (v *view) servingBesides(agents []int32, leaver int32) (count int) {
	for _, id := range agents {
		count += oneIf(id != leaver && v.reports[id] != nil && v.image.Agent(id).Staying())
	}
	return count
}

func (v *view) votingAgents() (ids []int32) {
	for _, a := range v.image.Agents() {
		if slices.Contains(v.voters, a.StoreID) {
			ids = append(ids, a.ID)
		}
	}
	return ids
}

const unconfirmedProblem = "the controller did not confirm that this view is current"

func (v *view) agents() (agents []Agent) {
	leaders, replicas, needed := map[int32]int{}, map[int32]int{}, map[int32]int{}
	for t := range v.image.Topics() {
		for _, p := range t.Partitions {
			leaders[p.Leader]++
			for _, id := range p.Replicas {
				replicas[id]++
				needed[id] += oneIf(controller.DependsOn(p, id) && v.servingBesides(p.ISR, id) < t.MinISROf(p))
			}
		}
	}
	voting := v.votingAgents()
	for _, a := range v.image.Agents() {
		agent := Agent{ID: a.ID, State: v.stateOf(a), Rack: a.Rack, Voter: slices.Contains(voting, a.ID), Leaders: leaders[a.ID], Replicas: replicas[a.ID]}
		if len(a.Listeners) > 0 {
			agent.Address = net.JoinHostPort(a.Listeners[0].Host, strconv.Itoa(int(a.Listeners[0].Port)))
		}
		if report := v.reports[a.ID]; report != nil {
			agent.Disk = report.Disk
		}
		if needed[a.ID] > 0 {
			agent.StopRisks = append(agent.StopRisks, fmt.Sprintf("%d partition(s) have too few copies in sync without it", needed[a.ID]))
		}
		if agent.Voter && v.servingBesides(voting, a.ID) <= len(v.voters)/2 {
			agent.StopRisks = append(agent.StopRisks, "the voters have no majority without it")
		}
		if v.unconfirmed {
			agent.StopRisks = append(agent.StopRisks, unconfirmedProblem)
		}
		agent.SafeToStop = len(agent.StopRisks) == 0
		agents = append(agents, agent)
	}
	return agents
}

func (v *view) problems(c *Cluster) []string {
	problems := []string{}
	note := func(found bool, format string, args ...any) {
		if found {
			problems = append(problems, fmt.Sprintf(format, args...))
		}
	}
	note(v.unconfirmed, unconfirmedProblem)
	note(c.Offline > 0, "%d partition(s) have no leader", c.Offline)
	note(c.UnderMinISR > 0, "%d partition(s) have too few copies in sync to accept acks=all", c.UnderMinISR)
	note(c.UnderReplicated > 0, "%d partition(s) have fewer copies in sync than they should", c.UnderReplicated)
	note(c.Unreported > 0, "%d partition(s) have a leader that is not serving them", c.Unreported)
	serving := 0
	for _, a := range c.Agents {
		serving += oneIf(a.State == Serving)
		age := time.Duration(a.UnsavedAgeMs) * time.Millisecond
		note(a.State == Silent || a.State == Draining, "agent %d is %s", a.ID, a.State)
		note(age > maxUnsavedAge, "agent %d has had records for %v that it could not put in the bucket", a.ID, age.Round(time.Second))
		note(a.State == Serving && a.DiskBytes >= a.DiskLimitBytes, "agent %d has spent its disk budget and refuses writes", a.ID)
	}
	wantedVoters := len(v.voters)
	if serving >= metadata.SafeCopies {
		wantedVoters = metadata.SafeCopies
	}
	voting := v.servingBesides(v.votingAgents(), 0)
	note(voting < wantedVoters, "%d of %d voters are serving", voting, wantedVoters)
	return problems
}
