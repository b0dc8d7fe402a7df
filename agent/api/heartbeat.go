package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

func (c *call) heartbeat(req *kmsg.HeartbeatRequest) kmsg.Response {
	var err error = kerr.GroupAuthorizationFailed
	if c.allowGroup(kmsg.ACLOperationRead, req.Group) {
		err = c.Groups.Heartbeat(c.ctx, req)
	}
	return &kmsg.HeartbeatResponse{Version: req.Version, ErrorCode: kafkaerr.Code(err)}
}
