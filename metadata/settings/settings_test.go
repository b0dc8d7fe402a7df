package settings

import (
	"math"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type configs = map[string]string

func find(t *testing.T, entries []Entry, key string) Entry {
	t.Helper()
	for _, e := range entries {
		if e.Key == key {
			return e
		}
	}
	require.FailNow(t, "no entry", key)
	return Entry{}
}

func TestDefaultsAreKafkas(t *testing.T) {
	topic := Layers{}.Topic(nil)
	require.EqualValues(t, 604800000, topic.RetentionMs)
	require.EqualValues(t, math.MaxInt64, topic.FlushMs)
	require.Equal(t, -1, topic.CompressionGzipLevel)
	require.Zero(t, topic.MinInsyncReplicas)
	require.True(t, topic.Delete && !topic.Compact && topic.CompressInBucket)
	require.EqualValues(t, 1, Layers{}.Broker().NumPartitions)

	kafkas := 0
	for key := range topicCatalog {
		if !strings.HasPrefix(key, "firn.") {
			kafkas++
		}
	}
	require.Equal(t, 37, kafkas)
	for _, c := range []catalog{topicCatalog, brokerCatalog, localCatalog} {
		for _, d := range c {
			require.NotZero(t, d.kind, d.key)
			if d.fallback != nil {
				require.NoError(t, d.check(*d.fallback))
			}
		}
	}
}

func TestO2SourcesAndSynonymsFollowTheLayers(t *testing.T) {
	l := Layers{Static: configs{"log.retention.hours": "2"}}
	e := find(t, l.DescribeTopic(nil), "retention.ms")
	require.Equal(t, "7200000", *e.Value)
	require.Equal(t, kmsg.ConfigSourceStaticBrokerConfig, e.Source)

	l.Dynamic = configs{"log.retention.ms": "5"}
	require.EqualValues(t, 5, l.Topic(nil).RetentionMs)
	e = find(t, l.DescribeTopic(configs{"retention.ms": "604800000"}), "retention.ms")
	require.Equal(t, kmsg.ConfigSourceDynamicTopicConfig, e.Source)
	require.Equal(t, []Synonym{
		{"retention.ms", "604800000", kmsg.ConfigSourceDynamicTopicConfig},
		{"log.retention.ms", "5", kmsg.ConfigSourceDynamicDefaultBrokerConfig},
		{"log.retention.hours", "2", kmsg.ConfigSourceStaticBrokerConfig},
		{"log.retention.hours", "168", kmsg.ConfigSourceDefaultConfig},
	}, e.Synonyms)

	l.Derived = configs{"min.insync.replicas": "2"}
	e = find(t, l.DescribeTopic(nil), "min.insync.replicas")
	require.Equal(t, "2", *e.Value)
	require.Equal(t, kmsg.ConfigSourceDefaultConfig, e.Source)
	require.Nil(t, find(t, l.DescribeBroker(1), "log.roll.ms").Value)
}

func TestUnlimitedHoursStayUnlimited(t *testing.T) {
	require.EqualValues(t, -1, Layers{Static: configs{"log.retention.hours": "-1"}}.Topic(nil).RetentionMs)
}

func TestBadTopicConfigsAreRefused(t *testing.T) {
	for _, bad := range []configs{
		{"nonsense": "1"}, {"retention.ms": "soon"}, {"retention.ms": "-2"}, {"segment.bytes": "1024"},
		{"segment.bytes": "2147483648"}, {"cleanup.policy": "compact,shred"}, {"preallocate": "1"},
		{"min.cleanable.dirty.ratio": "NaN"}, {"min.cleanable.dirty.ratio": "1.5"}, {"compression.gzip.level": "0"},
		{"leader.replication.throttled.replicas": "0"}, {"min.compaction.lag.ms": "2", "max.compaction.lag.ms": "1"},
	} {
		require.ErrorIs(t, ValidateTopic(bad), kerr.InvalidConfig, "%v", bad)
	}
	require.NoError(t, ValidateTopic(configs{"cleanup.policy": " Compact , delete", "remote.storage.enable": "TRUE"}))
	require.ErrorIs(t, ValidateDynamic(configs{"super.users": "User:me"}), kerr.InvalidRequest)
}

func TestListsAppendAndSubtractFromTheEffectiveValue(t *testing.T) {
	c := configs{}
	require.NoError(t, Layers{}.AlterTopic(c, kmsg.IncrementalAlterConfigOpAppend, "cleanup.policy", "compact,delete"))
	require.Equal(t, "delete,compact", c["cleanup.policy"])
	require.NoError(t, Layers{}.AlterTopic(c, kmsg.IncrementalAlterConfigOpSubtract, "cleanup.policy", "delete"))
	require.Equal(t, "compact", c["cleanup.policy"])
	require.ErrorIs(t, Layers{}.AlterTopic(c, kmsg.IncrementalAlterConfigOpAppend, "retention.ms", "1"), kerr.InvalidConfig)
}

func TestStaticSettingsAreSplitAndExplained(t *testing.T) {
	s, err := ParseStatic([]string{"\ufeffNum.Partitions = 4\r\n", "", "num.io.threads=8", "ssl.client.auth=REQUIRED"})
	require.NoError(t, err)
	require.Equal(t, configs{"num.partitions": "4", "num.io.threads": "8"}, s.Fleet)
	require.Equal(t, "required", s.Local.SslClientAuth)
	require.Len(t, s.Notes, 1)

	for pair, hint := range map[string]string{
		"log.dirs=/x": "--data-dir", "retention.ms=1": "log.retention.ms", "num.partitions": "KEY=VALUE",
		"num.partitions=0": "at least 1", "ssl.keystore.password=hunter2": "firn.tls.cert.file",
		"rsm.config.storage.aws.secret.access.key=hunter2": "--bucket", "delegation.token.secret.key=hunter2": "SCRAM",
	} {
		_, err := ParseStatic([]string{pair})
		require.ErrorContains(t, err, hint)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func FuzzAcceptedValuesSurviveDescription(f *testing.F) {
	f.Add("cleanup.policy", "Compact, delete")
	f.Add("retention.ms", " +7 ")
	f.Add("min.cleanable.dirty.ratio", "1e-3")
	f.Fuzz(func(t *testing.T, key, value string) {
		given := configs{key: value}
		if ValidateTopic(given) != nil {
			return
		}
		described := configs{key: *find(t, Layers{}.DescribeTopic(given), key).Value}
		require.Equal(t, Layers{}.Topic(given), Layers{}.Topic(described))
	})
}
