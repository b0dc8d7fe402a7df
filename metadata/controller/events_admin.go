package controller

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
)

// CreateTopics fills Result.Topics, one for each topic, also under ValidateOnly.
type CreateTopics struct {
	Topics       []NewTopic
	ValidateOnly bool
}

// NewTopic is one topic to make. With the name of an internal topic and nothing else, it makes that topic.
type NewTopic struct {
	// ID is random, from NewTopicID. Repeating an event with the same ID succeeds.
	ID   [16]byte
	Name string
	// Partitions and ReplicationFactor are -1 for the default, and must be -1 with Assignments.
	Partitions        int32
	ReplicationFactor int16
	Assignments       []Assignment
	Configs           map[string]string
}

// Assignment places one partition by hand.
type Assignment struct {
	Index    int32
	Replicas []int32
}

// EnsureInternalTopic makes a coordinator's topic unless it exists. ID is random, from NewTopicID.
type EnsureInternalTopic struct {
	Name string
	ID   [16]byte
}

// DeleteTopics fills the name and id of Result.Topics, one for each topic.
type DeleteTopics struct {
	Topics []TopicRef
}

// TopicRef names a topic by ID, or by Name if ID is zero.
type TopicRef struct {
	ID   [16]byte
	Name string
}

// CreatePartitions grows topics.
type CreatePartitions struct {
	Topics       []NewPartitions
	ValidateOnly bool
}

// NewPartitions grows one topic to Count partitions. Assignments, unless nil, places each new one.
type NewPartitions struct {
	Name        string
	Count       int32
	Assignments [][]int32
}

// AlterConfigs changes topic configs and the cluster's dynamic defaults. It has one error for each resource.
type AlterConfigs struct {
	Resources []ConfigResource
	// Replace drops every key that is not named, as Kafka's older AlterConfigs does.
	Replace      bool
	ValidateOnly bool
}

// ConfigResource is a topic, a group, or the cluster's defaults.
type ConfigResource struct {
	Cluster bool
	Topic   string
	Group   *string
	Changes []ConfigChange
}

// ConfigChange sets, deletes, appends to or subtracts from one key.
type ConfigChange struct {
	Key   string
	Op    kmsg.IncrementalAlterConfigOp
	Value *string
}

// DeleteRecords raises log starts. The leader has checked each offset against its high watermark.
type DeleteRecords struct {
	Partitions []LogStart
}

// LogStart is the first offset that a partition is to keep.
type LogStart struct {
	TopicID     [16]byte
	Index       int32
	LeaderEpoch int32
	Offset      int64
}

// TopicPartition names a partition as clients do.
type TopicPartition struct {
	Topic string
	Index int32
}

// ElectLeaders fills Result.Partitions, to which the errors belong.
// With All, it leaves out the partitions that need no election.
type ElectLeaders struct {
	Unclean    bool
	All        bool
	Partitions []TopicPartition
}

// Reassign starts, replaces or cancels moves.
type Reassign struct {
	Partitions []Reassignment
	// KeepReplicationFactor refuses a move that would change the number of copies.
	KeepReplicationFactor bool
}

// Reassignment moves a partition to Replicas. Nil cancels its move.
type Reassignment struct {
	Topic    string
	Index    int32
	Replicas []int32
}

// ProducerIDBlock is the number of producer ids in one allocation.
const ProducerIDBlock = 1000

// AllocateProducerIDs reserves ProducerIDBlock ids, from Result.FirstProducerID.
type AllocateProducerIDs struct{}

// CreateACLs adds rules. One that exists is no error.
type CreateACLs struct {
	ACLs []metadata.ACL
}

// DeleteACLs removes every rule that a filter matches, and fills Result.ACLs, one list for each filter.
type DeleteACLs struct {
	Filters []ACLFilter
}

// ACLFilter is Kafka's: nil and the ANY values match everything. Validate and Matches serve DescribeAcls too.
type ACLFilter struct {
	ResourceType kmsg.ACLResourceType
	ResourceName *string
	PatternType  kmsg.ACLResourcePatternType
	Principal    *string
	Host         *string
	Operation    kmsg.ACLOperation
	Permission   kmsg.ACLPermissionType
}

// AlterUsers changes SCRAM credentials. As in Kafka, a user may appear only once.
type AlterUsers struct {
	Changes []UserChange
}

// UserChange sets a credential, or deletes it if Credential is nil.
type UserChange struct {
	Name       string
	Mechanism  metadata.Mechanism
	Credential *metadata.Credential
}

// AlterQuotas changes client quotas.
type AlterQuotas struct {
	Changes      []QuotaChange
	ValidateOnly bool
}

// QuotaChange sets and removes limits of one entity.
type QuotaChange struct {
	Entity metadata.QuotaEntity
	Set    map[string]float64
	Remove []string
}
