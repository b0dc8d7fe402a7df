package api

import "firn/agent/group"

func groupRoutes() []route {
	return []route{
		handle(2, 10, (*call).offsetCommit),
		handle(1, 10, (*call).offsetFetch),
		handle(0, 6, (*call).findCoordinator),
		handle(0, 9, (*call).joinGroup),
		handle(0, 4, (*call).heartbeat),
		handle(0, 5, (*call).leaveGroup),
		handle(0, 5, (*call).syncGroup),
		handle(0, 6, (*call).describeGroups),
		handle(0, 5, (*call).listGroups),
		handle(0, 3, (*call).deleteGroups),
		handle(0, 0, (*call).offsetDelete),
		handle(0, 1, (*call).consumerGroupHeartbeat),
		handle(0, 1, (*call).consumerGroupDescribe),
	}
}

// groupClient is the sender as a group records it. Kafka's tools show a host with Java's leading slash.
func (c *call) groupClient() group.Client {
	return group.Client{ID: c.req.ClientID, Host: "/" + c.identity.Host}
}
