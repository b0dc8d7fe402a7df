package api

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/replica"
)

// describeLogDirs reports the bytes on this agent's disk, and not those in the bucket.
func (c *call) describeLogDirs(req *kmsg.DescribeLogDirsRequest) kmsg.Response {
	if !c.allowCluster(kmsg.ACLOperationDescribe) {
		return &kmsg.DescribeLogDirsResponse{ErrorCode: kerr.ClusterAuthorizationFailed.Code}
	}
	asked := map[fetchKey]bool{}
	for _, t := range req.Topics {
		for _, index := range t.Partitions {
			asked[fetchKey{topicRef{name: t.Topic}, index}] = true
		}
	}
	c.awaitTurn()
	statuses := c.Replicas.Status()
	slices.SortFunc(statuses, func(a, b replica.PartitionStatus) int {
		return cmp.Or(cmp.Compare(a.Topic, b.Topic), cmp.Compare(a.Index, b.Index))
	})
	usage := c.Replicas.Store().Usage()
	dir := kmsg.DescribeLogDirsResponseDir{Dir: c.Replicas.Dir(), TotalBytes: usage.TotalBytes, UsableBytes: usage.FreeBytes}
	for _, s := range statuses {
		if req.Topics != nil && !asked[fetchKey{topicRef{name: s.Topic}, s.Index}] {
			continue
		}
		if n := len(dir.Topics); n == 0 || dir.Topics[n-1].Topic != s.Topic {
			dir.Topics = append(dir.Topics, kmsg.DescribeLogDirsResponseDirTopic{Topic: s.Topic})
		}
		topic := &dir.Topics[len(dir.Topics)-1]
		topic.Partitions = append(topic.Partitions, kmsg.DescribeLogDirsResponseDirTopicPartition{Partition: s.Index, Size: s.DiskBytes})
	}
	return &kmsg.DescribeLogDirsResponse{Dirs: []kmsg.DescribeLogDirsResponseDir{dir}}
}
