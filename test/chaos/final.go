package chaos

import (
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// readFinalState completes the history from a cluster that nobody writes to, and kills it.
func (h *History) readFinalState(t harness.T, c *harness.Cluster) {
	admin := c.Admin()
	h.awaitStableEnds(t, admin)
	h.readLogs(t, c)
	harness.Eventually(t, "the copiers' offsets are read", func(ctx context.Context) error {
		offsets, err := admin.FetchOffsets(kadm.RequireStable(ctx), copierGroup)
		h.Copies = nil
		for i := range int32(partitionsPerTopic) {
			committed, _ := offsets.Lookup(hotTopic, i)
			h.Copies = append(h.Copies, Copy{Partition{hotTopic, i}, Partition{copiesTopic, i}, committed.At})
		}
		return errors.Join(err, offsets.Error())
	})

	metadata := c.WaitInSync(allTopics...)
	for _, node := range c.Nodes {
		node.Kill()
	}
	h.Replicas = map[Partition][]Replica{}
	stored := 0
	metadata.Topics.EachPartition(func(detail kadm.PartitionDetail) {
		p := Partition{detail.Topic, detail.Partition}
		for _, id := range detail.ISR {
			node := c.NodeOf(metadata, id)
			require.NotNil(t, node, "%v has the absent agent %d in its ISR", p, id)
			batches := readBatches(t, filepath.Join(node.LogDir, p.String()))
			// A replica that took over from the bucket may rightly hold nothing.
			h.Replicas[p] = append(h.Replicas[p], Replica{node.Name, batches})
			stored += len(batches)
		}
	})
	require.Positive(t, stored, "found no segment files to compare")
}

// awaitStableEnds gives abandoned transactions ample time to be aborted.
func (h *History) awaitStableEnds(t harness.T, admin *kadm.Client) {
	deadline := time.Now().Add(6 * transactionTimeout)
	harness.Eventually(t, "end offsets are read", func(ctx context.Context) error {
		stable, stableErr := admin.ListCommittedOffsets(ctx, allTopics...)
		ends, endsErr := admin.ListEndOffsets(ctx, allTopics...)
		if err := errors.Join(stableErr, endsErr, stable.Error(), ends.Error()); err != nil {
			return err
		}
		h.Ends = map[Partition]Ends{}
		ends.Each(func(end kadm.ListedOffset) {
			h.Ends[Partition{end.Topic, end.Partition}] = Ends{stable[end.Topic][end.Partition].Offset, end.Offset}
		})
		open := slices.ContainsFunc(slices.Collect(maps.Values(h.Ends)), func(e Ends) bool { return e.Stable != e.Committed })
		if open && time.Now().Before(deadline) {
			return errors.New("a transaction is open")
		}
		return nil
	})
	require.Len(t, h.Ends, len(allTopics)*partitionsPerTopic)
}

func (h *History) readLogs(t harness.T, c *harness.Cluster) {
	// Markers show how far a partition has been read.
	client := c.Client(fromTheStart(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))...)
	h.Final = Logs{}
	unread := maps.Clone(h.Ends)
	maps.DeleteFunc(unread, func(_ Partition, e Ends) bool { return e.Stable == 0 })
	for len(unread) > 0 {
		ctx, cancel := context.WithTimeout(t.Context(), harness.Patience)
		fetches := client.PollFetches(ctx)
		cancel()
		require.Empty(t, fetches.Errors(), "reading the final logs; left: %v", unread)
		fetches.EachRecord(func(r *kgo.Record) {
			if !r.Attrs.IsControl() {
				h.Final.add(r)
			}
			if p := (Partition{r.Topic, r.Partition}); r.Offset+1 >= h.Ends[p].Stable {
				delete(unread, p)
			}
		})
	}
}

// readBatches lists the batches in the segment files of a partition's folder.
func readBatches(t harness.T, dir string) (batches []StoredBatch) {
	const lengthEnd = 12 // a batch's length counts from here
	segments, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	for _, path := range segments {
		data, err := os.ReadFile(path)
		require.NoError(t, err)
		for len(data) > 0 {
			var b kmsg.RecordBatch
			require.NoError(t, b.ReadFrom(data), path)
			size := lengthEnd + int(b.Length)
			batches = append(batches, StoredBatch{b.FirstOffset, b.FirstOffset + int64(b.LastOffsetDelta) + 1, crc32.ChecksumIEEE(data[:size])})
			data = data[size:]
		}
	}
	return batches
}
