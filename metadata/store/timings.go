package store

import (
	"fmt"
	"sync"
	"time"
	_ "unsafe" // for go:linkname

	_ "github.com/nats-io/nats-server/v2/server" // defines the variables below
)

// With NATS's own timings, losing the KV's leader stops writes for 4 to 9 s, and no option shortens that.

//go:linkname hbInterval github.com/nats-io/nats-server/v2/server.hbInterval
var hbInterval time.Duration

//go:linkname minElectionTimeout github.com/nats-io/nats-server/v2/server.minElectionTimeout
var minElectionTimeout time.Duration

//go:linkname maxElectionTimeout github.com/nats-io/nats-server/v2/server.maxElectionTimeout
var maxElectionTimeout time.Duration

//go:linkname minCampaignTimeout github.com/nats-io/nats-server/v2/server.minCampaignTimeout
var minCampaignTimeout time.Duration

//go:linkname maxCampaignTimeout github.com/nats-io/nats-server/v2/server.maxCampaignTimeout
var maxCampaignTimeout time.Duration

//go:linkname lostQuorumInterval github.com/nats-io/nats-server/v2/server.lostQuorumInterval
var lostQuorumInterval time.Duration

//go:linkname lostQuorumCheck github.com/nats-io/nats-server/v2/server.lostQuorumCheck
var lostQuorumCheck time.Duration

//go:linkname routeConnectDelay github.com/nats-io/nats-server/v2/server.routeConnectDelay
var routeConnectDelay time.Duration

//go:linkname routeReconnectDelay github.com/nats-io/nats-server/v2/server.routeReconnectDelay
var routeReconnectDelay time.Duration

const (
	quickElectionLimit = time.Second
	slowElectionLimit  = 6 * time.Second
	quickQuorumLimit   = 3 * time.Second
)

// allowForStrain gives elections longer as an outage goes on. A candidate starts again when its timeout ends, so with
// a fixed limit no election ever finishes while a slow disk, link or machine makes a vote take longer than that.
// A leader likewise waits longer for its followers' answers before it steps down.
//
// NATS reads the limits without a lock. Each is one word, and any of its values is right.
//
//go:norace
func allowForStrain(strain time.Duration) {
	maxElectionTimeout = min(max(strain-quickElectionLimit, quickElectionLimit), slowElectionLimit)
	lostQuorumInterval = quickQuorumLimit + strain
}

// shortenTimings checks each default first, because a variable renamed upstream still links, and reads 0.
var shortenTimings = sync.OnceValue(func() error {
	const ms = time.Millisecond
	for _, timing := range []struct {
		name           string
		variable       *time.Duration
		upstream, ours time.Duration
	}{
		{"hbInterval", &hbInterval, 1000 * ms, 100 * ms},
		{"minElectionTimeout", &minElectionTimeout, 4000 * ms, 500 * ms},
		{"maxElectionTimeout", &maxElectionTimeout, 9000 * ms, quickElectionLimit},
		{"minCampaignTimeout", &minCampaignTimeout, 100 * ms, 50 * ms},
		{"maxCampaignTimeout", &maxCampaignTimeout, 800 * ms, 250 * ms},
		{"lostQuorumInterval", &lostQuorumInterval, 10000 * ms, quickQuorumLimit},
		{"lostQuorumCheck", &lostQuorumCheck, 10000 * ms, 1000 * ms},
		{"routeConnectDelay", &routeConnectDelay, 1000 * ms, 100 * ms},
		{"routeReconnectDelay", &routeReconnectDelay, 1000 * ms, 100 * ms},
	} {
		if *timing.variable != timing.upstream {
			return fmt.Errorf("this build's nats-server has %s = %v, not %v: build with the version in go.mod", timing.name, *timing.variable, timing.upstream)
		}
		*timing.variable = timing.ours
	}
	return nil
})
