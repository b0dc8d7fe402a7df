package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) describeGroups(req *kmsg.DescribeGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DescribeGroupsResponse)
	for _, id := range distinctGroups(req.Groups) {
		described := kmsg.NewDescribeGroupsResponseGroup()
		described.Group, described.ErrorCode = id, kerr.GroupAuthorizationFailed.Code
		if c.allowGroup(kmsg.ACLOperationDescribe, id) {
			described = c.Groups.DescribeClassic(c.ctx, id)
		}
		if described.ErrorCode == kerr.GroupIDNotFound.Code && req.Version < 6 {
			described.ErrorCode = 0
		}
		if described.ErrorCode == 0 && req.IncludeAuthorizedOperations {
			described.AuthorizedOperations = c.groupOperations(id)
		}
		c.list(len(described.Members))
		resp.Groups = append(resp.Groups, described)
	}
	return resp
}

// distinctGroups drops repeats, with which a small request could ask for a huge answer.
func distinctGroups(ids []string) []string {
	var distinct []string
	seen := map[string]bool{}
	for _, id := range ids {
		if !seen[id] {
			seen[id], distinct = true, append(distinct, id)
		}
	}
	return distinct
}
