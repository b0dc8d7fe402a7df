// Package differential_test sends the same seeded requests to Apache Kafka and
// to Firn. The answers may differ only as intended_test.go says.
package differential_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl/plain"

	"firn/test/harness"
)

var (
	firstSeed = flag.Int("seed", 0, "play episodes from this seed on, instead of the usual ones")
	episodes  = flag.Int("episodes", 1, "with -seed, how many episodes to play")
	trace     = flag.Bool("trace", false, "print every request and both answers")
)

// witnesses are seeds that reach the rarer differences and versions. A run with -seed and -v names a seed for each difference that it sees.
var witnesses = []int{55, 60, 65, 100, 155, 161}

func seeds() (all []int) {
	const usualEpisodes = 42
	first, count := *firstSeed, *episodes
	if first == 0 {
		first, count, all = 1, usualEpisodes, slices.Clone(witnesses)
	}
	for i := range count {
		all = append(all, first+i)
	}
	return all
}

const stepsPerEpisode, episodesAtOnce = 100, 8

// settings go to both brokers.
var settings = []string{
	// These make them answer at once, assign alike, and time nobody out.
	"group.initial.rebalance.delay.ms=0", "group.consumer.assignment.interval.ms=0", "group.consumer.assignors=range,uniform",
	"offsets.topic.num.partitions=1", "transaction.state.log.num.partitions=1", "default.replication.factor=1", "min.insync.replicas=1",
	"group.consumer.session.timeout.ms=600000", "group.consumer.max.session.timeout.ms=600000", "offsets.commit.timeout.ms=60000",
	"max.incremental.fetch.session.cache.slots=1000000", "offsets.retention.check.interval.ms=86400000", "sasl.enabled.mechanisms=PLAIN",
	// These are off their defaults, so that a broker that ignored one would answer differently.
	"num.partitions=2", "log.retention.hours=48", "log.message.timestamp.before.max.ms=86400000", "max.request.partition.size.limit=3",
	fmt.Sprint("offset.metadata.max.bytes=", maxMetadataBytes), "group.min.session.timeout.ms=10000", "group.max.session.timeout.ms=600000",
	"group.consumer.heartbeat.interval.ms=7000", "transaction.max.timeout.ms=800000",
}

var kafkaSettings = []string{
	"listener.security.protocol.map=CLIENT:SASL_PLAINTEXT,CONTROLLER:PLAINTEXT", "sasl.mechanism.inter.broker.protocol=PLAIN",
	"authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer", "super.users=User:admin;User:ANONYMOUS",
	fmt.Sprintf("listener.name.client.plain.sasl.jaas.config=org.apache.kafka.common.security.plain.PlainLoginModule required "+
		`username="admin" password=%[1]q user_admin=%[1]q user_guest=%[1]q user_client=%[1]q;`, harness.AdminPassword),
	"controller.quorum.append.linger.ms=0", "group.coordinator.append.linger.ms=0", "group.consumer.assignor.offload.enable=false",
	"broker.session.timeout.ms=120000", "log.cleaner.enable=false",
}

type versions = map[kmsg.Key]kmsg.ApiVersionsResponseApiKey

// exchange is one request, and what one broker answered.
type exchange struct {
	key             kmsg.Key
	version         int16
	user, remark    string
	request, answer *node
}

// transcript is all that one broker said.
type transcript struct {
	versions versions
	settings []string
	episodes [][]exchange // in the order of seeds
}

func TestFirnAnswersAsKafkaDoes(t *testing.T) {
	fleet := startFirn(t)
	served := connect(t, fleet).versions()
	var kafka, firn transcript
	require.True(t, t.Run("record", func(t *testing.T) {
		t.Run("kafka", func(t *testing.T) { t.Parallel(); kafka = record(t, startKafka(t), served) })
		t.Run("firn", func(t *testing.T) { t.Parallel(); firn = record(t, fleet, served) })
	}))
	compare(t, kafka, firn)
}

var asAdmin = []kgo.Opt{kgo.SASL(plain.Auth{User: admin, Pass: harness.AdminPassword}.AsMechanism())}

func startFirn(t *testing.T) *harness.Cluster {
	return harness.StartFirn(t, harness.FirnOptions{
		Settings: append([]string{"listener.security.protocol.map=DEFAULT:SASL_PLAINTEXT"}, settings...), Client: asAdmin,
		Env: []string{"FIRN_SECRET=" + harness.FleetSecret, "FIRN_ADMIN_PASSWORD=" + harness.AdminPassword},
	}).Cluster
}

func startKafka(t *testing.T) *harness.Cluster {
	cluster := harness.NewKafka(t, harness.KafkaOptions{Settings: slices.Concat(settings, kafkaSettings)})
	cluster.ClientOptions = asAdmin
	cluster.Start()
	return cluster
}

// record plays every episode to a broker, at the versions given.
func record(t *testing.T, cluster *harness.Cluster, served versions) transcript {
	prepare(t, cluster)
	b := connect(t, cluster)
	all := seeds()
	said := transcript{versions: b.versions(), settings: b.settingNames(), episodes: make([][]exchange, len(all))}
	run := func(i int, alone bool) {
		if seed := all[i]; themeOf(seed).alone == alone {
			t.Run(fmt.Sprint(seed), func(t *testing.T) { said.episodes[i] = play(b.another(t), seed, served) })
		}
	}
	var players sync.WaitGroup
	for first := range episodesAtOnce {
		players.Go(func() {
			for i := first; i < len(all); i += episodesAtOnce {
				run(i, false)
			}
		})
	}
	players.Wait()
	for i := range all {
		run(i, true)
	}
	return said
}

func play(b *broker, seed int, served versions) []exchange {
	random, theme, w := rand.New(rand.NewPCG(uint64(seed), 0)), themeOf(seed), newWorld(b, seed)
	defer w.end()
	episode := make([]exchange, stepsPerEpisode)
	for i := range episode {
		e := &episode[i]
		e.key, e.user = theme.keys[random.IntN(len(theme.keys))], admin
		if i < len(theme.opening) {
			e.key = theme.opening[i]
		} else if random.IntN(7) == 0 {
			e.user = []string{guest, client}[random.IntN(2)]
		}
		api := served[e.key]
		e.version = api.MinVersion + int16(random.IntN(int(api.MaxVersion-api.MinVersion)+1))
		// Most clients speak the newest version.
		if random.IntN(4) == 0 {
			e.version = api.MaxVersion
		}
		w.step(e, random.Uint64())
	}
	return episode
}
