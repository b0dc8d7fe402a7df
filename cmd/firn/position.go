package main

import (
	"cmp"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
)

const positionHelp = "start, end, an offset, -N (the last N), a time (2027-01-31T08:00:00Z) or a time ago (2h)"

// position is a place in each partition of a topic. The zero value is the start.
type position struct {
	// offset counts from zero, or back from the end.
	offset  int64
	fromEnd bool
	// time, unless zero, stands in place of the two.
	time time.Time
}

func parsePosition(text string, now time.Time) (position, error) {
	text = clean(text)
	switch strings.ToLower(text) {
	case "start", "beginning", "earliest":
		return position{}, nil
	case "end", "latest":
		return position{fromEnd: true}, nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return position{offset: n, fromEnd: strings.HasPrefix(text, "-")}, nil
	}
	if ago, err := parseDuration(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); err == nil {
		return positionAt(now.Add(-ago)), nil
	}
	stamp := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00"} {
		if at, err := time.Parse(layout, stamp); err == nil {
			return positionAt(at), nil
		}
	}
	date, _, _ := strings.Cut(stamp, "T")
	if _, err := time.Parse(time.DateOnly, date); err == nil {
		return position{}, fmt.Errorf("give the time of day and its zone, as in %sT00:00:00Z or %[1]sT00:00:00+02:00", date)
	}
	return position{}, errors.New("give " + positionHelp)
}

// positionAt keeps clear of negative timestamps, to which Kafka gives other meanings.
func positionAt(at time.Time) position { return position{time: time.UnixMilli(max(at.UnixMilli(), 0))} }

func (p position) forConsumer() kgo.Offset {
	switch {
	case !p.time.IsZero():
		return kgo.NewOffset().AfterMilli(p.time.UnixMilli())
	case p.fromEnd:
		return kgo.NewOffset().AtEnd().Relative(p.offset)
	case p.offset == 0:
		return kgo.NewOffset().AtStart()
	}
	return kgo.NewOffset().At(p.offset)
}

// span is what lies between a position and the end of a partition.
type span struct{ from, end int64 }

type partitionID struct {
	topic string
	index int32
}

// locate resolves a position in one partition of each topic, or in all, and keeps it within the log.
func (c *client) locate(p position, partition int32, committedOnly bool, topics ...string) (map[partitionID]span, error) {
	listEnds := c.admin.ListEndOffsets
	if committedOnly {
		listEnds = c.admin.ListCommittedOffsets
	}
	var firsts kadm.ListedOffsets
	var err error
	if p.time.IsZero() {
		firsts, err = c.admin.ListStartOffsets(c.ctx, topics...)
	} else {
		firsts, err = c.admin.ListOffsetsAfterMilli(c.ctx, p.time.UnixMilli(), topics...)
	}
	ends, endsErr := listEnds(c.ctx, topics...)
	if err := cmp.Or(err, endsErr); err != nil {
		return nil, err
	}
	spans := map[partitionID]span{}
	for topic, partitions := range ends {
		if err := checkPartition(partition, len(partitions)); err != nil && partitions[-1].Err == nil {
			return nil, aboutTopic(topic, err)
		}
		for index, end := range partitions {
			if partition != anyPartition && index != partition && index >= 0 {
				continue
			}
			first := firsts[topic][index]
			if err := cmp.Or(end.Err, first.Err); err != nil {
				return nil, aboutTopic(topic, err)
			}
			from := p.offset
			if p.fromEnd {
				from += end.Offset
			}
			spans[partitionID{topic, index}] = span{from: min(max(from, first.Offset), end.Offset), end: end.Offset}
		}
	}
	return spans, nil
}
