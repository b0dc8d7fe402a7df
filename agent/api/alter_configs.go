package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
	"firn/metadata/settings"
	"firn/wire/kafkaerr"
)

type configEdit = kmsg.IncrementalAlterConfigsRequestResource

func (c *call) alterConfigs(req *kmsg.AlterConfigsRequest) kmsg.Response {
	var edits []configEdit
	for _, r := range req.Resources {
		edit := configEdit{ResourceType: r.ResourceType, ResourceName: r.ResourceName}
		for _, config := range r.Configs {
			edit.Configs = append(edit.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: config.Name, Value: config.Value})
		}
		edits = append(edits, edit)
	}
	resp := kmsg.NewPtrAlterConfigsResponse()
	for _, out := range c.editConfigs(edits, true, req.ValidateOnly) {
		resp.Resources = append(resp.Resources, kmsg.AlterConfigsResponseResource(out))
	}
	return resp
}

func (c *call) incrementalAlterConfigs(req *kmsg.IncrementalAlterConfigsRequest) kmsg.Response {
	return &kmsg.IncrementalAlterConfigsResponse{Resources: c.editConfigs(req.Resources, false, req.ValidateOnly)}
}

func (c *call) editConfigs(edits []configEdit, replace, validateOnly bool) (outcomes []kmsg.IncrementalAlterConfigsResponseResource) {
	type name struct {
		kind kmsg.ConfigResourceType
		name string
	}
	nameOf := func(e configEdit) name { return name{e.ResourceType, e.ResourceName} }
	_, repeated := distinctBy(edits, nameOf)
	var p proposal[controller.ConfigResource]
	for _, edit := range edits {
		resource := controller.ConfigResource{Cluster: edit.ResourceType == kmsg.ConfigResourceTypeBroker, Topic: edit.ResourceName}
		if edit.ResourceType == kmsg.ConfigResourceTypeGroupConfig {
			resource.Group = &edit.ResourceName
		}
		for _, config := range edit.Configs {
			resource.Changes = append(resource.Changes, controller.ConfigChange{Key: config.Name, Op: config.Op, Value: config.Value})
		}
		err := cmp.Or(resource.Validate(), c.allowConfigs(kmsg.ACLOperationAlterConfigs, edit.ResourceType, edit.ResourceName))
		switch {
		case repeated[nameOf(edit)]:
			p.settle(kafkaerr.New(kerr.InvalidRequest, "Each resource must appear at most once."))
		case err == nil && resource.Cluster && edit.ResourceName != "":
			p.settle(c.editAgentConfigs(edit.ResourceName, resource.Changes, replace, validateOnly))
		default:
			p.add(resource, err)
		}
	}
	p.submit(c, defaultTimeoutMs, controller.AlterConfigs{Resources: p.accepted, Replace: replace, ValidateOnly: validateOnly})
	for i, edit := range edits {
		out := kmsg.IncrementalAlterConfigsResponseResource{ResourceType: edit.ResourceType, ResourceName: edit.ResourceName}
		out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i])
		outcomes = append(outcomes, out)
	}
	return outcomes
}

// editAgentConfigs changes one agent's own keys, which are kept among the cluster's dynamic defaults.
func (c *call) editAgentConfigs(name string, changes []controller.ConfigChange, replace, validateOnly bool) error {
	agent, err := c.agentNamed(name)
	if err != nil {
		return err
	}
	if replace {
		for key := range c.image.Layers().OfAgent(agent.ID) {
			if !slices.ContainsFunc(changes, func(change controller.ConfigChange) bool { return change.Key == key }) {
				changes = append(changes, controller.ConfigChange{Key: key, Op: kmsg.IncrementalAlterConfigOpDelete})
			}
		}
	}
	for i := range changes {
		changes[i].Key = settings.AgentKey(agent.ID, changes[i].Key)
	}
	result, err := c.submit(defaultTimeoutMs,
		controller.AlterConfigs{Resources: []controller.ConfigResource{{Cluster: true, Changes: changes}}, ValidateOnly: validateOnly})
	if err != nil {
		return err
	}
	return result.FirstErr()
}
