package console

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"firn/agent/status"
	"firn/metadata/controller"
)

const (
	largestTopics = 5
	// maxShownWaits is needed because every topic may wait for the same agent.
	maxShownWaits = 10
)

func (c *Console) fleetPage(v *visit) (page, error) {
	s, err := c.visibleTo(v)
	if err != nil {
		return page{}, err
	}
	topics := slices.DeleteFunc(s.Topics, func(t status.Topic) bool { return t.Internal })
	slices.SortStableFunc(topics, func(a, b status.Topic) int { return cmp.Compare(b.DiskBytes+b.BucketBytes, a.DiskBytes+a.BucketBytes) })
	largest := card("Largest topics", tiersLegend(),
		topicsTable(v, s, topics[:min(len(topics), largestTopics)], "There are no topics to show. `firn topic create NAME` makes one."))
	cluster := s.Cluster
	if cluster == nil {
		return page{title: "Fleet", live: g.Group{
			heading("Fleet"), notice("", g.Text("To see agents, health and throughput, you need the right to Describe the cluster.")), largest,
		}}, nil
	}
	t := c.gatherTraffic(v.ctx)
	return page{title: "Fleet", live: g.Group{
		heading("Fleet", health(cluster)),
		problems(cluster.Problems), waits(cluster.Waits), fleetTiles(cluster, t),
		card("Throughput", h.Div(h.Class("legend"), key("produced", "Produced"), key("fetched", "Fetched")), chart(t.total)),
		agentsCard(v, cluster, t), largest,
		h.Footer(faint(shown("Cluster " + cluster.ID + " in " + cluster.Bucket))),
	}}, nil
}

func health(c *status.Cluster) g.Node {
	switch {
	case len(c.Waits) > 0:
		return badge("bad", "Waiting")
	case len(c.Problems) > 0:
		return badge("warn", "Needs attention")
	}
	return badge("good", "Healthy")
}

func problems(list []string) g.Node {
	return g.If(len(list) > 0, notice("warn", h.Ul(g.Map(list, func(problem string) g.Node { return h.Li(g.Text(problem)) }))))
}

func waits(list []controller.Wait) g.Node {
	rows := g.Map(list[:min(len(list), maxShownWaits)], func(w controller.Wait) g.Node {
		return h.Li(g.Text(shown(w.Reason)),
			g.If(w.Command != "", g.Group{h.Br(), faint("To stop waiting and accept the risk: "), h.Code(g.Text(w.Command))}))
	})
	return g.If(len(list) > 0, notice("bad",
		h.Strong(g.Text("Firn is waiting rather than risk acknowledged writes.")), h.Ul(rows),
		g.If(len(list) > len(rows), faint(fmt.Sprintf("There are %s more; `firn cluster status` lists them.", count(len(list)-len(rows)))))))
}

func fleetTiles(c *status.Cluster, t traffic) g.Node {
	var serving int
	var limitBytes, unsavedAgeMs int64
	for _, a := range c.Agents {
		if a.State == status.Serving {
			serving++
		}
		limitBytes, unsavedAgeMs = limitBytes+a.DiskLimitBytes, max(unsavedAgeMs, a.UnsavedAgeMs)
	}
	produced, fetched := notKnown, notKnown
	if len(t.total) > 0 {
		produced, fetched = perSecond(t.total[0].Produced), perSecond(t.total[0].Fetched)
	}
	oldest := "offsets"
	if c.UnsavedOffsets > 0 && unsavedAgeMs > 0 {
		oldest = "offsets, the oldest " + span(unsavedAgeMs)
	}
	return tiles(
		tile("Agents serving", count(serving), "of "+count(len(c.Agents))),
		tile("Partitions", count(c.PartitionCount), count(c.PartitionCount-c.Offline-c.UnderReplicated)+" fully in sync"),
		tile("Produced", produced, fetched+" fetched"),
		tile("On disk", size(c.DiskBytes), "of "+size(limitBytes)+", all copies"),
		bucketTile(c.Sizes),
		tile("Not yet in the bucket", count(c.UnsavedOffsets), oldest))
}

func bucketTile(s status.Sizes) g.Node {
	return tile("Bucket segments", size(s.BucketBytes), "as stored, less tail packs")
}

var agentTones = map[string]string{status.Serving: "good", status.Draining: "warn", status.Silent: "bad", status.Absent: "bad"}

func agentsCard(v *visit, c *status.Cluster, t traffic) g.Node {
	agents, pager := paged(v, "page", c.Agents)
	rows := g.Map(agents, func(a status.Agent) g.Node {
		produced, fetched := notKnown, notKnown
		if s, ok := t.latest[a.ID]; ok {
			produced, fetched = perSecond(s.Produced), perSecond(s.Fetched)
		}
		disk, stop := g.Text(notKnown), g.Text(notKnown)
		if a.State == status.Serving || a.State == status.Draining {
			disk = g.Group{meter("disk", size(a.DiskBytes)+" of "+size(a.DiskLimitBytes), a.DiskBytes, a.DiskLimitBytes), g.Text(size(a.DiskBytes))}
			if stop = g.Text("Yes"); !a.SafeToStop {
				stop = h.Abbr(h.Title(strings.Join(a.StopRisks, "; ")), g.Text("No"))
			}
		}
		return h.Tr(
			h.Td(h.Strong(g.Textf("%d", a.ID)), badge(agentTones[a.State], a.State),
				g.If(a.Voter, badge("", "voter")), g.If(a.ID == c.Controller, badge("", "controller"))),
			h.Td(g.Text(shownName(a.Address))), h.Td(g.Text(cmp.Or(shownName(a.Rack), notKnown))),
			number(count(a.Leaders)), number(count(a.Replicas)), number(produced), number(fetched), h.Td(disk), h.Td(stop))
	})
	return card("Agents", nil, table("Agent|Address|Rack|>Leaders|>Replicas|>Produced|>Fetched|Disk|Safe to stop", rows, ""), pager)
}
