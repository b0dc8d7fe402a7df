package metadata

import (
	"slices"

	"firn/metadata/settings"
)

// The topics that the coordinators keep their state in.
const (
	OffsetsTopic      = "__consumer_offsets"
	TransactionsTopic = "__transaction_state"
)

// NoLeader is the Leader of a partition that has none.
const NoLeader int32 = -1

// SafeCopies is the number of copies that a fleet grows to by itself.
const SafeCopies = 3

// IsInternal reports whether name is a coordinator's topic.
func IsInternal(name string) bool { return name == OffsetsTopic || name == TransactionsTopic }

// Topic is a topic's record, with what follows from it and from the cluster's defaults.
type Topic struct {
	ID   [16]byte `json:"-"`
	Name string   `json:"name"`
	// ReplicationFactor is what the topic was made with; 0 follows the cluster's default.
	ReplicationFactor int `json:"replicationFactor,omitempty"`
	// Configs holds exactly the keys that were set on the topic.
	Configs map[string]string `json:"configs,omitempty"`

	Internal bool            `json:"-"`
	Settings *settings.Topic `json:"-"`
	// Copies and MinISR are the effective values for partitions that were not reassigned by hand.
	// CopiesOf and MinISROf hold for every partition.
	Copies     int          `json:"-"`
	MinISR     int          `json:"-"`
	Partitions []*Partition `json:"-"`

	devAgents int
}

// Record stores the topic, without its partitions.
func (t *Topic) Record() Record { return encode(topicKey(t.ID), t) }

// Removal deletes the topic and its partitions, and leaves a note that its objects are to be swept.
func (t *Topic) Removal() []Record {
	records := []Record{{Key: topicKey(t.ID)}, (&DeletedTopic{ID: t.ID, Name: t.Name}).Record()}
	for index := range t.Partitions {
		records = append(records, Record{Key: partitionKey(t.ID, int32(index))})
	}
	return records
}

// Partition returns nil if the topic is nil or has no such partition.
func (t *Topic) Partition(index int32) *Partition {
	if t == nil || index < 0 || int(index) >= len(t.Partitions) {
		return nil
	}
	return t.Partitions[index]
}

// CopiesOf is the number of copies wanted of a partition.
func (t *Topic) CopiesOf(p *Partition) int {
	if p.Copies > 0 {
		return keptCopies(t.devAgents, p.Copies)
	}
	return t.Copies
}

// MinISROf is the effective min.insync.replicas of a partition.
func (t *Topic) MinISROf(p *Partition) int { return t.MinISRFor(t.CopiesOf(p)) }

// MinISRFor is the effective min.insync.replicas where so many copies are wanted. The zero Topic gives the default.
func (t *Topic) MinISRFor(copies int) int {
	switch {
	case t.Settings != nil && t.Settings.MinInsyncReplicas > 0:
		return min(t.Settings.MinInsyncReplicas, copies)
	case copies >= SafeCopies:
		return 2
	default:
		return 1
	}
}

// MayCommit reports whether the partition's high watermark may move.
func (t *Topic) MayCommit(p *Partition) bool {
	return len(p.ISR) >= t.MinISROf(p) && (len(p.ISR) > 1 || p.SoleSynced)
}

// Partition says where a partition's copies are and which of them can be trusted.
type Partition struct {
	// Replicas starts with the preferred leader. During a move it is the target followed by Removing.
	Replicas []int32 `json:"replicas,omitempty"`
	// ISR keeps its last member while that agent is absent.
	ISR []int32 `json:"isr,omitempty"`
	// Electable replicas left the ISR while the high watermark stood still, so they hold all that is committed.
	Electable []int32 `json:"electable,omitempty"`
	Adding    []int32 `json:"adding,omitempty"`
	Removing  []int32 `json:"removing,omitempty"`

	Leader         int32 `json:"leader"`
	LeaderEpoch    int32 `json:"leaderEpoch,omitempty"`
	PartitionEpoch int32 `json:"epoch,omitempty"`
	// SoleSynced means that the ISR is one member, which has fsynced all that is committed and goes on doing so.
	SoleSynced bool `json:"soleSynced,omitempty"`
	// Successor, unless 0, is the ISR member to which the leader hands over once it has every byte.
	Successor int32 `json:"successor,omitempty"`

	// Damaged replicas were in the ISR or electable, and came back on their own disk without unsynced writes.
	Damaged []int32 `json:"damaged,omitempty"`
	// Lost replicas were in the ISR or electable, and came back on another disk.
	Lost []LostCopy `json:"lost,omitempty"`
	// Awaiting replicas are to report their log's end, because nobody can be elected. Reports holds the answers.
	Awaiting []int32  `json:"awaiting,omitempty"`
	Reports  []LogEnd `json:"reports,omitempty"`
	// CheckBucket makes the leader take what the bucket has before it serves.
	CheckBucket bool `json:"checkBucket,omitempty"`
	// LossEpoch is the leader epoch of the last election that may have lost committed records.
	LossEpoch int32 `json:"lossEpoch,omitempty"`

	// LogStart is set by DeleteRecords.
	LogStart int64 `json:"logStart,omitempty"`
	// Floor is an offset below which the bucket holds everything: in the manifest's objects, and past those in Tail.
	Floor int64      `json:"floor,omitempty"`
	Tail  ParkedTail `json:"tail,omitzero"`
	// RecoveredEnd is where the log ended after the last recovery.
	RecoveredEnd int64 `json:"recoveredEnd,omitempty"`
	// Parked means that the whole log has been uploaded for the park under way.
	Parked bool `json:"parked,omitempty"`

	// Copies, unless 0, is the number of copies that an operator's assignment asked for.
	Copies int `json:"copies,omitempty"`
	// ByHand keeps balancing away. MovingByHand marks the move under way as an operator's.
	ByHand       bool `json:"byHand,omitempty"`
	MovingByHand bool `json:"movingByHand,omitempty"`
}

// ParkedTail says where a pack holds a log from its manifest's end up to End. It means nothing once the manifest is there.
type ParkedTail struct {
	Pack      string `json:"pack"`
	Position  int64  `json:"at"`
	End       int64  `json:"end"`
	SizeBytes uint32 `json:"size"`
	CRC       uint32 `json:"crc"`
}

// LostCopy names the disk on which an agent id used to hold a replica.
type LostCopy struct {
	Agent  int32  `json:"agent"`
	DiskID string `json:"diskId,omitempty"`
}

// LogEnd is how far a replica's log reaches.
type LogEnd struct {
	Agent     int32 `json:"agent"`
	LastEpoch int32 `json:"lastEpoch"`
	End       int64 `json:"end"`
}

// Record stores the partition.
func (p *Partition) Record(topicID [16]byte, index int32) Record {
	record := encode(partitionKey(topicID, index), p)
	record.partition = new(*p)
	return record
}

// Moving reports whether replicas are being added or removed.
func (p *Partition) Moving() bool { return len(p.Adding)+len(p.Removing) > 0 }

// AddingDone reports whether every replica being added is in the ISR.
func (p *Partition) AddingDone() bool {
	return !slices.ContainsFunc(p.Adding, func(id int32) bool { return !slices.Contains(p.ISR, id) })
}

// DeletedTopic is a topic whose objects are still in the bucket.
type DeletedTopic struct {
	ID   [16]byte `json:"-"`
	Name string   `json:"name"`
	// Revision is that of an Image which shows the deletion.
	Revision uint64 `json:"-"`
}

// Record stores the note.
func (d *DeletedTopic) Record() Record { return encode(deletedKey(d.ID), d) }

// Removal drops the note once the objects are gone.
func (d *DeletedTopic) Removal() Record { return Record{Key: deletedKey(d.ID)} }
