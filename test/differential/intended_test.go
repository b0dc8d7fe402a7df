package differential_test

import "regexp"

// intention is one way in which Firn differs from Kafka on purpose. Each must occur under the usual seeds.
// docs/compatibility.md is written from these.
type intention struct {
	request, what, why string
	patterns           []*pattern
}

// pattern is how an intention shows in the answers.
type pattern struct {
	// difference matches all of "path: Kafka's value -> Firn's value", and request some of the request.
	difference, request *regexp.Regexp
	// parts says that the brokers now hold different states, so the rest of the episode is not compared.
	parts bool
}

func differs(difference string) *pattern {
	return &pattern{difference: regexp.MustCompile("^(?:" + difference + ")$"), request: regexp.MustCompile("")}
}

func (p *pattern) when(request string) *pattern {
	p.request = regexp.MustCompile(request)
	return p
}

func (p *pattern) andParts() *pattern {
	p.parts = true
	return p
}

func in(patterns ...*pattern) []*pattern { return patterns }

func findPattern(request string, d difference) (*intention, *pattern) {
	text := d.String()
	for _, i := range intended {
		for _, p := range i.patterns {
			if p.difference.MatchString(text) && p.request.MatchString(request) {
				return i, p
			}
		}
	}
	return nil, nil
}

const (
	anyError         = `[A-Z_]{5,}`
	produceError     = `Produce.*ErrorCode: `
	batchFault       = `(INVALID_RECORD|INVALID_TIMESTAMP|MESSAGE_TOO_LARGE|CORRUPT_MESSAGE|INVALID_REQUIRED_ACKS)`
	transactionFault = `(INVALID_TXN_STATE|TRANSACTION_ABORTABLE|INVALID_PRODUCER_EPOCH|INVALID_PRODUCER_ID_MAPPING)`
	brokerConfig     = `DescribeConfigs.Resources\[BROKER 1\+*\].Configs`
	topicConfig      = `(DescribeConfigs.Resources\[TOPIC .*|CreateTopics.*)\].Configs`
	alterError       = `(Incremental)?AlterConfigs.Resources\[`
)

var intended = []*intention{
	{
		"ApiVersions", "Leaves out the requests and features of share groups, streams groups, delegation tokens and editing the quorum.",
		"Agents choose their own voters. The others are outside Firn's scope, and clients that ask first do without them.",
		in(differs(`ApiVersions.ApiKeys\[(3[89]|4[01]|64|7[6-9]|8\d|9[0-4])\]: .* -> absent`),
			differs(`ApiVersions.\w+Features\[(share|streams|kraft).version\]: .* -> absent`),
			differs(`FindCoordinator.*ErrorCode: CLUSTER_AUTHORIZATION_FAILED -> INVALID_REQUEST`).when(`CoordinatorType=2`)),
	},
	{
		"ApiVersions, UpdateFeatures", "Supports each feature only at the level that it runs.", "There is no older format to upgrade from.",
		in(differs(`ApiVersions.FinalizedFeaturesEpoch: \d+ -> 0`), differs(`ApiVersions.SupportedFeatures\[[a-z.]+\](.MinVersion: .*|: absent -> .*)`)),
	},
	{
		"Metadata", "Answers an automatic creation with the new topic.", "It saves the client a retry.",
		in(differs(`Metadata.Topics.*ErrorCode: UNKNOWN_TOPIC_OR_PARTITION -> NONE`).when(`^Metadata v[0-3] |AllowAutoTopicCreation=true`)),
	},
	{
		"Produce", "Checks the topic, `acks` and the batch before the transaction, so a write that is wrong in two ways may get the other error.",
		"A write that will be refused costs no call to the coordinator, and starts no transaction.",
		in(differs(produceError+transactionFault+` -> `+batchFault), differs(produceError+`(INVALID_RECORD|UNKNOWN_TOPIC_OR_PARTITION|UNSUPPORTED_COMPRESSION_TYPE|CORRUPT_MESSAGE) -> INVALID_REQUIRED_ACKS`),
			differs(produceError+`TRANSACTIONAL_ID_AUTHORIZATION_FAILED -> (TOPIC_AUTHORIZATION_FAILED|UNKNOWN_TOPIC_ID)`).when(` as guest`)),
	},
	{
		"Produce", "Gives the log start offset with every refusal, where Kafka gives -1 with some.", "A producer uses it to tell expired state from lost writes.",
		in(differs(`Produce.*LogStartOffset: -1 -> \d+`)),
	},
	{
		"Produce", "Gives no append time for a repeated batch, unless the topic has `LogAppendTime`.", "The answer to a retry is that to the first attempt.",
		in(differs(`Produce.*LogAppendTime: past\+\d+ -> -1`)),
	},
	{
		"Fetch", "Keeps one session for each connection, which ends with it. Any other gets FETCH_SESSION_ID_NOT_FOUND, and the client starts anew.", "No client can evict another's session.",
		in(differs(`Fetch.ErrorCode: \w+ -> FETCH_SESSION_ID_NOT_FOUND`).when(abandoned)),
	},
	{
		"Fetch", "Stamps a transaction's markers with the time of its decision, even on a topic with `LogAppendTime`.", "Recovery matches markers to transactions by that time. No application sees a marker.",
		in(differs(`Fetch.*RecordBatches\[\d+\]: .*attributes 0x38, .* -> .*attributes 0x30, .*`)),
	},
	{
		"Fetch, ListOffsets", "Gives no last stable offset or greatest timestamp that lies before the log's start.", "Those records are deleted, and a seek to them fails.",
		in(differs(`Fetch.*LastStableOffset: \d+ -> \d+`).when(`after DeleteRecords`), differs(`ListOffsets.*\.(Offset|Timestamp|LeaderEpoch): .*`).when(`after DeleteRecords.*Timestamp=-3`)),
	},
	{
		"ListOffsets", "Names the earliest offset that awaits upload, on any topic.", "Every topic is tiered.",
		in(differs(`ListOffsets.*\.(Offset|LeaderEpoch): -1 -> \d+`).when(`Timestamp=-6`)),
	},
	{
		"InitProducerID", "Waits while an open transaction is aborted, where Kafka answers CONCURRENT_TRANSACTIONS.", "It saves the producer a retry.",
		in(differs(`InitProducerID.Retried: NONE -> absent`)),
	},
	{
		"InitProducerID", "Refuses a wrong epoch without aborting the open transaction.", "A fenced producer must not undo its successor's work.",
		in(differs(`InitProducerID.(Retried: \w+ -> absent|ErrorCode: NONE -> (PRODUCER_FENCED|INVALID_PRODUCER_EPOCH))`).when(`with a wrong epoch`).andParts()),
	},
	{
		"ConsumerGroupHeartbeat", "Lets a static member rejoin at epoch 0 under its own member id, where Kafka answers UNRELEASED_INSTANCE_ID.", "A lost answer must not lock a member out.",
		in(differs(`ConsumerGroupHeartbeat.ErrorCode: UNRELEASED_INSTANCE_ID -> NONE`).when(`MemberEpoch=0`).andParts()),
	},
	{
		"ConsumerGroupHeartbeat", "Accepts a member's previous epoch until its epoch rises again, and answers it with the assignment.", "The member has missed an answer, which may have held partitions.",
		in(differs(`ConsumerGroupHeartbeat.Assignment: null -> .*`).when(`at an earlier epoch`),
			differs(`ConsumerGroupHeartbeat.ErrorCode: FENCED_MEMBER_EPOCH -> NONE`).when(`at an earlier epoch`).andParts()),
	},
	{
		"ConsumerGroupHeartbeat", "Reports an invalid regular expression before any other fault.", "Expressions are compiled outside the coordinator's lock.",
		in(differs(`ConsumerGroupHeartbeat.ErrorCode: ` + anyError + ` -> INVALID_REGULAR_EXPRESSION`).when(`Regex="\("`)),
	},
	{
		"DescribeGroups, ConsumerGroupDescribe, DeleteGroups", "Answers once for a group that is named twice.", "A small request must not be able to ask for a huge answer.",
		in(differs(`(DescribeGroups|ConsumerGroupDescribe|DeleteGroups).Groups\[[^\]]*\+\]: .* -> absent`)),
	},
	{
		"ListOffsets, DeleteTopics, CreateTopics, AlterUserSCRAMCredentials",
		"Refuses items that clash within one request, which Kafka may merge, give another error or let through.", "The outcome does not depend on their order, and `a.b` and `a_b` never both exist.",
		in(differs(`(ListOffsets.*Partitions|DeleteTopics.Topics)\[[^\]]*\+\]: absent -> \{ErrorCode=INVALID_REQUEST .*`),
			differs(`DeleteTopics.*TopicID: id of .* -> null`).when(`^DeleteTopics v6.*\[id of`),
			differs(`CreateTopics.Topics\[e\d+-x[._]y\].ErrorCode: \w+ -> INVALID_TOPIC_EXCEPTION`).when(`x\.y.*x_y`).andParts(),
			differs(`AlterUserSCRAMCredentials.*ErrorCode: `+anyError+` -> DUPLICATE_RESOURCE`)),
	},
	{
		"Produce, CreateACLs, DescribeTopicPartitions", "Names what is wrong with a batch that does not decompress, a wildcard in an ACL or an empty topic name. Kafka fails with UNKNOWN_SERVER_ERROR.",
		"The fault is the client's, which can mend it.",
		in(differs(produceError+`UNKNOWN_SERVER_ERROR -> INVALID_RECORD`), differs(`CreateACLs.*ErrorCode: UNKNOWN_SERVER_ERROR -> INVALID_REQUEST`),
			differs(`DescribeTopicPartitions.*(UNKNOWN_SERVER_ERROR.* -> \w+|NextCursor: null -> .*)`).when(emptyName)),
	},
	{
		"DescribeConfigs", "Shows a default set in hours or minutes, such as `log.retention.hours`, as the source and a synonym of the topic's config.", "That is where the value comes from.",
		in(differs(topicConfig+`\[(retention|segment|segment.jitter|flush).ms\].ConfigSynonyms: .* -> .*(hours|scheduler).*`),
			differs(topicConfig+`\[retention.ms\].Source: DEFAULT_CONFIG -> STATIC_BROKER_CONFIG`), differs(brokerConfig+`\[log.retention.hours\].Value: "168" -> "48"`)),
	},
	{
		"DescribeConfigs, CreateTopics", "Lists the keys that have a meaning in Firn, its own among them. Nearly all can be changed at run time, and `queued.max.request.bytes` has a default.",
		"See [settings](settings.md). Requests must not exhaust memory.",
		in(differs(brokerConfig+`\[[a-z0-9.]+\](: .* -> absent|: absent -> .*|.ReadOnly: true -> false)`),
			differs(brokerConfig+`\[(queued.max.request.bytes|advertised.listeners|super.users|broker.id)\].*`),
			differs(brokerConfig+`\[leader.replication.throttled.rate\].ConfigSynonyms: .* -> .*Source=DEFAULT_CONFIG.*`),
			differs(topicConfig+`\[firn\..*\]: absent -> .*`),
			differs(`DescribeConfigs.Resources\[GROUP_CONFIG .*Configs\[(share|streams|errors|consumer.assignor.offload).*\]: .* -> absent`)),
	},
	{
		"DescribeConfigs, ListConfigResources", "Has no broker loggers or client metrics.", "There is no Log4j, and clients push no telemetry.",
		in(differs(`DescribeConfigs.Resources\[(BROKER_LOGGER|CLIENT_METRICS) 1\+*\].ErrorCode: NONE -> INVALID_REQUEST`),
			differs(`ListConfigResources.ConfigResources\[1 8\]: .* -> absent`)),
	},
	{
		"AlterConfigs, IncrementalAlterConfigs", "Refuses an unknown broker setting, and one for a single broker unless it is a throttle or has no effect.", "A typo should not pass, and agents are identical.",
		in(differs(alterError + `BROKER( 1)?\].ErrorCode: NONE -> INVALID_REQUEST`).when(dryRun + `.*(no.such.key|log.retention.ms)`)),
	},
	{
		"AlterConfigs, IncrementalAlterConfigs", "Changes settings at run time for which Kafka must be restarted.", "Agents read them from the metadata at each use.",
		in(differs(alterError + `BROKER\].ErrorCode: INVALID_REQUEST -> NONE`).when(dryRun + `.*offsets.retention.minutes`)),
	},
	{
		"CreateTopics, AlterConfigs, IncrementalAlterConfigs", "Takes a config's value in any letter case, and without stray spaces or commas.", "What was meant is clear.",
		in(differs(`(CreateTopics.Topics\[|`+alterError+`TOPIC ).*ErrorCode: INVALID_CONFIG -> (NONE|UNKNOWN_TOPIC_OR_PARTITION|INVALID_PARTITIONS|INVALID_REPLICA\w+|INVALID_REQUEST)`).when(dryRun),
			differs(`CreateTopics.*Value: (" -1 " -> "-1"|"TRUE" -> "true")`)),
	},
	{
		"AlterClientQuotas", "Refuses quotas other than the two byte rates.", "Firn has no thread pools or controller queue to share out, and accepts no limit that it would not enforce.",
		in(differs(`AlterClientQuotas.*ErrorCode: NONE -> INVALID_REQUEST`).when(`request_percentage`)),
	},
	{
		"DescribeQuorum", "Gives metadata revisions as offsets, no fetch times, and the peer port as a voter's address.", "The metadata is a key-value store, from which nobody fetches.",
		in(differs(`DescribeQuorum.Nodes\[\].Listeners.*`), differs(`DescribeQuorum.*\.(LeaderEpoch|HighWatermark|LogEndOffset|Last\w+Timestamp): .*`)),
	},
}
