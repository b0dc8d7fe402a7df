package chaos

import (
	"context"
	"errors"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

// readFinalState completes the history from a cluster that nobody writes to.
func (h *History) readFinalState(t harness.T, c *harness.Cluster) {
	admin := newAdmin(t, c)
	defer admin.Close()
	h.awaitStableEnds(t, c)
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
	h.Replicas = map[Partition][]Replica{}
	stored := 0
	metadata.Topics.EachPartition(func(detail kadm.PartitionDetail) {
		p := Partition{detail.Topic, detail.Partition}
		for _, id := range detail.ISR {
			node := c.NodeOf(metadata, id)
			require.NotNil(t, node, "%v has the absent agent %d in its ISR", p, id)
			batches := readBatches(t, filepath.Join(node.LogDir, p.String()), h.Ends[p].Committed)
			// A replica that took over from the bucket may rightly hold nothing.
			h.Replicas[p] = append(h.Replicas[p], Replica{node.Name, batches})
			stored += len(batches)
		}
	})
	require.Positive(t, stored, "found no segment files to compare")
}

// newAdmin is for the caller to close, since a long run makes many.
func newAdmin(t harness.T, c *harness.Cluster) *kadm.Client {
	client, err := c.NewClient()
	require.NoError(t, err)
	return kadm.NewClient(client)
}

// deleteRecords gives up the logs of a round that has been checked.
func (h *History) deleteRecords(t harness.T, c *harness.Cluster) {
	admin := newAdmin(t, c)
	defer admin.Close()
	var ends kadm.Offsets
	for p, end := range h.Ends {
		ends.AddOffset(p.Topic, p.Index, end.Committed, -1)
	}
	harness.Eventually(t, "the round's records are deleted", func(ctx context.Context) error {
		deleted, err := admin.DeleteRecords(ctx, ends)
		return errors.Join(err, deleted.Error())
	})
}

// awaitStableEnds gives abandoned transactions ample time to be aborted.
func (h *History) awaitStableEnds(t harness.T, c *harness.Cluster) {
	admin := newAdmin(t, c)
	defer admin.Close()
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
	client, err := c.NewClient(h.fromTheStart(kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.KeepControlRecords(), kgo.FetchMaxWait(200*time.Millisecond))...)
	require.NoError(t, err)
	defer client.Close()
	h.Final = Logs{}
	unread := maps.Clone(h.Ends)
	maps.DeleteFunc(unread, func(p Partition, e Ends) bool { return e.Stable <= h.Earlier[p].Committed })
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

// readBatches lists the batches below end in the segment files of a running node's partition.
func readBatches(t harness.T, dir string, end int64) (batches []StoredBatch) {
	const lengthEnd = 12 // a batch's length counts from here
	segments, err := filepath.Glob(filepath.Join(dir, "*.log"))
	require.NoError(t, err)
	for i, path := range segments {
		data, err := os.ReadFile(path)
		if errors.Is(err, os.ErrNotExist) {
			batches = nil // evicted meanwhile
			continue
		}
		require.NoError(t, err)
		// A truncation leaves dead bytes in a file, past where the next one begins.
		next, limit := baseOffset(t, path), end
		if i+1 < len(segments) {
			limit = min(end, baseOffset(t, segments[i+1]))
		}
		for len(data) > 0 && next < limit {
			var b kmsg.RecordBatch
			require.NoError(t, b.ReadFrom(data), path)
			size := lengthEnd + int(b.Length)
			next = b.FirstOffset + int64(b.LastOffsetDelta) + 1
			batches = append(batches, StoredBatch{b.FirstOffset, next, crc32.ChecksumIEEE(data[:size])})
			data = data[size:]
		}
	}
	return batches
}

func baseOffset(t harness.T, segment string) int64 {
	offset, err := strconv.ParseInt(strings.TrimSuffix(filepath.Base(segment), ".log"), 10, 64)
	require.NoError(t, err)
	return offset
}
