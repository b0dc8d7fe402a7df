// Package status gathers from every agent what Kafka's protocol cannot tell: where the bytes are,
// what the cluster waits for, and who may be stopped. It also flushes and verifies the bucket.
package status

import (
	"cmp"
	"slices"
	"strings"

	"firn/metadata/controller"
)

// Fleet is the cluster at one moment.
type Fleet struct {
	// AnsweredBy is the agent that gathered it.
	AnsweredBy int32 `json:"answeredBy"`
	// Cluster is nil if the query named topics, or the caller may not describe the cluster.
	Cluster *Cluster `json:"cluster,omitempty"`
	// Topics are sorted by name, and include the internal ones.
	Topics []Topic `json:"topics"`
}

// Cluster is what belongs to no one topic.
type Cluster struct {
	ID         string `json:"id"`
	Bucket     string `json:"bucket"`
	Controller int32  `json:"controller"`
	// Problems is empty exactly when the cluster is healthy.
	Problems []string          `json:"problems"`
	Waits    []controller.Wait `json:"waits"`
	Agents   []Agent           `json:"agents"`
	Totals
}

// The states of an agent.
const (
	Serving  = "serving"
	Draining = "draining"
	// Silent agents are live in the metadata, but did not answer.
	Silent = "silent"
	Absent = "absent"
	// Stopped agents have drained.
	Stopped = "stopped"
)

// Agent is one agent, present or not.
type Agent struct {
	ID    int32  `json:"id"`
	State string `json:"state"`
	// Address is that of its first listener.
	Address  string `json:"address"`
	Rack     string `json:"rack,omitempty"`
	Voter    bool   `json:"voter"`
	Leaders  int    `json:"leaders"`
	Replicas int    `json:"replicas"`
	Disk
	// SafeToStop means that losing it now, even without a drain, leaves every partition writable
	// and the voters a majority. StopRisks says why not.
	SafeToStop bool     `json:"safeToStop"`
	StopRisks  []string `json:"stopRisks,omitempty"`
}

// Disk is the state of one agent's disk.
type Disk struct {
	DiskBytes int64 `json:"diskBytes"`
	// DiskLimitBytes is the use at which writes are refused.
	DiskLimitBytes int64 `json:"diskLimitBytes"`
	// UnsavedAgeMs is the age of the oldest committed record, of a partition it leads, that the bucket lacks.
	UnsavedAgeMs int64 `json:"unsavedAgeMs"`
}

// Sizes say where a partition's data is, or that of many.
type Sizes struct {
	// DiskBytes covers all copies. BucketBytes covers segment objects, as stored.
	DiskBytes   int64 `json:"diskBytes"`
	BucketBytes int64 `json:"bucketBytes"`
	// UnsavedOffsets are committed, but in neither a segment object nor a tail pack.
	UnsavedOffsets int64 `json:"unsavedOffsets"`
}

// Totals sum up partitions.
type Totals struct {
	PartitionCount int `json:"partitionCount"`
	// Offline partitions have no leader. Unreported ones have one that gave no figures, so the sums lack theirs.
	Offline         int `json:"offline"`
	Unreported      int `json:"unreported"`
	UnderReplicated int `json:"underReplicated"`
	UnderMinISR     int `json:"underMinIsr"`
	Moving          int `json:"moving"`
	// Offsets is the sum of End-Start: the number of records, but for compaction and transaction markers.
	Offsets int64 `json:"offsets"`
	Sizes
}

// Topic is one topic.
type Topic struct {
	Name     string `json:"name"`
	Internal bool   `json:"internal,omitempty"`
	Copies   int    `json:"replicas"`
	MinISR   int    `json:"minIsr"`
	// These are the settings in force. A retention of -1 has no limit, and retention applies only with Delete.
	Compact        bool  `json:"compact"`
	Delete         bool  `json:"delete"`
	RetentionMs    int64 `json:"retentionMs"`
	RetentionBytes int64 `json:"retentionBytes"`
	Totals
	// Partitions is in the order of their indexes.
	Partitions []Partition `json:"partitions,omitempty"`
}

// Keeps says in a few words which records the topic keeps.
func (t *Topic) Keeps(formatMs, formatBytes func(int64) string) string {
	var rules []string
	if t.Compact {
		rules = append(rules, "latest per key")
	}
	if t.Delete && t.RetentionMs >= 0 {
		rules = append(rules, formatMs(t.RetentionMs))
	}
	if t.Delete && t.RetentionBytes >= 0 {
		rules = append(rules, formatBytes(t.RetentionBytes)+" per partition")
	}
	return cmp.Or(strings.Join(rules, ", "), "everything")
}

// Partition is one partition, with its leader's figures if Reported.
type Partition struct {
	Index    int32   `json:"partition"`
	Leader   int32   `json:"leader"`
	Replicas []int32 `json:"replicas"`
	ISR      []int32 `json:"isr"`
	Reported bool    `json:"reported"`
	Span
	Sizes
}

// Span lays a log over the tiers. Consumers see [Start, End), segment objects hold [Start, BucketEnd),
// the leader's disk holds [DiskStart, End), and the bucket lacks [SavedEnd, End).
type Span struct {
	Start     int64 `json:"start"`
	DiskStart int64 `json:"diskStart"`
	BucketEnd int64 `json:"bucketEnd"`
	SavedEnd  int64 `json:"savedEnd"`
	// End is the high watermark.
	End int64 `json:"end"`
}

// Visible is the part that a user may see. It shares memory with f, and leaves f as it is.
func (f *Fleet) Visible(mayDescribeCluster bool, mayDescribeTopic func(name string) bool) *Fleet {
	visible := &Fleet{AnsweredBy: f.AnsweredBy}
	visible.Topics = slices.DeleteFunc(slices.Clone(f.Topics), func(t Topic) bool { return !mayDescribeTopic(t.Name) })
	if f.Cluster != nil && mayDescribeCluster {
		visible.Cluster = new(*f.Cluster)
		visible.Cluster.Waits = slices.DeleteFunc(slices.Clone(f.Cluster.Waits), func(w controller.Wait) bool {
			return w.Topic != "" && !mayDescribeTopic(w.Topic)
		})
	}
	return visible
}

func (s *Sizes) add(other Sizes) {
	s.DiskBytes += other.DiskBytes
	s.BucketBytes += other.BucketBytes
	s.UnsavedOffsets += other.UnsavedOffsets
}

func (t *Totals) add(other Totals) {
	t.PartitionCount += other.PartitionCount
	t.Offline += other.Offline
	t.Unreported += other.Unreported
	t.UnderReplicated += other.UnderReplicated
	t.UnderMinISR += other.UnderMinISR
	t.Moving += other.Moving
	t.Offsets += other.Offsets
	t.Sizes.add(other.Sizes)
}
