package controller

import (
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

func (e AlterConfigs) alterGroup(d *decision, resource ConfigResource, room *int) error {
	id, layers := *resource.Group, d.img.Layers()
	if id == "" {
		return kafkaerr.New(kerr.InvalidRequest, "Default group resources are not allowed.")
	}
	if len(id) > maxNameBytes {
		return tooLong("The id of a group with configs")
	}
	old := d.img.ConfigsOfGroup(id)
	configs, err := e.merge(old, resource.Changes, layers.AlterGroup)
	if err == nil {
		err = layers.ValidateGroup(configs)
	}
	if err != nil || maps.Equal(configs, old) {
		return err
	}
	if old == nil {
		if err := takeRoom(room, "groups with configs"); err != nil {
			return err
		}
	}
	d.write((&metadata.GroupConfig{Group: id, Configs: configs}).Record())
	return nil
}
