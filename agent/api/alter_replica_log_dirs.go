package api

import (
	"path/filepath"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

// alterReplicaLogDirs answers as a Kafka broker with one log folder does: a replica can only stay where it is.
func (c *call) alterReplicaLogDirs(req *kmsg.AlterReplicaLogDirsRequest) kmsg.Response {
	resp := kmsg.NewPtrAlterReplicaLogDirsResponse()
	allowed := c.allowCluster(kmsg.ACLOperationAlter)
	for _, dir := range req.Dirs {
		for _, t := range dir.Topics {
			out := kmsg.AlterReplicaLogDirsResponseTopic{Topic: t.Topic}
			for _, index := range t.Partitions {
				var err error
				switch p := c.image.Topic(t.Topic).Partition(index); {
				case !allowed:
					err = kerr.ClusterAuthorizationFailed
				case filepath.Clean(dir.Dir) != c.Replicas.Dir():
					err = kerr.LogDirNotFound
				case p == nil:
					err = kerr.UnknownTopicOrPartition
				case !slices.Contains(p.Replicas, c.Fleet.ID()):
					err = kerr.ReplicaNotAvailable
				}
				out.Partitions = append(out.Partitions, kmsg.AlterReplicaLogDirsResponseTopicPartition{Partition: index, ErrorCode: kafkaerr.Code(err)})
			}
			resp.Topics = append(resp.Topics, out)
		}
	}
	return resp
}
