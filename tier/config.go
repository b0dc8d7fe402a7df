package tier

import (
	"cmp"
	"encoding/binary"
	"math"
	"time"

	"firn/tier/hot"
)

const (
	maxSegmentBytes           = 128 << 20
	maxSegmentMs              = int64(time.Hour / time.Millisecond)
	defaultIndexIntervalBytes = 4096
	defaultProducerExpiryMs   = int64(24 * time.Hour / time.Millisecond)
	inheritRetention          = -2
	// expiredRollMs keeps a producer of old timestamps from causing a roll at every scan.
	expiredRollMs = int64(5 * time.Minute / time.Millisecond)
	// clockSlackMs is how much later than the start of a scan a write that it sees may be.
	clockSlackMs = 10_000
)

// Config is a topic's settings under Kafka's meanings: -1 is no limit, and a local retention of -2 is the total one.
// Zero means the default for the segment sizes, the index interval and the producer expiry, and no limit for the
// greatest compaction lag.
type Config struct {
	SegmentBytes, SegmentMs, SegmentJitterMs, IndexIntervalBytes       int64
	RetentionMs, RetentionBytes, LocalRetentionMs, LocalRetentionBytes int64
	DeleteRetentionMs, MinCompactionLagMs, MaxCompactionLagMs          int64
	ProducerExpiryMs                                                   int64
	// A log is synced once this many records, or any for this long, are unsynced. Zero is never.
	FlushMessages, FlushMs            int64
	MinCleanableRatio                 float64
	Delete, Compact, CompressInBucket bool
	// Pinned logs are held whole on every replica's disk and are written past the disk budget, nearly until the volume is full.
	Pinned bool
}

// resolved replaces defaults and inherited values.
func (c Config) resolved() *Config {
	c.SegmentBytes = min(cmp.Or(c.SegmentBytes, maxSegmentBytes), maxSegmentBytes)
	c.SegmentMs = min(cmp.Or(c.SegmentMs, maxSegmentMs), maxSegmentMs)
	c.IndexIntervalBytes = cmp.Or(c.IndexIntervalBytes, defaultIndexIntervalBytes)
	c.ProducerExpiryMs = cmp.Or(c.ProducerExpiryMs, defaultProducerExpiryMs)
	c.MaxCompactionLagMs = cmp.Or(c.MaxCompactionLagMs, -1)
	c.FlushMessages, c.FlushMs = cmp.Or(c.FlushMessages, math.MaxInt64), cmp.Or(c.FlushMs, math.MaxInt64)
	if !c.Delete {
		c.RetentionMs, c.RetentionBytes = -1, -1
	}
	if !c.Compact {
		c.MaxCompactionLagMs = -1
	}
	if c.LocalRetentionMs == inheritRetention {
		c.LocalRetentionMs = c.RetentionMs
	}
	if c.LocalRetentionBytes == inheritRetention {
		c.LocalRetentionBytes = c.RetentionBytes
	}
	if c.Pinned {
		c.LocalRetentionMs, c.LocalRetentionBytes = -1, -1
	}
	return &c
}

func (c *Config) hot() hot.Config {
	return hot.Config{SegmentBytes: c.SegmentBytes, IndexIntervalBytes: c.IndexIntervalBytes}
}

// outlived reports whether something from thenMs is older than a limit, where a negative limit is none.
func outlived(thenMs, limitMs, nowMs int64) bool { return limitMs >= 0 && nowMs-thenMs > limitMs }

// newestMs is when a segment's retention starts. A timestamp in the future does not hold it on the disk.
func newestMs(s hot.Segment) int64 {
	if s.MaxTimestampMs < 0 {
		return s.LastWriteMs
	}
	return min(s.MaxTimestampMs, s.LastWriteMs)
}

// dueToRoll reports whether the active segment has been open too long for any of the settings.
func (c *Config) dueToRoll(id ID, s hot.Segment, nowMs int64) bool {
	var jitterMs int64
	if spanMs := min(c.SegmentJitterMs, c.SegmentMs); spanMs > 0 {
		const mix = 0x9e3779b97f4a7c15
		jitterMs = int64((binary.BigEndian.Uint64(id.TopicID[:]) + uint64(id.Index)<<40 + uint64(s.Base)) * mix >> 20 % uint64(spanMs))
	}
	expired := func(limitMs int64) bool {
		return outlived(newestMs(s), limitMs, nowMs) && outlived(s.FirstWriteMs, min(limitMs, expiredRollMs), nowMs)
	}
	clockWentBack := s.FirstWriteMs > nowMs+clockSlackMs
	return clockWentBack || outlived(s.FirstWriteMs, c.SegmentMs-jitterMs, nowMs) || outlived(s.FirstWriteMs, c.MaxCompactionLagMs, nowMs) ||
		expired(c.RetentionMs) || expired(c.LocalRetentionMs)
}

// localRetentionEnd is the offset below which local retention no longer wants the segments.
func (c *Config) localRetentionEnd(segments []hot.Segment, nowMs int64) (end int64) {
	var sizeBytes int64
	for _, s := range segments {
		sizeBytes += s.SizeBytes
	}
	for _, s := range segments {
		sizeBytes -= s.SizeBytes
		if !outlived(newestMs(s), c.LocalRetentionMs, nowMs) && (c.LocalRetentionBytes < 0 || sizeBytes < c.LocalRetentionBytes) {
			break
		}
		end = s.End
	}
	return end
}
