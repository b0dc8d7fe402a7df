package api

import (
	"cmp"
	"context"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/status"
	"firn/wire/kafkaerr"
)

func statusRoutes() []route { return []route{handle(0, 0, (*call).status)} }

// status serves Firn's own request. Reading takes Describe, and all else Alter on the cluster.
func (c *call) status(req *status.Request) kmsg.Response {
	ctx, cancel := context.WithTimeout(c.ctx, milliseconds(int64(cmp.Or(req.TimeoutMs, defaultTimeoutMs))))
	defer cancel()
	resp := new(status.Response)
	var err error
	switch {
	case req.Gather != nil:
		if resp.Fleet, err = c.Status.Gather(ctx, *req.Gather); err == nil {
			resp.Fleet = resp.Fleet.Visible(c.mayCluster(kmsg.ACLOperationDescribe), func(name string) bool {
				return c.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
			})
		}
	case !c.allowCluster(kmsg.ACLOperationAlter):
		err = kerr.ClusterAuthorizationFailed
	case req.Flush:
		err = c.Status.Flush(ctx)
	case req.Verify != nil:
		resp.Verified, err = c.Status.Verify(ctx, req.Verify)
	case req.SetCopies != nil:
		result, failure := c.submit(req.TimeoutMs, *req.SetCopies)
		err = cmp.Or(failure, result.FirstErr())
	default:
		err = kafkaerr.New(kerr.InvalidRequest, "This agent does not know the request; use a firn command of its version.")
	}
	if err != nil {
		return &status.Response{Error: kafkaerr.From(err)}
	}
	return resp
}
