package console

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"firn/agent/status"
	"firn/metadata"
)

func (c *Console) topicsPage(v *visit) (page, error) {
	s, err := c.visibleTo(v)
	if err != nil {
		return page{}, err
	}
	form, matches := filterForm(v, "Filter topics")
	topics := slices.DeleteFunc(s.Topics, func(t status.Topic) bool { return !matches(t.Name) })
	slices.SortStableFunc(topics, func(a, b status.Topic) int {
		return cmp.Or(firstIf(!a.Internal, !b.Internal), firstIf(trouble(a.Totals) != nil, trouble(b.Totals) != nil))
	})
	rows, pager := paged(v, "page", topics)
	return page{
		title: "Topics", fixed: heading("Topics", form),
		live: card(plural(len(topics), "topic"), tiersLegend(), topicsTable(v, s, rows, "There are no topics to show."), pager),
	}, nil
}

// trouble is a badge for the worst that is wrong, or nil.
func trouble(t status.Totals) g.Node {
	switch {
	case t.Offline > 0:
		return badge("bad", count(t.Offline)+" offline")
	case t.UnderMinISR > 0:
		return badge("bad", count(t.UnderMinISR)+" below min ISR")
	case t.UnderReplicated > 0:
		return badge("warn", count(t.UnderReplicated)+" short of copies")
	case t.Unreported > 0:
		return badge("warn", count(t.Unreported)+" not reported")
	}
	return nil
}

func topicsTable(v *visit, s snapshot, topics []status.Topic, ifEmpty string) g.Node {
	return table("Topic|>Partitions|Keeps|>Offsets|>Offsets/s|>On disk|>Bucket segments|Oldest to newest", g.Map(topics, func(t status.Topic) g.Node {
		whole := stacked(t)
		return h.Tr(
			nameCell(topicLink(t.Name), g.If(t.Internal, badge("", "internal")), trouble(t.Totals)),
			number(count(t.PartitionCount)), h.Td(g.Text(keeps(v, t))), number(count(t.Offsets)), number(s.rateOf(t.Name)),
			number(size(t.DiskBytes)), number(size(t.BucketBytes)), tiers(whole, whole.End))
	}), ifEmpty)
}

func (s snapshot) rateOf(topic string) string {
	if rate, known := s.offsetsPerSecond[topic]; known {
		return count(int64(math.Round(rate)))
	}
	return notKnown
}

// keeps sums up a topic's retention and compaction.
func keeps(v *visit, t status.Topic) string {
	if !v.may(kmsg.ACLOperationDescribeConfigs, kmsg.ACLResourceTypeTopic, t.Name) {
		return notKnown
	}
	return t.Keeps(span, size)
}

func errNoTopic(name string) error {
	return refuse(http.StatusNotFound, "There is no topic %q. Topics lists those that you may see.", name)
}

func (c *Console) topicPage(v *visit) (page, error) {
	name := strings.TrimSpace(v.query.Get("name"))
	if err := v.require(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name); err != nil {
		return page{}, err
	}
	sought := func(t status.Topic) bool { return t.Name == name }
	s, err := c.snapshot.get()
	if err == nil && !slices.ContainsFunc(s.Topics, sought) && c.Member.Image().Topic(name) != nil {
		c.snapshot.forget() // the topic is newer than the shared figures
		s, err = c.snapshot.get()
	}
	if err != nil {
		return page{}, err
	}
	at := slices.IndexFunc(s.Topics, sought)
	if at < 0 {
		return page{}, errNoTopic(name)
	}
	t := s.Topics[at]
	readable := v.may(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, name)
	return page{title: name, live: g.Group{
		heading(name, trouble(t.Totals), g.If(readable, step("Browse records", address("/records", "topic", name), true))),
		tiles(
			tile("Partitions", count(t.PartitionCount), fmt.Sprintf("replicas %d, min ISR %d", t.Copies, t.MinISR)),
			tile("Offsets", count(t.Offsets), s.rateOf(name)+" more a second"),
			tile("On disk", size(t.DiskBytes), "all copies"),
			bucketTile(t.Sizes),
			tile("Keeps", keeps(v, t), "")),
		partitionsCard(v, t, readable),
	}}, nil
}

func partitionsCard(v *visit, t status.Topic, readable bool) g.Node {
	var longest int64
	for _, p := range t.Partitions {
		longest = max(longest, p.End-p.Start)
	}
	troubled := func(p status.Partition) bool { return !p.Reported || len(p.ISR) < len(p.Replicas) }
	partitions, pager := paged(v, "page", slices.SortedStableFunc(slices.Values(t.Partitions), func(a, b status.Partition) int {
		return firstIf(troubled(a), troubled(b))
	}))
	rows := g.Map(partitions, func(p status.Partition) g.Node {
		index := strconv.Itoa(int(p.Index))
		label, figures := g.Text(index), h.Td(h.ColSpan("5"), faint("No leader gave figures."))
		if readable {
			label = link(address("/records", "topic", t.Name, "partition", index), index)
		}
		if p.Reported {
			figures = g.Group{number(count(p.Start)), number(count(p.End)), number(size(p.DiskBytes)), number(size(p.BucketBytes)), tiers(p.Span, longest)}
		}
		return h.Tr(h.Td(label, g.If(p.Leader == metadata.NoLeader, badge("bad", "offline"))), h.Td(replicas(p)), figures)
	})
	return card("Partitions", tiersLegend(), table("Partition|Replicas|>Start|>End|>On disk|>Bucket segments|Oldest to newest", rows, ""), pager)
}

func replicas(p status.Partition) g.Node {
	return g.Map(p.Replicas, func(id int32) g.Node {
		role := "follower"
		if id == p.Leader {
			role = "leader"
		} else if !slices.Contains(p.ISR, id) {
			role = "behind"
		}
		return h.Span(h.Class("replica "+role), h.Title(fmt.Sprintf("agent %d: %s", id, role)), g.Textf("%d", id))
	})
}
