package main

import (
	"maps"

	"github.com/spf13/cobra"
)

type listedGroup struct {
	Name  string `json:"name"`
	State string `json:"state"`
	Type  string `json:"type"`
	Lag   *int64 `json:"lag"`
}

func newGroupListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Aliases: []string{"ls"}, Short: "List the groups with their lag", Args: cobra.NoArgs}
	return clientCommand(cmd, quick, func(c *client, _ []string) error {
		groups, err := c.listGroups()
		if err != nil {
			return err
		}
		return c.show(groups, func(p *page) {
			p.row("GROUP", "STATE", "TYPE", "LAG")
			for _, g := range groups {
				p.row(g.Name, g.State, g.Type, orDash(g.Lag))
			}
		})
	})
}

func (c *client) listGroups() ([]listedGroup, error) {
	groups := []listedGroup{}
	listed, err := c.admin.ListGroups(c.ctx)
	if err != nil || len(listed) == 0 {
		return groups, err
	}
	committed, all := map[string]map[partitionID]int64{}, map[partitionID]int64{}
	for name, r := range c.admin.FetchManyOffsets(c.ctx, listed.Groups()...) {
		committed[name] = offsetsOf(r.Fetched)
		maps.Copy(all, committed[name])
	}
	logs, err := c.logSpans(topicsOf(all))
	for _, g := range listed.Sorted() {
		groups = append(groups, listedGroup{Name: g.Group, State: g.State, Type: g.GroupType, Lag: totalLag(committed[g.Group], logs)})
	}
	return groups, err
}
