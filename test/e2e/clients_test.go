package e2e_test

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"firn/test/harness"
)

// codecs is in the order of their numbers in a batch's attributes.
var codecs = []struct {
	name  string
	franz kgo.CompressionCodec
}{
	{"none", kgo.NoCompression()},
	{"gzip", kgo.GzipCompression()},
	{"snappy", kgo.SnappyCompression()},
	{"lz4", kgo.Lz4Compression()},
	{"zstd", kgo.ZstdCompression()},
}

func TestKcat(t *testing.T) {
	c := harness.StartCluster(t, 1, noRebalanceDelay)
	values := numbered("kcat", 2000)

	t.Run("W2 batches are stored compressed", func(t *testing.T) {
		for number, codec := range codecs {
			c.Kcat("-P", "-t", codec.name, "-X", "compression.codec="+codec.name, "-X", "enable.idempotence=true").WithStdin(asLines(values)).Output(t)
			require.Equal(t, asLines(values), c.Kcat("-C", "-t", codec.name, "-e", "-X", "check.crcs=true").Output(t))
			stored := poll(t, c.Client(kgo.ConsumeTopics(codec.name)), len(values))
			require.EqualValues(t, number, stored[len(values)/2].Attrs.CompressionType(), codec.name)
		}
	})
	t.Run("W1 an empty partition ends at once", func(t *testing.T) {
		c.CreateTopic("empty", 2)
		require.Empty(t, c.Kcat("-C", "-t", "empty", "-e").Output(t))
		require.Contains(t, c.Kcat("-L").Output(t), `topic "empty" with 2 partitions`)
	})
	t.Run("keys, headers and tombstones", func(t *testing.T) {
		c.Kcat("-P", "-t", "keyed", "-K", ":", "-Z", "-H", "origin=kcat").WithStdin("a:1\nb:\n").Output(t)
		require.Equal(t, "a 1 origin=kcat\nb NULL origin=kcat\n", c.Kcat("-C", "-t", "keyed", "-e", "-Z", "-f", `%k %s %h\n`).Output(t))
	})
	t.Run("a group resumes where it left off", func(t *testing.T) {
		c.CreateTopic("grouped", 3)
		for _, half := range [][]string{values[:1000], values[1000:]} {
			write(t, c, "grouped", half)
			require.Equal(t, half, sortedLines(c.Kcat("-G", "kcat", "-e", "-X", "auto.offset.reset=earliest", "grouped").Output(t)))
		}
	})
}

func TestFranzGoWritesAtEveryAcksLevel(t *testing.T) {
	c := harness.StartCluster(t, 1)
	for name, acks := range map[string]kgo.Acks{"none": kgo.NoAck(), "leader": kgo.LeaderAck(), "all": kgo.AllISRAcks()} {
		c.CreateTopic(name, 1)
		values := numbered(name, 1000)
		write(t, c, name, values, kgo.RequiredAcks(acks), kgo.DisableIdempotentWrite())
		require.Equal(t, values, read(t, c, name, len(values)))
	}
}

func TestFranzGoMembersShareATopicAndTakeOverFromALeaver(t *testing.T) {
	c := harness.StartCluster(t, 1, noRebalanceDelay)
	for name, balancer := range map[string]kgo.GroupBalancer{"eager": kgo.RangeBalancer(), "cooperative": kgo.CooperativeStickyBalancer()} {
		t.Run(name, func(t *testing.T) {
			c.CreateTopic(name, 4)
			join := func() *kgo.Client {
				return c.Client(kgo.ConsumerGroup(name), kgo.ConsumeTopics(name), kgo.Balancers(balancer), kgo.HeartbeatInterval(100*time.Millisecond))
			}
			first, second, admin := join(), join(), c.Admin()
			harness.Eventually(t, "each member has two partitions", func(ctx context.Context) error {
				groups, err := admin.DescribeGroups(ctx, name)
				if group := groups[name]; err != nil || group.State != "Stable" || len(group.Members) != 2 || !allHave(group, 2) {
					return fmt.Errorf("the group is %+v", []any{group, err})
				}
				return nil
			})
			spread := kgo.RecordPartitioner(kgo.RoundRobinPartitioner())
			write(t, c, name, numbered("before", 400), spread)
			seen := map[string]bool{}
			for _, member := range []*kgo.Client{first, second} {
				for _, r := range poll(t, member, 200) {
					seen[string(r.Value)] = true
				}
				require.NoError(t, member.CommitUncommittedOffsets(patiently(t)))
			}
			require.Len(t, seen, 400)

			second.Close()
			write(t, c, name, numbered("after", 400), spread)
			for _, r := range poll(t, first, 400) {
				require.True(t, strings.HasPrefix(string(r.Value), "after"), "%s was read again", r.Value)
			}
		})
	}
}

func allHave(group kadm.DescribedGroup, partitions int) bool {
	for _, member := range group.Members {
		assigned, ok := member.Assigned.AsConsumer()
		if !ok || len(assigned.Topics) != 1 || len(assigned.Topics[0].Partitions) != partitions {
			return false
		}
	}
	return true
}
