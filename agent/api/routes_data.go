package api

import "github.com/twmb/franz-go/pkg/kmsg"

func dataRoutes() []route {
	return []route{
		raw(kmsg.Produce, 3, 13, (*call).produce),
		raw(kmsg.Fetch, 4, 18, (*call).fetch),
		handle(1, 11, (*call).listOffsets),
		handle(2, 4, (*call).offsetForLeaderEpoch),
		handle(0, 2, (*call).deleteRecords),
		handle(1, 5, (*call).describeLogDirs),
		handle(1, 2, (*call).alterReplicaLogDirs),
	}
}
