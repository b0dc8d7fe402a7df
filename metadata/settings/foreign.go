package settings

import (
	"path"
	"strings"
)

// family is a group of Kafka's broker settings, as patterns for path.Match, that share one reason.
type family struct{ patterns, reason string }

// idleFamilies are accepted, so that a server.properties file can be carried over, and change nothing.
var idleFamilies = []family{
	{"num.*.threads num.recovery.threads.per.data.dir background.threads num.replica.fetchers queued.max.requests *.purgatory.purge.interval.requests group.coordinator.*threads group.coordinator.append.linger.ms group.consumer.assignor.offload.enable",
		"there are no thread pools or request queues to size"},
	{"socket.send.buffer.bytes socket.receive.buffer.bytes socket.listen.backlog.size", "the kernel sizes socket buffers"},
	{"replica.fetch.* replica.socket.* replica.high.watermark.checkpoint.interval.ms", "leaders push to followers, which do not fetch"},
	{"follower.fetch.last.tiered.offset.enable", "a new replica never copies what the bucket has"},
	{"request.timeout.ms socket.connection.setup.timeout.* add.partitions.to.txn.retry.* initial.broker.registration.timeout.ms server.max.startup.time.ms",
		"agents time and retry their calls to each other by themselves"},
	{"replica.alter.log.dirs.io.max.bytes.per.second alter.log.dirs.* log.dir.failure.timeout.ms", "an agent has one data folder"},
	{"metadata.log.max.* metadata.log.segment.* metadata.max.*", "the metadata is a key-value store, not a log"},
	{"log.retention.check.interval.ms log.flush.*.checkpoint.interval.ms log.initial.task.delay.ms log.cleaner.backoff.ms log.cleaner.threads log.cleaner.io.* log.cleaner.dedupe.buffer.size log.cleaner.enable",
		"one paced scan drives rolls, retention and compaction"},
	{"remote.log.* remote.fetch.max.wait.ms remote.list.offsets.request.timeout.ms", "every topic is tiered, into the bucket that --bucket names"},
	{"offsets.topic.replication.factor transaction.state.log.replication.factor transaction.state.log.min.isr offsets.commit.required.acks", "internal topics follow default.replication.factor and min.insync.replicas"},
	{"offsets.topic.segment.bytes offsets.topic.compression.codec offsets.load.buffer.size transaction.state.log.segment.bytes transaction.state.log.load.buffer.size group.coordinator.cached.buffer.max.bytes",
		"the coordinators size their own segments and buffers"},
	{"transaction.*.cleanup.interval.ms producer.id.expiration.check.interval.ms", "expiry needs no interval to be set"},
	{"transaction.partition.verification.enable", "partitions are always verified"},
	{"leader.imbalance.* unclean.leader.election.interval.ms", "balancing and elections are continuous and paced"},
	{"quota.window.* replication.quota.window.*", "quotas and throttles are token buckets, without windows"},
	{"connection.failed.authentication.delay.ms", "a failed login always waits 100 ms"},
	{"metrics.* kafka.metrics.polling.interval.secs auto.include.jmx.reporter telemetry.max.bytes", "metrics are served at /metrics, and clients push none"},
	{"group.coordinator.rebalance.protocols", "the classic and consumer protocols are always on"},
	{"group.consumer.regex.refresh.interval.ms", "expressions are matched again whenever topics or ACLs change"},
	{"group.share.* group.streams.* share.coordinator.* errors.deadletterqueue.*", "there are no share or streams groups"},
	{"controlled.shutdown.*", "SIGTERM always drains"},
	{"broker.heartbeat.interval.ms broker.session.timeout.ms", "an agent is fenced after 2 s of silence"},
	{"inter.broker.protocol.version log.message.format.version log.message.downconversion.enable", "there is one format, as in Kafka 4"},
	{"sasl.kerberos.*", "there is no GSSAPI mechanism"},
}

// refusedFamilies would mislead if they were ignored. The reason says what to do instead.
var refusedFamilies = []family{
	{"listeners early.start.listeners", "use --listen"},
	{"advertised.listeners", "use --advertise"},
	{"log.dir log.dirs metadata.log.dir cordoned.log.dirs", "use --data-dir"},
	{"broker.rack", "use --rack"},
	{"broker.id node.id broker.id.generation.enable reserved.broker.max.id", "agents are given their ids when they join; leave it out"},
	{"zookeeper.* process.roles controller.*", "agents find each other through --bucket and choose their own controller; leave it out"},
	{"inter.broker.listener.name security.inter.broker.protocol sasl.mechanism.inter.broker.protocol sasl.mechanism.controller.protocol control.plane.listener.name", "agents talk over --peer-listen, secured by FIRN_SECRET; leave it out"},
	{"ssl.keystore.* ssl.key.password", "set firn.tls.cert.file and firn.tls.key.file to PEM files"},
	{"ssl.truststore.*", "set firn.tls.client.ca.file to a PEM file"},
	{"*sasl.jaas.config", "set FIRN_ADMIN_PASSWORD, then add users with kafka-configs"},
	{"authorizer.class.name", "ACLs apply whenever clients authenticate; leave it out"},
	{"rsm.config.* rlmm.config.*", "use --bucket"},
	{"*.class.name *.class *.classes *.reporters security.providers config.providers*", "Firn runs no Java plugins; leave it out"},
	{"ssl.principal.mapping.rules", "a certificate's principal is its whole subject; write ACLs for that"},
	{"ssl.*", "TLS is version 1.2 or 1.3 with Go's default ciphers; leave it out"},
	{"sasl.oauthbearer.* sasl.login.* delegation.token.*", "clients log in with PLAIN, SCRAM or a certificate"},
	{"sasl.server.max.receive.size", "a login message may have 16 KiB; leave it out"},
	{"listener.name.*", "a setting holds for every listener; leave out the prefix"},
	{"max.connection.creation.rate max.connections.per.ip.overrides", "use max.connections and max.connections.per.ip"},
	{"log.message.timestamp.difference.max.ms", "use log.message.timestamp.before.max.ms and log.message.timestamp.after.max.ms"},
	{"transaction.two.phase.commit.enable unstable.*", "nothing is served that Kafka marks unstable; leave it out"},
}

func reasonFor(families []family, key string) (string, bool) {
	for _, f := range families {
		for pattern := range strings.FieldsSeq(f.patterns) {
			if matched, _ := path.Match(pattern, key); matched {
				return f.reason, true
			}
		}
	}
	return "", false
}
