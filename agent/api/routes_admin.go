package api

func adminRoutes() []route {
	return []route{
		handle(0, 5, (*call).apiVersions),
		handle(0, 13, (*call).metadata),
		handle(2, 7, (*call).createTopics),
		handle(1, 6, (*call).deleteTopics),
		handle(0, 3, (*call).createPartitions),
		handle(0, 0, (*call).describeTopicPartitions),
		handle(1, 4, (*call).describeConfigs),
		handle(0, 2, (*call).alterConfigs),
		handle(0, 1, (*call).incrementalAlterConfigs),
		handle(0, 1, (*call).listConfigResources),
		handle(0, 2, (*call).describeCluster),
		handle(0, 2, (*call).describeQuorum),
		handle(0, 2, (*call).electLeaders),
		handle(0, 1, (*call).alterPartitionReassignments),
		handle(0, 0, (*call).listPartitionReassignments),
		handle(0, 2, (*call).updateFeatures),
	}
}

func securityRoutes() []route {
	return []route{
		handle(0, 1, (*call).saslHandshake),
		handle(0, 2, (*call).saslAuthenticate),
		handle(1, 3, (*call).describeACLs),
		handle(1, 3, (*call).createACLs),
		handle(1, 3, (*call).deleteACLs),
		handle(0, 0, (*call).describeUserSCRAMCredentials),
		handle(0, 0, (*call).alterUserSCRAMCredentials),
		handle(0, 1, (*call).describeClientQuotas),
		handle(0, 1, (*call).alterClientQuotas),
	}
}
