package settings

// Broker holds the fleet-wide settings with every layer applied. Defaults for topics are in Topic.
type Broker struct {
	NumPartitions int32 `key:"num.partitions" default:"1" min:"1"`
	// DefaultReplicationFactor is 0 when no layer sets it: the default grows with the fleet.
	DefaultReplicationFactor int  `key:"default.replication.factor" min:"1" max:"32767"`
	AutoCreateTopicsEnable   bool `key:"auto.create.topics.enable" default:"true"`
	DeleteTopicEnable        bool `key:"delete.topic.enable" default:"true"`

	ReplicaLagTimeMaxMs       int64  `key:"replica.lag.time.max.ms" default:"30000" min:"1"`
	ReplicaSelectorClass      string `key:"replica.selector.class" in:"org.apache.kafka.common.replica.RackAwareReplicaSelector"`
	AutoLeaderRebalanceEnable bool   `key:"auto.leader.rebalance.enable" default:"true"`

	// The throttles are in bytes a second. Layers.Agent gives one agent's.
	LeaderReplicationThrottledRate   int64 `key:"leader.replication.throttled.rate" default:"MAX" min:"1" agent:"true"`
	FollowerReplicationThrottledRate int64 `key:"follower.replication.throttled.rate" default:"MAX" min:"1" agent:"true"`

	FetchMaxBytes                        int   `key:"fetch.max.bytes" default:"57671680" min:"1024"`
	MaxIncrementalFetchSessionCacheSlots int   `key:"max.incremental.fetch.session.cache.slots" default:"1000" min:"0"`
	MaxRequestPartitionSizeLimit         int   `key:"max.request.partition.size.limit" default:"2000" min:"1"`
	ProducerIDExpirationMs               int64 `key:"producer.id.expiration.ms" default:"86400000" min:"1" bits:"32"`

	SocketRequestMaxBytes  int   `key:"socket.request.max.bytes" default:"104857600" min:"1024"`
	QueuedMaxRequestBytes  int64 `key:"queued.max.request.bytes" default:"268435456" min:"-1" static:"true"`
	ConnectionsMaxIdleMs   int64 `key:"connections.max.idle.ms" default:"600000"`
	ConnectionsMaxReauthMs int64 `key:"connections.max.reauth.ms" default:"0" min:"0"`
	MaxConnections         int   `key:"max.connections" default:"2147483647" min:"1"`
	MaxConnectionsPerIP    int   `key:"max.connections.per.ip" default:"2147483647" min:"1"`

	OffsetsTopicNumPartitions       int32 `key:"offsets.topic.num.partitions" default:"50" min:"1"`
	OffsetsRetentionMinutes         int64 `key:"offsets.retention.minutes" default:"10080" min:"1" bits:"32"`
	OffsetsRetentionCheckIntervalMs int64 `key:"offsets.retention.check.interval.ms" default:"600000" min:"1"`
	OffsetsCommitTimeoutMs          int64 `key:"offsets.commit.timeout.ms" default:"5000" min:"1" bits:"32"`
	OffsetMetadataMaxBytes          int   `key:"offset.metadata.max.bytes" default:"4096" min:"0"`

	GroupInitialRebalanceDelayMs      int64    `key:"group.initial.rebalance.delay.ms" default:"3000" min:"0" bits:"32"`
	GroupMinSessionTimeoutMs          int64    `key:"group.min.session.timeout.ms" default:"6000" min:"0" bits:"32"`
	GroupMaxSessionTimeoutMs          int64    `key:"group.max.session.timeout.ms" default:"1800000" min:"1" bits:"32"`
	GroupMaxSize                      int      `key:"group.max.size" default:"2147483647" min:"1"`
	GroupConsumerSessionTimeoutMs     int64    `key:"group.consumer.session.timeout.ms" default:"45000" min:"1" bits:"32"`
	GroupConsumerHeartbeatIntervalMs  int64    `key:"group.consumer.heartbeat.interval.ms" default:"5000" min:"1" bits:"32"`
	GroupConsumerAssignmentIntervalMs int64    `key:"group.consumer.assignment.interval.ms" default:"1000" min:"0" bits:"32"`
	GroupConsumerMaxSize              int      `key:"group.consumer.max.size" default:"2147483647" min:"1"`
	GroupConsumerAssignors            []string `key:"group.consumer.assignors" default:"uniform,range" in:"uniform,range"`
	GroupConsumerMigrationPolicy      string   `key:"group.consumer.migration.policy" default:"bidirectional" in:"bidirectional,upgrade,downgrade,disabled"`

	// The bounds of what a single group may set.
	GroupConsumerMinSessionTimeoutMs     int64 `key:"group.consumer.min.session.timeout.ms" default:"45000" min:"1" bits:"32"`
	GroupConsumerMaxSessionTimeoutMs     int64 `key:"group.consumer.max.session.timeout.ms" default:"60000" min:"1" bits:"32"`
	GroupConsumerMinHeartbeatIntervalMs  int64 `key:"group.consumer.min.heartbeat.interval.ms" default:"5000" min:"1" bits:"32"`
	GroupConsumerMaxHeartbeatIntervalMs  int64 `key:"group.consumer.max.heartbeat.interval.ms" default:"15000" min:"1" bits:"32"`
	GroupConsumerMinAssignmentIntervalMs int64 `key:"group.consumer.min.assignment.interval.ms" default:"0" min:"0" bits:"32"`
	GroupConsumerMaxAssignmentIntervalMs int64 `key:"group.consumer.max.assignment.interval.ms" default:"15000" min:"0" bits:"32"`

	TransactionStateLogNumPartitions int32 `key:"transaction.state.log.num.partitions" default:"50" min:"1"`
	TransactionMaxTimeoutMs          int64 `key:"transaction.max.timeout.ms" default:"900000" min:"1" bits:"32"`
	TransactionalIDExpirationMs      int64 `key:"transactional.id.expiration.ms" default:"604800000" min:"1" bits:"32"`

	// Each partition of the two internal topics takes an equal share of these.
	FirnMaxGroups           int `key:"firn.max.groups" default:"1000000" min:"1"`
	FirnMaxTransactionalIDs int `key:"firn.max.transactional.ids" default:"10000000" min:"1"`

	// The right to alter configs must not be a way to gain every other right, so these cannot change at run time.
	SuperUsers                string `key:"super.users" static:"true"`
	AllowEveryoneIfNoACLFound bool   `key:"allow.everyone.if.no.acl.found" default:"false" static:"true"`
}

// Local holds the settings that belong to one agent. They never leave it.
type Local struct {
	ListenerSecurityProtocolMap []string `key:"listener.security.protocol.map" match:"^[\\w-]+ *: *(?i:PLAINTEXT|SSL|SASL_PLAINTEXT|SASL_SSL)$"`
	SaslEnabledMechanisms       []string `key:"sasl.enabled.mechanisms" default:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512" in:"PLAIN,SCRAM-SHA-256,SCRAM-SHA-512"`
	SslClientAuth               string   `key:"ssl.client.auth" default:"none" in:"none,requested,required"`
	FirnTLSCertFile             string   `key:"firn.tls.cert.file"`
	FirnTLSKeyFile              string   `key:"firn.tls.key.file"`
	FirnTLSClientCAFile         string   `key:"firn.tls.client.ca.file"`
	FirnTLSNames                []string `key:"firn.tls.names"`
}
