package coordinator

import "firn/agent/replica"

// Replicas is the Log of an agent.
func Replicas(manager *replica.Manager) Log { return replicaLog{manager} }

type replicaLog struct{ *replica.Manager }

func (l replicaLog) Write(w Write) error {
	guard, _ := w.Guard.(replica.Guard)
	return l.Manager.Write(replica.Write{
		Topic: w.Topic, Index: w.Index, LeaderEpoch: w.LeaderEpoch, Batch: w.Batch, Bumped: w.Bumped, Guard: guard, Timeout: w.Timeout, Done: w.Done,
	})
}
