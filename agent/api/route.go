package api

import (
	"runtime"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// route serves one request type at a range of versions.
type route struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	serve                  func(*call)
	// turns has a place for each large answer that may be built at once. Each API has its own, so one that is stuck holds up no other.
	turns chan struct{}
}

// handle routes a request to a function that may block, and that returns the answer,
// or nil if it has seen to c.req itself. The request's bytes are the function's to keep.
func handle[T any, R interface {
	*T
	kmsg.Request
}](minVersion, maxVersion int16, fn func(*call, R) kmsg.Response) route {
	return raw(kmsg.Key(R(new(T)).Key()), minVersion, maxVersion, func(c *call) {
		defer c.endTurn()
		if request := R(new(T)); c.decode(request) {
			if response := fn(c, request); response != nil {
				c.req.Reply(response)
			}
		}
	})
}

// raw routes a request to a function that decodes and answers c.req by itself.
// That of Produce must not block, and its bytes last only until it returns.
func raw(key kmsg.Key, minVersion, maxVersion int16, fn func(*call)) route {
	return route{key: key, minVersion: minVersion, maxVersion: maxVersion, serve: fn, turns: make(chan struct{}, runtime.GOMAXPROCS(0))}
}

// Each API is held to what real use needs.
const (
	strangerRequestBytes = 16 << 10
	smallRequestBytes    = 128 << 10
	// listRequestBytes takes one entry for each of 100,000 partitions.
	listRequestBytes = 4 << 20
	// groupRequestBytes takes the assignments of a large group.
	groupRequestBytes = 16 << 20
)

func maxRequestBytes(key kmsg.Key, socketMaxBytes int) int {
	switch key {
	case kmsg.Produce:
		return socketMaxBytes
	case kmsg.SyncGroup:
		return min(groupRequestBytes, socketMaxBytes)
	case kmsg.ApiVersions, kmsg.SASLHandshake, kmsg.SASLAuthenticate, kmsg.Heartbeat, kmsg.ListGroups, kmsg.InitProducerID,
		kmsg.AddOffsetsToTxn, kmsg.EndTxn, kmsg.DescribeCluster, kmsg.DescribeQuorum, kmsg.DescribeACLs, kmsg.UpdateFeatures:
		return min(smallRequestBytes, socketMaxBytes)
	default:
		return min(listRequestBytes, socketMaxBytes)
	}
}
