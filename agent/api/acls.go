package api

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

func (c *call) allowACLs(op kmsg.ACLOperation) error {
	if !c.Policy.Authenticates() {
		return kafkaerr.New(kerr.SecurityDisabled, "ACLs apply only when clients log in: start the agents with FIRN_SECRET and FIRN_ADMIN_PASSWORD.")
	}
	return refuseUnless(c.allowCluster(op), kerr.ClusterAuthorizationFailed)
}

func (c *call) describeACLs(req *kmsg.DescribeACLsRequest) kmsg.Response {
	filter := controller.ACLFilter{
		ResourceType: req.ResourceType, ResourceName: req.ResourceName, PatternType: req.ResourcePatternType,
		Principal: req.Principal, Host: req.Host, Operation: req.Operation, Permission: req.PermissionType,
	}
	resp := kmsg.NewPtrDescribeACLsResponse()
	err := c.allowACLs(kmsg.ACLOperationDescribe)
	if err == nil {
		err = filter.Validate()
	}
	if resp.ErrorCode, resp.ErrorMessage = codeAndMessage(err); err != nil {
		return resp
	}
	places := map[metadata.ACL]int{}
	for acl := range c.image.ACLs() {
		if !filter.Matches(acl) {
			continue
		}
		c.list(1)
		pattern := metadata.ACL{ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, PatternType: acl.PatternType}
		if _, listed := places[pattern]; !listed {
			places[pattern] = len(resp.Resources)
			resp.Resources = append(resp.Resources, kmsg.DescribeACLsResponseResource{
				ResourceType: acl.ResourceType, ResourceName: acl.ResourceName, ResourcePatternType: acl.PatternType,
			})
		}
		resource := &resp.Resources[places[pattern]]
		resource.ACLs = append(resource.ACLs, kmsg.DescribeACLsResponseResourceACL{
			Principal: acl.Principal, Host: acl.Host, Operation: acl.Operation, PermissionType: acl.Permission,
		})
	}
	return resp
}

func (c *call) createACLs(req *kmsg.CreateACLsRequest) kmsg.Response {
	refusal := c.allowACLs(kmsg.ACLOperationAlter)
	var p proposal[metadata.ACL]
	for _, a := range req.Creations {
		p.add(metadata.ACL{
			ResourceType: a.ResourceType, ResourceName: a.ResourceName, PatternType: a.ResourcePatternType,
			Principal: a.Principal, Host: a.Host, Operation: a.Operation, Permission: a.PermissionType,
		}, refusal)
	}
	p.submit(c, defaultTimeoutMs, controller.CreateACLs{ACLs: p.accepted})
	resp := &kmsg.CreateACLsResponse{Results: make([]kmsg.CreateACLsResponseResult, len(p.errs))}
	for i, err := range p.errs {
		resp.Results[i].ErrorCode, resp.Results[i].ErrorMessage = codeAndMessage(err)
	}
	return resp
}

func (c *call) deleteACLs(req *kmsg.DeleteACLsRequest) kmsg.Response {
	refusal := c.allowACLs(kmsg.ACLOperationAlter)
	var p proposal[controller.ACLFilter]
	for _, f := range req.Filters {
		p.add(controller.ACLFilter{
			ResourceType: f.ResourceType, ResourceName: f.ResourceName, PatternType: f.ResourcePatternType,
			Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
		}, refusal)
	}
	p.submit(c, defaultTimeoutMs, controller.DeleteACLs{Filters: p.accepted})
	resp := &kmsg.DeleteACLsResponse{Results: make([]kmsg.DeleteACLsResponseResult, len(p.errs))}
	for i, err := range p.errs {
		out := &resp.Results[i]
		if out.ErrorCode, out.ErrorMessage = codeAndMessage(err); err != nil {
			continue
		}
		for _, a := range p.result.ACLs[p.slots[i]] {
			out.MatchingACLs = append(out.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
				ResourceType: a.ResourceType, ResourceName: a.ResourceName, ResourcePatternType: a.PatternType,
				Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
			})
		}
	}
	return resp
}
