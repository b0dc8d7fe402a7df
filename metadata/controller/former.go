package controller

import (
	"slices"

	"firn/metadata"
)

// maxFormerTopics bounds Cluster.Former.
const maxFormerTopics = 100

// firstLeaderEpoch is where a topic's new partitions start. librdkafka keeps its epochs when a topic is deleted and made again,
// and ignores a leader with a lower one, so its producer would go on writing to the old leader.
func firstLeaderEpoch(former []metadata.FormerTopic, name string) int32 {
	for _, old := range former {
		if old.Name == name {
			return old.LeaderEpoch
		}
	}
	return 0
}

// withFormer notes the highest leader epoch of a topic that is being deleted.
func withFormer(former []metadata.FormerTopic, t *metadata.Topic) []metadata.FormerTopic {
	var epoch int32
	for _, p := range t.Partitions {
		epoch = max(epoch, p.LeaderEpoch)
	}
	if epoch == 0 {
		return former
	}
	former = slices.DeleteFunc(slices.Clone(former), func(old metadata.FormerTopic) bool { return old.Name == t.Name })
	former = append(former, metadata.FormerTopic{Name: t.Name, LeaderEpoch: epoch})
	return former[max(0, len(former)-maxFormerTopics):]
}
