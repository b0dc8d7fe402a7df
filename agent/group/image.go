package group

import (
	"iter"
	"slices"
	"time"

	"firn/metadata"
)

// imageView is a Cluster on one Image.
type imageView struct {
	image         *metadata.Image
	topicsVersion uint64
	config        Config
}

// viewOf follows previous, which may be nil, and reports whether a topic has been deleted since.
func viewOf(image *metadata.Image, previous *imageView) (view *imageView, deletions bool) {
	view = &imageView{image: image, topicsVersion: 1, config: configOf(image)}
	if previous == nil {
		return view, false
	}
	changed, deleted := image.ChangedTopics(previous.image)
	grown := slices.ContainsFunc(changed, func(topic *metadata.Topic) bool {
		old := previous.image.TopicByID(topic.ID)
		return old == nil || len(old.Partitions) != len(topic.Partitions)
	})
	view.topicsVersion = previous.topicsVersion
	if grown || len(deleted) > 0 || !image.SameACLs(previous.image) {
		view.topicsVersion++
	}
	return view, len(deleted) > 0
}

func configOf(image *metadata.Image) Config {
	s := image.Settings()
	policy := s.GroupConsumerMigrationPolicy
	config := Config{
		MinSessionTimeout: millis(s.GroupMinSessionTimeoutMs), MaxSessionTimeout: millis(s.GroupMaxSessionTimeoutMs),
		InitialRebalanceDelay: millis(s.GroupInitialRebalanceDelayMs),
		MaxClassicMembers:     s.GroupMaxSize, MaxConsumerMembers: s.GroupConsumerMaxSize,
		Assignors:                    s.GroupConsumerAssignors,
		AllowUpgrade:                 policy == "bidirectional" || policy == "upgrade",
		AllowDowngrade:               policy == "bidirectional" || policy == "downgrade",
		OffsetRetention:              time.Duration(min(s.OffsetsRetentionMinutes, int64(forever/time.Minute))) * time.Minute,
		OffsetRetentionCheckInterval: millis(s.OffsetsRetentionCheckIntervalMs),
		CommitTimeout:                millis(s.OffsetsCommitTimeoutMs),
		MaxOffsetMetadataBytes:       s.OffsetMetadataMaxBytes,
		MaxGroups:                    s.FirnMaxGroups,
	}
	if len(config.Assignors) == 0 {
		config.Assignors = []string{"uniform"}
	}
	return config
}

func topicOf(topic *metadata.Topic) (Topic, bool) {
	if topic == nil {
		return Topic{}, false
	}
	return Topic{ID: topic.ID, Name: topic.Name, Partitions: int32(len(topic.Partitions))}, true
}

func (v *imageView) Topic(name string) (Topic, bool)     { return topicOf(v.image.Topic(name)) }
func (v *imageView) TopicByID(id [16]byte) (Topic, bool) { return topicOf(v.image.TopicByID(id)) }
func (v *imageView) TopicsVersion() uint64               { return v.topicsVersion }
func (v *imageView) Era() int64                          { return v.image.Cluster.Era }
func (v *imageView) Config() *Config                     { return &v.config }

func (v *imageView) Topics() iter.Seq[Topic] {
	return func(yield func(Topic) bool) {
		for stored := range v.image.Topics() {
			if topic, _ := topicOf(stored); !yield(topic) {
				return
			}
		}
	}
}

func (v *imageView) RecoveredEnd(topicID [16]byte, index int32) int64 {
	if partition := v.image.TopicByID(topicID).Partition(index); partition != nil {
		return partition.RecoveredEnd
	}
	return 0
}

func (v *imageView) Timing(group string) Timing {
	if configs := v.image.ConfigsOfGroup(group); configs != nil {
		own := v.image.Layers().Group(configs)
		return Timing{millis(own.SessionTimeoutMs), millis(own.HeartbeatIntervalMs), millis(own.AssignmentIntervalMs)}
	}
	s := v.image.Settings()
	return Timing{millis(s.GroupConsumerSessionTimeoutMs), millis(s.GroupConsumerHeartbeatIntervalMs), millis(s.GroupConsumerAssignmentIntervalMs)}
}
