package main

import (
	"cmp"
	"errors"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
)

type describedGroup struct {
	listedGroup
	Members    []groupMember    `json:"members"`
	Partitions []groupPartition `json:"partitions"`
}

type groupMember struct {
	ID       string `json:"id"`
	ClientID string `json:"clientId"`
	Host     string `json:"host"`
	assigned kadm.TopicsSet
}

// groupPartition has nil for what is unknown.
type groupPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Committed *int64 `json:"committed"`
	End       *int64 `json:"end"`
	Lag       *int64 `json:"lag"`
	Member    string `json:"member,omitempty"`
}

func newGroupDescribeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "describe GROUP", Short: "Show a group's members, and its lag in each partition",
		Args: cobra.ExactArgs(1), Annotations: takesGroups,
	}
	return clientCommand(cmd, quick, func(c *client, args []string) error {
		g, err := c.describeGroup(args[0])
		if err != nil {
			return aboutGroup(args[0], err)
		}
		if err := c.addPartitions(g); err != nil {
			return err
		}
		return c.show(g, g.describe)
	})
}

// describeGroup tries both of Kafka's group protocols.
func (c *client) describeGroup(name string) (*describedGroup, error) {
	g := &describedGroup{listedGroup: listedGroup{Name: name, Type: "consumer"}, Members: []groupMember{}, Partitions: []groupPartition{}}
	modern, err := c.admin.DescribeConsumerGroups(c.ctx, name)
	if err = cmp.Or(err, modern[name].Err); !errors.Is(err, kerr.GroupIDNotFound) {
		g.State = modern[name].State
		for _, m := range modern[name].Members {
			g.Members = append(g.Members, groupMember{m.MemberID, m.ClientID, m.ClientHost, m.Assignment})
		}
		return g, err
	}
	classic, err := c.admin.DescribeGroups(c.ctx, name)
	g.Type, g.State = "classic", classic[name].State
	for _, m := range classic[name].Members {
		member := groupMember{ID: m.MemberID, ClientID: m.ClientID, Host: m.ClientHost}
		if assignment, ok := m.Assigned.AsConsumer(); ok {
			for _, t := range assignment.Topics {
				member.assigned.Add(t.Topic, t.Partitions...)
			}
		}
		g.Members = append(g.Members, member)
	}
	return g, cmp.Or(err, classic[name].Err)
}

func (c *client) addPartitions(g *describedGroup) error {
	committed, err := c.committedOffsets(g.Name)
	if err != nil {
		return err
	}
	readers := map[partitionID]string{}
	for id := range committed {
		readers[id] = ""
	}
	for _, m := range g.Members {
		m.assigned.Each(func(topic string, index int32) { readers[partitionID{topic, index}] = m.ID })
	}
	logs, err := c.logSpans(topicsOf(readers))
	for _, id := range sortedPartitions(readers) {
		p := groupPartition{Topic: id.topic, Partition: id.index, Member: readers[id]}
		if offset, known := committed[id]; known {
			p.Committed = &offset
		}
		if log, known := logs[id]; known {
			p.End = &log.End
		}
		if p.Committed != nil && p.End != nil {
			p.Lag = new(lagOf(*p.Committed, logs[id]))
		}
		g.Partitions = append(g.Partitions, p)
	}
	g.Lag = totalLag(committed, logs)
	return err
}

func (g *describedGroup) describe(p *page) {
	p.row("Group:", g.Name)
	p.row("State:", g.State)
	p.row("Type:", g.Type)
	p.row("Lag:", orDash(g.Lag))
	if len(g.Members) > 0 {
		p.line("")
		p.row("MEMBER", "CLIENT", "HOST")
	}
	for _, m := range g.Members {
		p.row(m.ID, m.ClientID, m.Host)
	}
	p.line("")
	p.row("TOPIC", "PARTITION", "COMMITTED", "END", "LAG", "MEMBER")
	for _, part := range g.Partitions {
		p.row(part.Topic, part.Partition, orDash(part.Committed), orDash(part.End), orDash(part.Lag), part.Member)
	}
}
