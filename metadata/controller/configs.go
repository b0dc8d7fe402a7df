package controller

import (
	"cmp"
	"maps"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/settings"
	"firn/wire/kafkaerr"
)

func (e AlterConfigs) decide(d *decision) {
	name := func(r ConfigResource) string {
		if r.Cluster {
			return "cluster"
		}
		if r.Group != nil {
			return "group " + *r.Group
		}
		return "topic " + r.Topic
	}
	mentions := occurrences(e.Resources, name)
	before, groupRoom := d.img, maxEntries-size(d.img.GroupConfigs())
	for _, resource := range e.Resources {
		switch malformed := resource.Validate(); {
		case mentions[name(resource)] > 1:
			d.answer(kafkaerr.New(kerr.InvalidRequest, "Each resource must appear at most once."))
		case malformed != nil:
			d.answer(malformed)
		case resource.Group != nil:
			d.answer(e.alterGroup(d, resource, &groupRoom))
		case resource.Cluster:
			d.answer(e.alterCluster(d, resource))
		default:
			d.answer(e.alterTopic(d, resource))
		}
	}
	if e.ValidateOnly {
		d.records = nil
		return
	}
	changed, _ := d.img.ChangedTopics(before)
	for _, t := range changed {
		for index := range int32(len(t.Partitions)) {
			d.edit(t, index, d.fitCopies)
		}
	}
}

// Validate finds the faults that need no look at the cluster.
func (r ConfigResource) Validate() error {
	mentions := occurrences(r.Changes, func(c ConfigChange) string { return c.Key })
	for _, change := range r.Changes {
		switch {
		case mentions[change.Key] > 1:
			return kafkaerr.New(kerr.InvalidRequest, "The config %q is named more than once.", change.Key)
		case change.Value == nil && change.Op != kmsg.IncrementalAlterConfigOpDelete:
			return kafkaerr.New(kerr.InvalidRequest, "The config %q needs a value.", change.Key)
		}
	}
	return nil
}

func (e AlterConfigs) alterCluster(d *decision, resource ConfigResource) error {
	configs, err := e.merge(d.img.Cluster.Dynamic, resource.Changes, d.img.Layers().AlterDynamic)
	if err != nil {
		return err
	}
	if e.Replace {
		maps.Copy(configs, d.img.Layers().OfAllAgents())
	}
	if err := settings.ValidateDynamic(configs); err != nil {
		return err
	}
	d.editCluster(func(c *metadata.Cluster) { c.Dynamic = configs })
	return nil
}

func (e AlterConfigs) alterTopic(d *decision, resource ConfigResource) (err error) {
	// As in Kafka, what is wrong with the configs is told even of a topic that does not exist.
	old := cmp.Or(d.img.Topic(resource.Topic), &metadata.Topic{Name: resource.Topic})
	t := *old
	if t.Configs, err = e.merge(old.Configs, resource.Changes, d.img.Layers().AlterTopic); err != nil {
		return err
	}
	if t.Name == "" {
		return kafkaerr.New(kerr.InvalidRequest, "Name a topic; the defaults of all topics are broker settings.")
	}
	if err := cmp.Or(CheckTopicName(t.Name), checkTopicConfigs(d.img, &t)); err != nil {
		return err
	}
	if d.img.Topic(t.Name) == nil {
		return unknownTopic(t.Name)
	}
	if !maps.Equal(t.Configs, old.Configs) {
		d.write(t.Record())
	}
	return nil
}

func checkTopicConfigs(img *metadata.Image, t *metadata.Topic) error {
	if err := settings.ValidateTopic(t.Configs); err != nil || !metadata.IsInternal(t.Name) {
		return err
	}
	if resolved := img.Layers().Topic(t.Configs); t.Configs["cleanup.policy"] == "" || resolved.Delete || !resolved.Compact {
		return kafkaerr.New(kerr.InvalidConfig, "%s must keep cleanup.policy=compact, or it would lose the state of groups or transactions.", t.Name)
	}
	return nil
}

type alterFunc func(configs map[string]string, op kmsg.IncrementalAlterConfigOp, key, value string) error

// merge applies changes to a copy of configs.
func (e AlterConfigs) merge(configs map[string]string, changes []ConfigChange, alter alterFunc) (map[string]string, error) {
	merged := map[string]string{}
	if !e.Replace {
		maps.Copy(merged, configs)
	}
	for _, change := range changes {
		if err := alter(merged, change.Op, change.Key, *cmp.Or(change.Value, new(""))); err != nil {
			return nil, err
		}
	}
	return merged, nil
}
