package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func (c *call) syncGroup(req *kmsg.SyncGroupRequest) kmsg.Response {
	switch {
	case req.Version >= 5 && (req.ProtocolType == nil || req.Protocol == nil):
		return &kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: kerr.InconsistentGroupProtocol.Code}
	case !c.allowGroup(kmsg.ACLOperationRead, req.Group):
		return &kmsg.SyncGroupResponse{Version: req.Version, ErrorCode: kerr.GroupAuthorizationFailed.Code}
	}
	return c.Groups.SyncGroup(c.ctx, req)
}
