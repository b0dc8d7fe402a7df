package differential_test

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

func apiVersions(w *world) kmsg.Request {
	return &kmsg.ApiVersionsRequest{ClientSoftwareName: mostly(w, "test", "bad name", ""), ClientSoftwareVersion: "1", NodeID: mostly[int32](w, -1, 1)}
}

func metadata(w *world) kmsg.Request {
	byID := w.version >= 10 && w.rarely()
	return &kmsg.MetadataRequest{
		AllowAutoTopicCreation: w.rarely(), IncludeClusterAuthorizedOperations: w.flip(), IncludeTopicAuthorizedOperations: w.flip(),
		Topics: someOrAll(w, func() kmsg.MetadataRequestTopic {
			if byID {
				return kmsg.MetadataRequestTopic{TopicID: w.topicID(w.topic())}
			}
			return kmsg.MetadataRequestTopic{Topic: new(w.topic())}
		}),
	}
}

// setting is a topic's config, valid or not.
func (w *world) setting() (string, *string) {
	name, value, _ := strings.Cut(mostly(w,
		oneOf(w, "retention.ms=86400000", "retention.ms= -1 ", "cleanup.policy=compact", "cleanup.policy=compact,delete", "cleanup.policy=delete",
			"compression.type=zstd", "min.cleanable.dirty.ratio=0.25", "min.insync.replicas=1", "preallocate=TRUE", "segment.bytes=1048576",
			"cleanup.policy=", "leader.replication.throttled.replicas=0:1", "max.compaction.lag.ms=5", "min.compaction.lag.ms=10",
			"remote.storage.enable=false", "local.retention.ms=3600000", "max.decompressed.message.bytes=1000"),
		"retention.ms=soon", "retention.ms=-2", "cleanup.policy=shred", "segment.bytes=1", "max.decompressed.message.bytes=0", "max.decompressed.message.bytes=2147483647", "no.such.key=1", "compression.type=ZSTD",
		"min.cleanable.dirty.ratio=2", "min.insync.replicas=0", "compression.gzip.level=0", "leader.replication.throttled.replicas=x"), "=")
	if value == "ZSTD" {
		w.remark = dryRun
	}
	return name, mostly(w, &value, &value, nil)
}

func (w *world) replicas() []int32 {
	return mostly(w, []int32{1}, []int32{2}, []int32{1, 1}, []int32{}, []int32{-1})
}

func createTopics(w *world) kmsg.Request {
	r := &kmsg.CreateTopicsRequest{TimeoutMillis: timeoutMs, Topics: some(w, func() kmsg.CreateTopicsRequestTopic {
		t := kmsg.CreateTopicsRequestTopic{
			Topic:         oneOf(w, w.topic(), w.name("c"), w.name("d"), w.name("x.y"), w.name("x_y"), mostly(w, w.name("f"), "..", w.name(strings.Repeat("x", 250)))),
			NumPartitions: mostly[int32](w, 2, -1, 0, -2), ReplicationFactor: mostly[int16](w, 1, -1, 0, 4),
		}
		if name, value := w.setting(); w.flip() {
			t.Configs = []kmsg.CreateTopicsRequestTopicConfig{{Name: name, Value: value}}
		}
		if w.rarely() {
			t.NumPartitions, t.ReplicationFactor = mostly[int32](w, -1, 1), -1
			t.ReplicaAssignment = []kmsg.CreateTopicsRequestTopicReplicaAssignment{{Partition: mostly[int32](w, 0, 1), Replicas: w.replicas()}}
		}
		return t
	})}
	r.ValidateOnly = w.rarely() || w.remark == dryRun
	return r
}

func deleteTopics(w *world) kmsg.Request {
	r := &kmsg.DeleteTopicsRequest{TimeoutMillis: timeoutMs, TopicNames: some(w, func() string { return oneOf(w, w.topic(), w.name("c"), w.name("d")) })}
	for _, name := range r.TopicNames {
		type topic = kmsg.DeleteTopicsRequestTopic
		r.Topics = append(r.Topics, mostly(w, oneOf(w, topic{Topic: &name}, topic{TopicID: w.topicID(name)}), topic{}, topic{Topic: &name, TopicID: w.topicID(name)}))
	}
	return r
}

func createPartitions(w *world) kmsg.Request {
	return &kmsg.CreatePartitionsRequest{TimeoutMillis: timeoutMs, ValidateOnly: w.rarely(), Topics: some(w, func() kmsg.CreatePartitionsRequestTopic {
		return kmsg.CreatePartitionsRequestTopic{
			Topic: w.topic(), Count: oneOf[int32](w, 0, 2, 3, 3, 4), Assignment: oneOf(w, nil, []kmsg.CreatePartitionsRequestTopicAssignment{{Replicas: w.replicas()}}),
		}
	})}
}

func describeTopicPartitions(w *world) kmsg.Request {
	r := &kmsg.DescribeTopicPartitionsRequest{
		ResponsePartitionLimit: oneOf[int32](w, 2000, 2, 1, 0),
		Cursor:                 oneOf(w, nil, nil, &kmsg.DescribeTopicPartitionsRequestCursor{Topic: w.topic(), Partition: w.partition()}),
		Topics: atLeastOne(some(w, func() kmsg.DescribeTopicPartitionsRequestTopic {
			return kmsg.DescribeTopicPartitionsRequestTopic{Topic: w.topic()}
		}),
			kmsg.DescribeTopicPartitionsRequestTopic{Topic: w.name("a")}),
	}
	if slices.ContainsFunc(r.Topics, func(t kmsg.DescribeTopicPartitionsRequestTopic) bool { return t.Topic == "" }) {
		w.remark = emptyName
	}
	return r
}

const emptyName = " with an empty name"

func describeConfigs(w *world) kmsg.Request {
	type resource = kmsg.DescribeConfigsRequestResource
	return &kmsg.DescribeConfigsRequest{IncludeSynonyms: w.flip(), IncludeDocumentation: w.rarely(), Resources: some(w, func() resource {
		name, _ := w.setting()
		broker := resource{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: mostly(w, oneOf(w, "1", ""), "2", "x"), ConfigNames: oneOf(w, nil, defaultNames)}
		if w.alone && w.flip() {
			return broker
		}
		return mostly(w,
			resource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: w.topic(), ConfigNames: oneOf(w, nil, []string{name}, []string{})},
			resource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: w.topic(), ConfigNames: oneOf(w, nil, []string{"consumer.heartbeat.interval.ms"})},
			resource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: w.topic()}, broker,
			resource{ResourceType: oneOf[kmsg.ConfigResourceType](w, 8, 16), ResourceName: "1", ConfigNames: []string{"no.such.key"}})
	})}
}

// defaultNames are the broker settings that episodes change.
var defaultNames = []string{"log.retention.ms", "log.cleanup.policy", "message.max.bytes", "log.roll.ms", "leader.replication.throttled.rate", "no.such.key"}

func (w *world) restoreDefaults() {
	var deletions []kmsg.IncrementalAlterConfigsRequestResourceConfig
	for _, name := range defaultNames {
		deletions = append(deletions, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: name, Op: kmsg.IncrementalAlterConfigOpDelete})
	}
	for _, broker := range []string{"", "1"} {
		w.admin(&kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{
			{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: broker, Configs: deletions},
		}})
	}
}

// alteration is a change to one config of a topic, of a group or of the brokers.
type alteration struct {
	kind           kmsg.ConfigResourceType
	resource, name string
	value          *string
}

func (w *world) alterations() []alteration {
	if w.alone && w.flip() {
		return []alteration{w.brokerAlteration()}
	}
	return perTopic(w, func(resource string) alteration {
		if w.rarely() {
			return alteration{kmsg.ConfigResourceTypeGroupConfig, resource, mostly(w, "consumer.heartbeat.interval.ms", "no.such.key"), new(oneOf(w, "6000", "1", "x"))}
		}
		name, value := w.setting()
		return alteration{kmsg.ConfigResourceTypeTopic, resource, name, value}
	})
}

func (w *world) brokerAlteration() alteration {
	change := func(broker, setting string) alteration {
		name, value, _ := strings.Cut(setting, "=")
		return alteration{kmsg.ConfigResourceTypeBroker, broker, name, &value}
	}
	if w.random.IntN(4) == 0 {
		w.remark = dryRun
		return oneOf(w, change("1", "log.retention.ms=86400000"), change("", "no.such.key=1"), change("", "offsets.retention.minutes=5"))
	}
	return oneOf(w, change("", "log.retention.ms=86400000"), change("", "log.retention.ms=soon"), change("", "log.cleanup.policy=compact"),
		change("", "message.max.bytes=500000"), change("", "log.roll.ms=3600000"), change("1", "leader.replication.throttled.rate=1000000"))
}

// dryRun marks a change that only one of the brokers may accept. It is only validated, so that they stay alike.
const dryRun = " in a dry run"

func alterConfigs(w *world) kmsg.Request {
	r := new(kmsg.AlterConfigsRequest)
	for _, a := range w.alterations() {
		configs := slices.Repeat([]kmsg.AlterConfigsRequestResourceConfig{{Name: a.name, Value: a.value}}, mostly(w, 1, 0, 2))
		if a.kind == kmsg.ConfigResourceTypeBroker && a.resource == "" { // Kafka lets nobody remove it
			configs = append(configs, kmsg.AlterConfigsRequestResourceConfig{Name: minISR, Value: new("1")})
		}
		r.Resources = append(r.Resources, kmsg.AlterConfigsRequestResource{ResourceType: a.kind, ResourceName: a.resource, Configs: configs})
	}
	r.ValidateOnly = w.rarely() || w.remark == dryRun
	return r
}

func incrementalAlterConfigs(w *world) kmsg.Request {
	r := new(kmsg.IncrementalAlterConfigsRequest)
	for _, a := range w.alterations() {
		op := oneOf[kmsg.IncrementalAlterConfigOp](w, 0, 0, 0, 0, 1, 2, 3)
		if op >= kmsg.IncrementalAlterConfigOpAppend && a.name == "cleanup.policy" && a.value != nil && *a.value == "" {
			w.remark = dryRun
		}
		configs := slices.Repeat([]kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: a.name, Value: a.value, Op: op}}, mostly(w, 1, 0, 2))
		r.Resources = append(r.Resources, kmsg.IncrementalAlterConfigsRequestResource{ResourceType: a.kind, ResourceName: a.resource, Configs: configs})
	}
	r.ValidateOnly = w.rarely() || w.remark == dryRun
	return r
}

func listConfigResources(w *world) kmsg.Request {
	return &kmsg.ListConfigResourcesRequest{ResourceTypes: some(w, func() int8 { return oneOf[int8](w, 2, 4, 16, 32, 99) })}
}

func describeCluster(w *world) kmsg.Request {
	return &kmsg.DescribeClusterRequest{IncludeClusterAuthorizedOperations: w.flip(), EndpointType: oneOf[int8](w, 1, 1, 2, 9), IncludeFencedBrokers: w.flip()}
}

func describeQuorum(w *world) kmsg.Request {
	return &kmsg.DescribeQuorumRequest{Topics: []kmsg.DescribeQuorumRequestTopic{
		{Topic: mostly(w, "__cluster_metadata", w.name("a")), Partitions: []kmsg.DescribeQuorumRequestTopicPartition{{Partition: w.partition()}}},
	}}
}

func electLeaders(w *world) kmsg.Request {
	return &kmsg.ElectLeadersRequest{ElectionType: oneOf[int8](w, 0, 1), TimeoutMillis: timeoutMs, Topics: mostly(w, perTopic(w, func(topic string) kmsg.ElectLeadersRequestTopic {
		return kmsg.ElectLeadersRequestTopic{Topic: topic, Partitions: w.partitions()}
	}), nil)}
}

func alterReassignments(w *world) kmsg.Request {
	type partition = kmsg.AlterPartitionAssignmentsRequestTopicPartition
	return &kmsg.AlterPartitionAssignmentsRequest{
		TimeoutMillis: timeoutMs, AllowReplicationFactorChange: w.flip(), Topics: perTopic(w, func(topic string) kmsg.AlterPartitionAssignmentsRequestTopic {
			return kmsg.AlterPartitionAssignmentsRequestTopic{Topic: topic, Partitions: perPartition(w, func(p int32) partition {
				return partition{Partition: p, Replicas: oneOf(w, w.replicas(), w.replicas(), nil)}
			})}
		}),
	}
}

func listReassignments(w *world) kmsg.Request {
	return &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: timeoutMs, Topics: someOrAll(w, func() kmsg.ListPartitionReassignmentsRequestTopic {
		return kmsg.ListPartitionReassignmentsRequestTopic{Topic: w.topic(), Partitions: w.partitions()}
	})}
}

// updateFeatures asks for nothing that Kafka would change.
func updateFeatures(w *world) kmsg.Request {
	return &kmsg.UpdateFeaturesRequest{TimeoutMillis: timeoutMs, ValidateOnly: w.flip(), FeatureUpdates: []kmsg.UpdateFeaturesRequestFeatureUpdate{{
		Feature: mostly(w, "transaction.version", "no.such.feature"), MaxVersionLevel: oneOf[int16](w, 2, 2, 1, 9), UpgradeType: 1,
	}}}
}

func describeLogDirs(w *world) kmsg.Request {
	return &kmsg.DescribeLogDirsRequest{Topics: perTopic(w, func(topic string) kmsg.DescribeLogDirsRequestTopic {
		return kmsg.DescribeLogDirsRequestTopic{Topic: topic, Partitions: w.partitions()}
	})}
}

func alterReplicaLogDirs(w *world) kmsg.Request {
	return &kmsg.AlterReplicaLogDirsRequest{Dirs: []kmsg.AlterReplicaLogDirsRequestDir{{
		Dir: oneOf(w, w.node.LogDir, w.node.LogDir, "/elsewhere"), Topics: perTopic(w, func(topic string) kmsg.AlterReplicaLogDirsRequestDirTopic {
			return kmsg.AlterReplicaLogDirsRequestDirTopic{Topic: topic, Partitions: w.partitions()}
		}),
	}}}
}
