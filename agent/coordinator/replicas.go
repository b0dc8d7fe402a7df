package coordinator

import (
	"context"
	"time"

	"firn/agent/replica"
)

// Replicas is the Log of an agent.
func Replicas(manager *replica.Manager) Log { return replicaLog{manager} }

type replicaLog struct{ *replica.Manager }

func (l replicaLog) Confirm(ctx context.Context, topic string, index int32, refusal error) error {
	if !replica.IsVerdict(refusal) {
		return nil
	}
	return l.ConfirmLeader(ctx, time.Now(), topic, index)
}

func (l replicaLog) Write(w Write) error {
	guard, _ := w.Guard.(replica.Guard)
	return l.Manager.Write(replica.Write{
		Topic: w.Topic, Index: w.Index, LeaderEpoch: w.LeaderEpoch, Batch: w.Batch, Bumped: w.Bumped, Guard: guard, Timeout: w.Timeout, Done: w.Done,
	})
}
