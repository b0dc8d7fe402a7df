package clients_test

import (
	"context"
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

func TestO4G6ARecreatedTopicStartsAfreshOnAnAgentThatMissedItsDeletion(t *testing.T) {
	f := harness.StartFirn(t, harness.FirnOptions{Agents: 3, Settings: harness.QuickGroups})
	f.WaitVoters()
	write := func(values ...string) {
		producer := f.Client(kgo.DefaultProduceTopic("orders"))
		defer producer.Close()
		for _, value := range values {
			require.NoError(t, producer.ProduceSync(t.Context(), kgo.StringRecord(value)).FirstErr())
		}
	}
	f.CreateTopic("orders", 1)
	write("old", "old", "old")
	consume(t, f.Cluster, "billing", 3)

	absent, admin := f.Nodes[2], f.Admin()
	absent.Kill()
	harness.Eventually(t, "the topic is made again", func(ctx context.Context) error {
		if _, err := admin.DeleteTopics(ctx, "orders"); err != nil {
			return err
		}
		_, err := admin.CreateTopic(ctx, 1, -1, nil, "orders")
		return err
	})
	write("new", "newer")
	absent.Start()

	harness.Eventually(t, "the returning agent is the only replica", func(ctx context.Context) error {
		metadata, err := admin.Metadata(ctx, "orders")
		p := metadata.Topics["orders"].Partitions[0]
		if err != nil || f.NodeOf(metadata, p.Leader) == absent {
			return err
		}
		var move kadm.AlterPartitionAssignmentsReq
		for _, b := range metadata.Brokers {
			if f.NodeOf(metadata, b.NodeID) == absent {
				move.Assign("orders", 0, []int32{b.NodeID})
			}
		}
		moved, err := admin.AlterPartitionAssignments(ctx, move)
		return fmt.Errorf("not yet: %v", []any{p, moved, err})
	})
	require.Equal(t, []string{"new", "newer"}, consume(t, f.Cluster, "billing", 2))
}
