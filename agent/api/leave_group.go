package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) leaveGroup(req *kmsg.LeaveGroupRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.LeaveGroupResponse)
	if !c.allowGroup(kmsg.ACLOperationRead, req.Group) {
		resp.ErrorCode = kerr.GroupAuthorizationFailed.Code
		return resp
	}
	single, leavers := req.Version < 3, req.Members
	if single {
		leavers = []kmsg.LeaveGroupRequestMember{{MemberID: req.MemberID}}
	}
	errs, err := c.Groups.LeaveGroup(c.ctx, req.Group, leavers)
	if single && err == nil {
		err = errs[0]
	}
	resp.ErrorCode = kafkaerr.Code(err)
	for i, err := range errs {
		resp.Members = append(resp.Members, kmsg.LeaveGroupResponseMember{
			MemberID: leavers[i].MemberID, InstanceID: leavers[i].InstanceID, ErrorCode: kafkaerr.Code(err),
		})
	}
	return resp
}
