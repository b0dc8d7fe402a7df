package console

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	g "maragu.dev/gomponents"
	h "maragu.dev/gomponents/html"

	"firn/agent/peer"
	"firn/metadata"
)

const timeLayout = "2006-01-02 15:04:05.000"

func (c *Console) recordsPage(v *visit) (page, error) {
	name, image := strings.TrimSpace(v.query.Get("topic")), c.Member.Image()
	if err := v.require(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, name); err != nil {
		return page{}, err
	}
	topic := image.Topic(name)
	if topic == nil {
		return page{}, errNoTopic(name)
	}
	q, err := parseRecordsQuery(v, topic)
	if err != nil {
		return page{}, err
	}
	leader := image.Agent(topic.Partition(q.Partition).Leader)
	if leader == nil {
		return page{}, fmt.Errorf("partition %d of %s has no leader: the fleet's page says what it waits for", q.Partition, name)
	}
	e, err := peer.Call[recordsQuery, excerpt](v.ctx, c.Peers, leader.PeerAddress, recordsMethod, q)
	if err != nil {
		return page{}, fmt.Errorf("agent %d could not read partition %d of %s: %w", leader.ID, q.Partition, name, err)
	}
	index := strconv.Itoa(int(q.Partition))
	turn := func(label string, possible bool, pairs ...string) g.Node {
		return step(label, address("/records", append([]string{"topic", name, "partition", index}, pairs...)...), possible)
	}
	pager := h.Nav(h.Class("pager"),
		faint(fmt.Sprintf("The log starts at %s and ends before %s", count(e.Start), count(e.End))),
		turn("Oldest", e.From > e.Start, "from", "0"), turn("Older", e.From > e.Start, "before", strconv.FormatInt(e.From, 10)),
		turn("Newer", e.To < e.End, "from", strconv.FormatInt(e.To, 10)), turn("Newest", true))
	return page{title: "Records of " + name, fixed: g.Group{
		h.Div(h.Class("heading"), h.H1(topicLink(name), faint(" / records")), seekForm(v, topic, index)),
		card("Partition "+index, pager, table(">Offset|Time (UTC)|Key|Value|>Size", g.Map(e.Records, recordRow), "There are no records here.")),
		h.Div(h.Class("legend"), key("disk", "Read from disk"), key("objects", "Read from the bucket")),
	}}, nil
}

func parseRecordsQuery(v *visit, topic *metadata.Topic) (recordsQuery, error) {
	typed := func(name string) string { return strings.TrimSpace(v.query.Get(name)) }
	index, err := strconv.ParseInt(cmp.Or(typed("partition"), "0"), 10, 32)
	q := recordsQuery{TopicID: topic.ID, Partition: int32(index), Seek: beforeOffset, At: math.MaxInt64}
	if err != nil || topic.Partition(q.Partition) == nil {
		return q, refuse(http.StatusNotFound, "%s has no partition %.40q. Choose one from 0 to %d.", topic.Name, typed("partition"), len(topic.Partitions)-1)
	}
	from := typed("from")
	place := cmp.Or(from, typed("before"))
	if place == "" {
		return q, nil
	}
	if from != "" {
		q.Seek = fromOffset
	}
	if offset, err := strconv.ParseUint(strings.ReplaceAll(place, ",", ""), 10, 63); err == nil {
		q.At = int64(offset)
		return q, nil
	}
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if at, err := time.Parse(layout, strings.ToUpper(strings.Replace(from, " ", "T", 1))); err == nil {
			q.Seek, q.At = fromTimeMs, max(0, at.UnixMilli())
			return q, nil
		}
	}
	return q, refuse(http.StatusBadRequest, "%.40q is neither an offset nor a time. Write 1200, or 2026-05-31 14:30 for a time in UTC.", place)
}

func seekForm(v *visit, topic *metadata.Topic, index string) g.Node {
	return h.Form(h.Action("/records"),
		h.Input(h.Type("hidden"), h.Name("topic"), h.Value(topic.Name)),
		h.Label(g.Text("Partition"), h.Input(h.Type("number"), h.Name("partition"), h.Value(index), h.Min("0"), h.Max(strconv.Itoa(len(topic.Partitions)-1)))),
		h.Label(g.Text("From"), h.Input(h.Name("from"), h.Value(v.query.Get("from")), h.Placeholder("offset, or 2026-05-31 14:30"))),
		h.Button(h.Class("button"), g.Text("Show")))
}

func recordRow(r record) g.Node {
	stamped := notKnown
	if r.TimestampMs >= 0 {
		stamped = time.UnixMilli(r.TimestampMs).UTC().Format(timeLayout)
	}
	tier := h.I(h.Class("disk"), h.Title("read from disk"))
	if r.OnlyBucket {
		tier = h.I(h.Class("objects"), h.Title("read from the bucket"))
	}
	note := g.If(r.Note != "", badge("warn", r.Note))
	content := h.Td(h.ColSpan("3"), badge("", r.Note))
	if !r.Marker {
		headers := g.Map(r.Headers, func(header header) g.Node {
			return h.Span(h.Class("header"), faint(header.Key+": "), field(header.Value))
		})
		content = g.Group{
			h.Td(h.Class("key"), field(r.Key)),
			h.Td(h.Class("value"), note, h.Div(field(r.Value)), headers, g.If(r.MoreHeaders > 0, faint(plural(r.MoreHeaders, "more header")))),
			number(size(int64(r.ValueBytes))),
		}
	}
	return h.Tr(h.Class("record"), h.Td(h.Class("number"), g.Text(count(r.Offset)), tier), h.Td(faint(stamped)), content)
}

func field(text *string) g.Node {
	if text == nil {
		return h.Em(g.Text("null"))
	}
	return h.Samp(g.Text(*text))
}
