package console

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"firn/metadata/controller"
)

// namedTopics is how many of a group's topics its row names.
const namedTopics = 3

// visibleGroup is a group without the topics that the visitor may not describe, and the sums over the rest.
type visibleGroup struct {
	groupLag
	lag     int64
	unknown int
}

func (v *visit) sees(all groupLag) visibleGroup {
	seen := visibleGroup{groupLag: all}
	seen.Topics = slices.DeleteFunc(seen.Topics, func(t topicLag) bool { return !v.mayDescribeTopic(t.Topic) })
	seen.Positions = slices.DeleteFunc(seen.Positions, func(p position) bool { return !v.mayDescribeTopic(p.Topic) })
	for _, t := range seen.Topics {
		seen.lag, seen.unknown = seen.lag+t.Lag, seen.unknown+t.Unknown
	}
	return seen
}

func (seen visibleGroup) lagText() string {
	switch {
	case len(seen.Topics) == 0:
		return notKnown
	case seen.unknown > 0:
		return "at least " + count(seen.lag)
	}
	return count(seen.lag)
}

func groupName(id []byte) string { return cmp.Or(shownName(string(id)), `""`) }

var groupTones = map[string]string{"Stable": "good", "PreparingRebalance": "warn", "CompletingRebalance": "warn", "Assigning": "warn", "Reconciling": "warn"}

func (c *Console) groupsPage(v *visit) (page, error) {
	form, matches := filterForm(v, "Filter groups")
	all, failure := c.gatherGroups(v.ctx, groupsQuery{})
	var groups []visibleGroup
	for _, measured := range all {
		if id := string(measured.ID); matches(id) && v.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, id) {
			groups = append(groups, v.sees(measured))
		}
	}
	slices.SortStableFunc(groups, func(a, b visibleGroup) int { return cmp.Compare(b.lag, a.lag) })
	onPage, pager := paged(v, "page", groups)
	rows := g.Map(onPage, func(seen visibleGroup) g.Node {
		named := seen.Topics[:min(len(seen.Topics), namedTopics)]
		return h.Tr(
			nameCell(link(address("/group", "id", string(seen.ID)), groupName(seen.ID))),
			h.Td(badge(groupTones[seen.State], seen.State)), number(count(seen.MemberCount)),
			nameCell(g.Map(named, func(t topicLag) g.Node { return topicLink(t.Topic) }),
				g.If(len(named) < len(seen.Topics), faint("and "+count(len(seen.Topics)-len(named))+" more"))),
			number(seen.lagText()), lagCell(seen.lag, groups[0].lag))
	})
	return page{title: "Groups", fixed: heading("Groups", form), live: g.Group{
		g.If(failure != nil, notice("warn", g.Text("An agent did not list its groups, so some may be missing."))),
		card(plural(len(groups), "group"), faint("Furthest behind first"), table("Group|State|>Members|Topics|>Lag|", rows, "There are no groups to show."), pager),
	}}, nil
}

func lagCell(lag, greatest int64) g.Node {
	return h.Td(h.Class("picture"), meter("lag", plural(lag, "offset")+" behind", lag, greatest))
}

func (c *Console) groupPage(v *visit) (page, error) {
	id := v.query.Get("id")
	if err := v.require(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, id); err != nil {
		return page{}, err
	}
	found, failure := c.gatherGroups(v.ctx, groupsQuery{One: true, ID: []byte(id)})
	if len(found) == 0 {
		return page{}, cmp.Or(failure, refuse(http.StatusNotFound, "There is no group %q. Groups lists those that you may see.", id))
	}
	seen := v.sees(found[0])
	return page{title: groupName(seen.ID), live: g.Group{
		heading(groupName(seen.ID), badge(groupTones[seen.State], seen.State)),
		tiles(
			tile("Lag", seen.lagText(), "offsets"),
			tile("Members", count(seen.MemberCount), "on the "+seen.Type+" protocol"),
			tile("Partitions", count(len(seen.Positions)), "with a commit, in "+plural(len(seen.Topics), "topic"))),
		positionsCard(v, seen), membersCard(v, seen.Members),
	}}, nil
}

func positionsCard(v *visit, seen visibleGroup) g.Node {
	readers := map[controller.TopicPartition]string{}
	for _, m := range seen.Members {
		for topic, indexes := range m.Assigned {
			for _, index := range indexes {
				readers[controller.TopicPartition{Topic: topic, Index: index}] = cmp.Or(m.ClientID, m.ID)
			}
		}
	}
	slices.SortStableFunc(seen.Positions, func(a, b position) int {
		return cmp.Or(firstIf(a.End == unknownEnd, b.End == unknownEnd), cmp.Compare(b.lag(), a.lag()))
	})
	var greatest int64
	for _, p := range seen.Positions {
		greatest = max(greatest, p.lag())
	}
	positions, pager := paged(v, "page", seen.Positions)
	rows := g.Map(positions, func(p position) g.Node {
		index, committed, end, lag := strconv.Itoa(int(p.Index)), g.Text(count(p.Committed)), notKnown, notKnown
		if p.End != unknownEnd {
			end, lag = count(p.End), count(p.lag())
		}
		if v.may(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, p.Topic) {
			committed = h.A(h.Href(address("/records", "topic", p.Topic, "partition", index, "from", count(p.Committed))), committed)
		}
		return h.Tr(nameCell(topicLink(p.Topic)), number(index), nameCell(g.Text(cmp.Or(shownName(readers[p.TopicPartition]), notKnown))),
			h.Td(h.Class("number"), committed), number(end), number(lag), lagCell(p.lag(), greatest))
	})
	return card("Positions", faint("Furthest behind first"), table("Topic|>Partition|Read by|>Committed|>End|>Lag|", rows, "There are no committed offsets to show."), pager)
}

func membersCard(v *visit, all []member) g.Node {
	members, pager := paged(v, "members", all)
	rows := g.Map(members, func(m member) g.Node {
		assigned := 0
		for topic, indexes := range m.Assigned {
			if v.mayDescribeTopic(topic) {
				assigned += len(indexes)
			}
		}
		return h.Tr(nameCell(g.Text(shownName(m.ClientID))), h.Td(g.Text(strings.TrimPrefix(m.Host, "/"))), nameCell(faint(shownName(m.ID))), number(count(assigned)))
	})
	return card("Members", nil, table("Client|Host|Member id|>Partitions", rows, "Nobody is in the group."), pager)
}
