package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) deleteGroups(req *kmsg.DeleteGroupsRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.DeleteGroupsResponse)
	for _, id := range distinctGroups(req.Groups) {
		var err error = kerr.GroupAuthorizationFailed
		if c.allowGroup(kmsg.ACLOperationDelete, id) {
			err = c.Groups.Delete(c.ctx, id)
		}
		resp.Groups = append(resp.Groups, kmsg.DeleteGroupsResponseGroup{Group: id, ErrorCode: kafkaerr.Code(err), ErrorMessage: kafkaerr.Message(err)})
	}
	return resp
}
