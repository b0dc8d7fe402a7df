package api

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// listConfigResources lists topics, brokers and the groups that have configs. Version 0 asks only for client metrics, of which there are none.
func (c *call) listConfigResources(req *kmsg.ListConfigResourcesRequest) kmsg.Response {
	resp := kmsg.NewPtrListConfigResourcesResponse()
	unknown := func(kind int8) bool {
		return kmsg.ConfigResourceType(kind).String() == kmsg.ConfigResourceTypeUnknown.String()
	}
	switch {
	case !c.allowCluster(kmsg.ACLOperationDescribeConfigs):
		resp.ErrorCode = kerr.ClusterAuthorizationFailed.Code
	case slices.ContainsFunc(req.ResourceTypes, unknown):
		resp.ErrorCode = kerr.UnsupportedVersion.Code
	}
	wanted := func(kind kmsg.ConfigResourceType) bool {
		return resp.ErrorCode == 0 && req.Version > 0 && (len(req.ResourceTypes) == 0 || slices.Contains(req.ResourceTypes, int8(kind)))
	}
	add := func(kind kmsg.ConfigResourceType, name string) {
		c.list(1)
		resp.ConfigResources = append(resp.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
	}
	if wanted(kmsg.ConfigResourceTypeBroker) {
		for _, agent := range c.image.Agents() {
			add(kmsg.ConfigResourceTypeBroker, fmt.Sprint(agent.ID))
		}
	}
	if wanted(kmsg.ConfigResourceTypeGroupConfig) {
		for g := range c.image.GroupConfigs() {
			add(kmsg.ConfigResourceTypeGroupConfig, g.Group)
		}
	}
	if wanted(kmsg.ConfigResourceTypeTopic) {
		for t := range c.image.Topics() {
			add(kmsg.ConfigResourceTypeTopic, t.Name)
		}
	}
	return resp
}
