package differential_test

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// theme is what an episode sends: the opening, and then keys drawn at random. One that is repeated is drawn more often.
type theme struct {
	opening, keys []kmsg.Key
	alone         bool
}

var (
	recordKeys = []kmsg.Key{
		kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Fetch, kmsg.Fetch, kmsg.Fetch, kmsg.Fetch,
		kmsg.ListOffsets, kmsg.ListOffsets, kmsg.OffsetForLeaderEpoch, kmsg.DeleteRecords, kmsg.InitProducerID, kmsg.DescribeProducers,
	}
	transactionKeys = []kmsg.Key{
		kmsg.InitProducerID, kmsg.AddPartitionsToTxn, kmsg.AddPartitionsToTxn, kmsg.Produce, kmsg.Produce, kmsg.Produce, kmsg.Produce,
		kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.TxnOffsetCommit, kmsg.EndTxn, kmsg.EndTxn, kmsg.Fetch, kmsg.Fetch, kmsg.ListOffsets,
		kmsg.OffsetFetch, kmsg.DescribeProducers, kmsg.DescribeTransactions, kmsg.ListTransactions, kmsg.WriteTxnMarkers,
	}
	offsetKeys = []kmsg.Key{
		kmsg.OffsetCommit, kmsg.OffsetCommit, kmsg.OffsetFetch, kmsg.OffsetDelete, kmsg.DescribeGroups, kmsg.ConsumerGroupDescribe,
		kmsg.ListGroups, kmsg.DeleteGroups,
	}
	classicKeys  = []kmsg.Key{kmsg.JoinGroup, kmsg.JoinGroup, kmsg.JoinGroup, kmsg.SyncGroup, kmsg.SyncGroup, kmsg.Heartbeat, kmsg.LeaveGroup}
	consumerKeys = slices.Repeat([]kmsg.Key{kmsg.ConsumerGroupHeartbeat}, 7)
	configKeys   = []kmsg.Key{kmsg.DescribeConfigs, kmsg.DescribeConfigs, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs, kmsg.IncrementalAlterConfigs}
	adminKeys    = []kmsg.Key{
		kmsg.ApiVersions, kmsg.Metadata, kmsg.Metadata, kmsg.Metadata, kmsg.CreateTopics, kmsg.CreateTopics, kmsg.DeleteTopics, kmsg.CreatePartitions,
		kmsg.DescribeTopicPartitions, kmsg.ListConfigResources, kmsg.DescribeCluster, kmsg.DescribeQuorum, kmsg.ElectLeaders,
		kmsg.AlterPartitionAssignments, kmsg.ListPartitionReassignments, kmsg.UpdateFeatures, kmsg.DescribeLogDirs, kmsg.AlterReplicaLogDirs,
	}
	securityKeys = []kmsg.Key{
		kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.DescribeACLs, kmsg.DescribeACLs, kmsg.CreateACLs, kmsg.CreateACLs, kmsg.DeleteACLs,
		kmsg.DescribeUserSCRAMCredentials, kmsg.AlterUserSCRAMCredentials, kmsg.DescribeClientQuotas, kmsg.DescribeClientQuotas,
		kmsg.AlterClientQuotas, kmsg.FindCoordinator, kmsg.FindCoordinator,
	}
	// controllerKeys are answered by Kafka's controller before its broker has heard of the change.
	controllerKeys = []kmsg.Key{
		kmsg.DeleteTopics, kmsg.CreatePartitions, kmsg.AlterConfigs, kmsg.IncrementalAlterConfigs,
		kmsg.AlterPartitionAssignments, kmsg.CreateACLs, kmsg.DeleteACLs, kmsg.AlterUserSCRAMCredentials, kmsg.AlterClientQuotas,
	}

	producersFirst = slices.Repeat([]kmsg.Key{kmsg.InitProducerID}, 3)
	themes         = []theme{
		{opening: producersFirst, keys: recordKeys}, {opening: producersFirst, keys: transactionKeys},
		{keys: slices.Concat(adminKeys, configKeys)}, {keys: securityKeys},
		{keys: slices.Concat(classicKeys, offsetKeys)}, {keys: slices.Concat(consumerKeys, offsetKeys)},
		{keys: slices.Concat(classicKeys, consumerKeys, offsetKeys)},
	}
	// loneThemes change what all episodes share: the brokers' settings, and the group with the empty id.
	loneThemes = []theme{{keys: configKeys, alone: true}, {keys: slices.Concat(classicKeys, offsetKeys, offsetKeys), alone: true}}
)

func themeOf(seed int) theme {
	const loneEvery = 20
	if seed%loneEvery == 0 {
		return loneThemes[(seed/loneEvery+1)%len(loneThemes)]
	}
	return themes[seed%len(themes)]
}

var makers = map[kmsg.Key]func(*world) kmsg.Request{
	kmsg.Produce: produce, kmsg.Fetch: fetch, kmsg.ListOffsets: listOffsets, kmsg.OffsetForLeaderEpoch: offsetForLeaderEpoch,
	kmsg.DeleteRecords: deleteRecords,

	kmsg.InitProducerID: initProducerID, kmsg.AddPartitionsToTxn: addPartitionsToTxn, kmsg.AddOffsetsToTxn: addOffsetsToTxn,
	kmsg.TxnOffsetCommit: txnOffsetCommit, kmsg.EndTxn: endTxn, kmsg.WriteTxnMarkers: writeTxnMarkers,
	kmsg.DescribeProducers: describeProducers, kmsg.DescribeTransactions: describeTransactions, kmsg.ListTransactions: listTransactions,

	kmsg.FindCoordinator: findCoordinator, kmsg.JoinGroup: joinGroup, kmsg.SyncGroup: syncGroup, kmsg.Heartbeat: heartbeat,
	kmsg.LeaveGroup: leaveGroup, kmsg.ConsumerGroupHeartbeat: consumerGroupHeartbeat, kmsg.OffsetCommit: offsetCommit,
	kmsg.OffsetFetch: offsetFetch, kmsg.OffsetDelete: offsetDelete, kmsg.DescribeGroups: describeGroups,
	kmsg.ConsumerGroupDescribe: consumerGroupDescribe, kmsg.ListGroups: listGroups, kmsg.DeleteGroups: deleteGroups,

	kmsg.ApiVersions: apiVersions, kmsg.Metadata: metadata, kmsg.CreateTopics: createTopics, kmsg.DeleteTopics: deleteTopics,
	kmsg.CreatePartitions: createPartitions, kmsg.DescribeTopicPartitions: describeTopicPartitions, kmsg.DescribeConfigs: describeConfigs,
	kmsg.AlterConfigs: alterConfigs, kmsg.IncrementalAlterConfigs: incrementalAlterConfigs, kmsg.ListConfigResources: listConfigResources,
	kmsg.DescribeCluster: describeCluster, kmsg.DescribeQuorum: describeQuorum, kmsg.ElectLeaders: electLeaders,
	kmsg.AlterPartitionAssignments: alterReassignments, kmsg.ListPartitionReassignments: listReassignments,
	kmsg.UpdateFeatures: updateFeatures, kmsg.DescribeLogDirs: describeLogDirs, kmsg.AlterReplicaLogDirs: alterReplicaLogDirs,

	kmsg.SASLHandshake: saslHandshake, kmsg.SASLAuthenticate: saslAuthenticate, kmsg.DescribeACLs: describeACLs,
	kmsg.CreateACLs: createACLs, kmsg.DeleteACLs: deleteACLs, kmsg.DescribeUserSCRAMCredentials: describeCredentials,
	kmsg.AlterUserSCRAMCredentials: alterCredentials, kmsg.DescribeClientQuotas: describeQuotas, kmsg.AlterClientQuotas: alterQuotas,
}
