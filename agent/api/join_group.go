package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) joinGroup(req *kmsg.JoinGroupRequest) kmsg.Response {
	if !c.allowGroup(kmsg.ACLOperationRead, req.Group) {
		return &kmsg.JoinGroupResponse{Version: req.Version, ErrorCode: kerr.GroupAuthorizationFailed.Code, Generation: -1}
	}
	c.req.LeaveBudget() // the group keeps what a member sent, and makes it wait for the others
	return c.Groups.JoinGroup(c.ctx, c.groupClient(), req)
}
