package api

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) listGroups(req *kmsg.ListGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ListGroupsResponse)
	c.awaitTurn()
	groups, err := c.Groups.List(c.ctx)
	resp.ErrorCode = kafkaerr.Code(err)
	seesAll, wantsState, wantsType := c.mayCluster(kmsg.ACLOperationDescribe), groupFilter(req.StatesFilter), groupFilter(req.TypesFilter)
	for _, g := range groups {
		if wantsState(g.State) && wantsType(g.Type) && (seesAll || c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeGroup, g.ID)) {
			resp.Groups = append(resp.Groups, kmsg.ListGroupsResponseGroup{Group: g.ID, ProtocolType: g.ProtocolType, GroupState: g.State, GroupType: g.Type})
		}
	}
	return resp
}

// groupFilter matches any of the words in any letter case, or everything when there are none.
func groupFilter(words []string) func(string) bool {
	wanted := map[string]bool{}
	for _, word := range words {
		wanted[strings.ToLower(strings.TrimSpace(word))] = true
	}
	return func(word string) bool { return len(wanted) == 0 || wanted[strings.ToLower(word)] }
}
