package settings

// Topic holds a topic's configs with every layer applied. The tags are explained at define.
type Topic struct {
	SegmentBytes       int64 `key:"segment.bytes" from:"log.segment.bytes" default:"1073741824" min:"1048576" bits:"32"`
	SegmentMs          int64 `key:"segment.ms" from:"log.roll.ms,log.roll.hours" default:"604800000" min:"1"`
	SegmentJitterMs    int64 `key:"segment.jitter.ms" from:"log.roll.jitter.ms,log.roll.jitter.hours" default:"0" min:"0"`
	IndexIntervalBytes int64 `key:"index.interval.bytes" from:"log.index.interval.bytes" default:"4096" min:"0" bits:"32"`
	FlushMessages      int64 `key:"flush.messages" from:"log.flush.interval.messages" default:"MAX" min:"1"`
	FlushMs            int64 `key:"flush.ms" from:"log.flush.interval.ms,log.flush.scheduler.interval.ms" default:"MAX" min:"0"`

	CleanupPolicy  []string `key:"cleanup.policy" from:"log.cleanup.policy" default:"delete" in:"compact,delete"`
	RetentionMs    int64    `key:"retention.ms" from:"log.retention.ms,log.retention.minutes,log.retention.hours" default:"604800000" min:"-1"`
	RetentionBytes int64    `key:"retention.bytes" from:"log.retention.bytes" default:"-1"`
	// In the two local limits -2 stands for the total retention, and -1 for none.
	LocalRetentionMs    int64 `key:"local.retention.ms" from:"log.local.retention.ms" default:"-2" min:"-2"`
	LocalRetentionBytes int64 `key:"local.retention.bytes" from:"log.local.retention.bytes" default:"-2" min:"-2"`

	DeleteRetentionMs      int64   `key:"delete.retention.ms" from:"log.cleaner.delete.retention.ms" default:"86400000" min:"0"`
	MinCompactionLagMs     int64   `key:"min.compaction.lag.ms" from:"log.cleaner.min.compaction.lag.ms" default:"0" min:"0"`
	MaxCompactionLagMs     int64   `key:"max.compaction.lag.ms" from:"log.cleaner.max.compaction.lag.ms" default:"MAX" min:"1"`
	MinCleanableDirtyRatio float64 `key:"min.cleanable.dirty.ratio" from:"log.cleaner.min.cleanable.ratio" default:"0.5" min:"0" max:"1"`

	MaxMessageBytes             int    `key:"max.message.bytes" from:"message.max.bytes" default:"1048588" min:"0"`
	MaxDecompressedMessageBytes int    `key:"max.decompressed.message.bytes" from:"max.decompressed.message.bytes" default:"2147483639" min:"1" max:"2147483639"`
	MessageTimestampType        string `key:"message.timestamp.type" from:"log.message.timestamp.type" default:"CreateTime" in:"CreateTime,LogAppendTime"`
	MessageTimestampBeforeMaxMs int64  `key:"message.timestamp.before.max.ms" from:"log.message.timestamp.before.max.ms" default:"MAX" min:"0"`
	MessageTimestampAfterMaxMs  int64  `key:"message.timestamp.after.max.ms" from:"log.message.timestamp.after.max.ms" default:"3600000" min:"0"`

	CompressionType       string `key:"compression.type" from:"compression.type" default:"producer" in:"uncompressed,zstd,lz4,snappy,gzip,producer"`
	CompressionGzipLevel  int    `key:"compression.gzip.level" from:"compression.gzip.level" default:"-1" min:"1" max:"9"`
	CompressionLz4Level   int    `key:"compression.lz4.level" from:"compression.lz4.level" default:"9" min:"1" max:"17"`
	CompressionZstdLevel  int    `key:"compression.zstd.level" from:"compression.zstd.level" default:"3" min:"-131072" max:"22"`
	FirnBucketCompression string `key:"firn.bucket.compression" from:"firn.bucket.compression" default:"zstd" in:"zstd,none"`

	// MinInsyncReplicas is 0 when no layer sets it: the default depends on the number of copies.
	MinInsyncReplicas           int  `key:"min.insync.replicas" from:"min.insync.replicas" min:"1"`
	UncleanLeaderElectionEnable bool `key:"unclean.leader.election.enable" from:"unclean.leader.election.enable" default:"false"`

	// Each item is PARTITION:AGENT, or * for all.
	LeaderThrottledReplicas   []string `key:"leader.replication.throttled.replicas" default:"" match:"^(\\*|\\d+:\\d+)$"`
	FollowerThrottledReplicas []string `key:"follower.replication.throttled.replicas" default:"" match:"^(\\*|\\d+:\\d+)$"`

	// These follow from CleanupPolicy, MessageTimestampType and FirnBucketCompression.
	Delete, Compact, LogAppendTime, CompressInBucket bool
}

// idleTopic lists the topic configs that are stored and described but change nothing, each with the reason.
type idleTopic struct {
	_ int   `key:"segment.index.bytes" from:"log.index.size.max.bytes" default:"10485760" min:"4" idle:"indexes grow as needed and never force a roll"`
	_ bool  `key:"preallocate" from:"log.preallocate" default:"false" idle:"segments are never preallocated"`
	_ int64 `key:"file.delete.delay.ms" from:"log.segment.delete.delay.ms" default:"60000" min:"0" idle:"a file stays readable until its last reader is done"`
	_ bool  `key:"remote.storage.enable" default:"false" idle:"every topic is tiered"`
	_ bool  `key:"remote.log.copy.disable" default:"false" idle:"every topic is tiered"`
	_ bool  `key:"remote.log.delete.on.disable" default:"false" idle:"every topic is tiered"`
	_ int64 `key:"remote.copy.lag.ms" from:"log.remote.copy.lag.ms" default:"0" min:"-1" idle:"a segment is uploaded as soon as it rolls"`
	_ int64 `key:"remote.copy.lag.bytes" from:"log.remote.copy.lag.bytes" default:"-1" min:"-1" idle:"a segment is uploaded as soon as it rolls"`
	_ bool  `key:"errors.deadletterqueue.group.enable" default:"false" idle:"there are no share groups"`
}
