package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// routeTable is every request that is served. ApiVersions is derived from it.
func routeTable() map[kmsg.Key]*route {
	table := map[kmsg.Key]*route{}
	for _, r := range slices.Concat(
		dataRoutes(),
		adminRoutes(),
		securityRoutes(),
		groupRoutes(),
		transactionRoutes(),
		statusRoutes(),
	) {
		table[r.key] = &r
	}
	return table
}
