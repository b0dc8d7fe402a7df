package replica

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/tier"
	"firn/wire/kafkaerr"
)

func name(id tier.ID) string { return fmt.Sprintf("%s-%d", id.Topic, id.Index) }

func notLeader(id tier.ID) error {
	return kafkaerr.New(kerr.NotLeaderForPartition, "this agent does not lead %s now; refresh metadata and retry", name(id))
}

func storageError(id tier.ID, cause error) error {
	return kafkaerr.New(kerr.KafkaStorageError, "the disk failed for %s: %v", name(id), cause)
}

func (p *Partition) shortage() string {
	return fmt.Sprintf("%s has %d replicas in sync and min.insync.replicas is %d; start more agents, "+
		"or accept fewer copies with: firn topic alter %s --replicas %d",
		name(p.id), len(p.state.ISR), p.topic.MinISROf(p.state), p.id.Topic, len(p.state.ISR))
}
