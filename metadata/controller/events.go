package controller

import (
	"time"

	"firn/metadata"
)

// Member names one registration of an agent.
type Member struct {
	ID    int32
	Epoch int64
}

// Register introduces a started agent. Result.Member is its id and epoch.
// It is refused with DUPLICATE_BROKER_REGISTRATION while the agent that it would replace still looks alive.
type Register struct {
	PeerAddress string
	Listeners   []metadata.Listener
	Rack        string
	StoreID     string
	// DiskID is made with the data folder, and BootID by the kernel. Starts counts this start too.
	DiskID string
	BootID string
	Starts int64
	// CleanStart is the number of the last start that ended with every log fsynced.
	CleanStart int64
	ProcessID  string
	Static     map[string]string
	DevAgents  int
	// Secured says that the agent authenticates its clients.
	Secured bool
	// TakeOver is for a voter that finds no controller to register with. It is a TakeOver in the same decision.
	TakeOver bool
	Fence    []Member
}

// TakeOver makes an agent the controller, and fences those that it found dead.
type TakeOver struct {
	Agent int32
	Fence []Member
}

// Liveness carries the verdicts of failure detection.
type Liveness struct {
	Fence, Unfence []Member
}

// Drain says that an agent wants to leave.
type Drain struct {
	Agent      int32
	AgentEpoch int64
}

// Tick does all that needs no request: placing copies, healing, balancing, departures and parking.
// Result.Voters and Result.Park tell the caller what to ask of the store.
type Tick struct {
	ReplaceAfter time.Duration
	// Voters holds the store ids of today's voters. Without any, departures do not wait for voters.
	Voters []string
}

// Confirm changes nothing. Committing its empty decision proves an Image current.
type Confirm struct{}

// TopicSwept says that a deleted topic has no objects left.
type TopicSwept struct {
	TopicID [16]byte
}

// AlterISR is a leader's proposal. Every accepted change raises the partition's epoch.
type AlterISR struct {
	Agent      int32
	AgentEpoch int64
	Changes    []ISRChange
}

// ISRChange is the whole proposed ISR. Synced says that the leader, alone in it, has fsynced all that is committed.
type ISRChange struct {
	TopicID        [16]byte
	Index          int32
	LeaderEpoch    int32
	PartitionEpoch int32
	ISR            []Member
	Synced         bool
}

// HandOver says that each successor has every byte. The old leader stays in the ISR.
type HandOver struct {
	Agent      int32
	AgentEpoch int64
	Partitions []HandOverItem
}

// HandOverItem is one partition of a HandOver.
type HandOverItem struct {
	TopicID        [16]byte
	Index          int32
	LeaderEpoch    int32
	PartitionEpoch int32
	Successor      int32
}

// ReportLog answers Partition.Awaiting.
type ReportLog struct {
	Agent      int32
	AgentEpoch int64
	Logs       []LogReport
}

// LogReport is how far one local log reaches.
type LogReport struct {
	TopicID        [16]byte
	Index          int32
	PartitionEpoch int32
	LastEpoch      int32
	End            int64
}

// Disown says that local logs turned out damaged, or shorter than they were, so they are not whole.
type Disown struct {
	Agent      int32
	AgentEpoch int64
	Logs       []LogReport
}

// Seal makes a parking leader, which has fsynced up to End, the only replica that can ever be elected.
type Seal struct {
	Agent      int32
	AgentEpoch int64
	Partitions []FinalOffset
}

// Uploaded says that the bucket holds a parking leader's logs to their ends.
type Uploaded struct {
	Agent      int32
	AgentEpoch int64
	Partitions []FinalOffset
}

// FinalOffset is where a log ends for a park.
type FinalOffset struct {
	TopicID     [16]byte
	Index       int32
	LeaderEpoch int32
	End         int64
	// Tail is set if the manifest ends sooner.
	Tail metadata.ParkedTail `json:",omitzero"`
}
