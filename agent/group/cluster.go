package group

import (
	"iter"
	"time"
)

// Cluster is one unchanging view of the metadata, as far as groups care.
type Cluster interface {
	Topic(name string) (Topic, bool)
	TopicByID(id [16]byte) (Topic, bool)
	Topics() iter.Seq[Topic]
	// TopicsVersion changes whenever a topic appears, goes or grows, and when an ACL changes. It is never 0.
	TopicsVersion() uint64
	// Era rises with each recovery from the bucket.
	Era() int64
	// RecoveredEnd is the end of the partition as the last recovery left it.
	RecoveredEnd(topicID [16]byte, partition int32) int64
	Config() *Config
	// Timing gives the cluster's values unless the group has its own.
	Timing(group string) Timing
}

// Topic is what an assignment needs to know of a topic.
type Topic struct {
	ID         [16]byte
	Name       string
	Partitions int32
}

// Config holds the group.* and offsets.* settings.
type Config struct {
	MinSessionTimeout, MaxSessionTimeout time.Duration
	InitialRebalanceDelay                time.Duration
	MaxClassicMembers                    int

	MaxConsumerMembers int
	// Assignors names the server-side assignors on offer; the first is the default.
	Assignors                    []string
	AllowUpgrade, AllowDowngrade bool

	OffsetRetention, OffsetRetentionCheckInterval time.Duration
	CommitTimeout                                 time.Duration
	MaxOffsetMetadataBytes                        int

	MaxGroups int
}

// Timing holds the settings of the consumer protocol that a single group may override.
type Timing struct {
	SessionTimeout, HeartbeatInterval, AssignmentInterval time.Duration
}

// Client is who sent a request.
type Client struct {
	ID, Host string
	// CanDescribe decides which topics the client's regular expression may match. Nil allows all.
	CanDescribe func(topic string) bool
}

// forever stands in for settings that are too long for a Duration.
const forever = 100 * 365 * 24 * time.Hour

func millis[T int32 | int64](ms T) time.Duration {
	return time.Duration(min(int64(ms), forever.Milliseconds())) * time.Millisecond
}
