package metadata

// Cluster is the one record of fleet-wide state.
type Cluster struct {
	ID string `json:"id"`
	// Era rises at each recovery, and Life at each resume and recovery.
	Era  int64 `json:"era"`
	Life int64 `json:"life"`
	// Controller is the agent that decides, or 0 while nobody does.
	Controller int32 `json:"controller,omitempty"`
	// Parking is set while every live agent is draining.
	Parking bool `json:"parking,omitempty"`
	// Secured is set for good once an agent has asked its clients who they are.
	Secured bool `json:"secured,omitempty"`
	// Static holds the --set values of the agent that registered last, with those that settings.Succeed keeps.
	// Dynamic holds the defaults set at run time.
	Static  map[string]string `json:"static,omitempty"`
	Dynamic map[string]string `json:"dynamic,omitempty"`
	// GrownCopies is the highest min(3, agents) that the fleet has reached.
	GrownCopies int `json:"grownCopies,omitempty"`
	// DevAgents is the number of agents under firn dev, and 0 otherwise.
	DevAgents      int   `json:"devAgents,omitempty"`
	LastAgentEpoch int64 `json:"lastAgentEpoch,omitempty"`
	// NextProducerID starts the next block of producer ids.
	NextProducerID int64 `json:"nextProducerId,omitempty"`
	// Former holds the latest deleted topics whose leaders had changed, oldest first.
	Former []FormerTopic `json:"former,omitempty"`
	// Departed holds the latest agents to be forgotten, oldest first.
	Departed []Departed `json:"departed,omitempty"`
}

// FormerTopic is the highest leader epoch that clients may remember for a name.
type FormerTopic struct {
	Name        string `json:"name"`
	LeaderEpoch int32  `json:"leaderEpoch"`
}

// Record stores the cluster.
func (c *Cluster) Record() Record { return encode(clusterKey, c) }

// Listener is an address at which clients reach an agent.
type Listener struct {
	Name string `json:"name"`
	Host string `json:"host"`
	Port int32  `json:"port"`
}

// Agent is the latest registration under an agent id.
type Agent struct {
	ID int32 `json:"id"`
	// Epoch names this registration. No two registrations in a cluster share one.
	Epoch       int64      `json:"epoch"`
	Rack        string     `json:"rack,omitempty"`
	PeerAddress string     `json:"peerAddress"`
	Listeners   []Listener `json:"listeners,omitempty"`
	// StoreID is the name under which the agent votes, if it is chosen to.
	StoreID string `json:"storeId,omitempty"`

	// DiskID, BootID and Starts decide whether the logs of the next registration are whole.
	DiskID string `json:"diskId"`
	BootID string `json:"bootId,omitempty"`
	Starts int64  `json:"starts"`
	// ProcessID is random, and tells a repeated registration from a new one.
	ProcessID string `json:"processId"`

	// Fenced agents are thought absent. A Released agent has drained and may exit; it is fenced too.
	Fenced   bool `json:"fenced,omitempty"`
	Draining bool `json:"draining,omitempty"`
	Released bool `json:"released,omitempty"`
	// SinceMs is when the agent last registered, or Fenced last changed.
	SinceMs         int64 `json:"sinceMs"`
	DrainingSinceMs int64 `json:"drainingSinceMs,omitempty"`
}

// Live reports whether the agent exists and is not fenced.
func (a *Agent) Live() bool { return a != nil && !a.Fenced }

// Staying reports whether the agent is live and not draining.
func (a *Agent) Staying() bool { return a.Live() && !a.Draining }

// Record stores the agent.
func (a *Agent) Record() Record { return encode(agentKey(a.ID), a) }

// Removal forgets the agent.
func (a *Agent) Removal() Record { return Record{Key: agentKey(a.ID)} }
