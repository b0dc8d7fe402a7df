package api

import (
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/status"
	"firn/wire"
)

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9](?:[a-zA-Z0-9\-.]*[a-zA-Z0-9])?$`)

// feature is one of Kafka's feature flags. Firn runs each at one level.
type feature struct {
	name  string
	level int16
}

func (s *Server) features() []feature {
	// Level 33 is 4.4-IV2, by which tools learn that SCRAM and the rest of the admin API exist.
	features := []feature{{"metadata.version", 33}, {"eligible.leader.replicas.version", 1}}
	if s.routes[kmsg.ConsumerGroupHeartbeat] != nil {
		features = append(features, feature{"group.version", 1})
	}
	if endTxn := s.routes[kmsg.EndTxn]; endTxn != nil && endTxn.maxVersion >= 5 {
		features = append(features, feature{"transaction.version", 2})
	}
	return features
}

func (c *call) apiVersions(req *kmsg.ApiVersionsRequest) kmsg.Response {
	resp := kmsg.NewPtrApiVersionsResponse()
	named := softwareName.MatchString(req.ClientSoftwareName) && softwareName.MatchString(req.ClientSoftwareVersion)
	switch {
	case req.Version >= 3 && !named, req.Version >= 5 && (req.ClusterID == nil) != (req.NodeID == -1):
		resp.ErrorCode = kerr.InvalidRequest.Code
		return resp
	case req.ClusterID != nil && (*req.ClusterID != c.image.Cluster.ID || req.NodeID != c.Fleet.ID()):
		resp.ErrorCode = kerr.RebootstrapRequired.Code
		return resp
	}
	for _, key := range slices.Sorted(maps.Keys(c.routes)) {
		if key != status.Key || req.ClientSoftwareName == status.ClientName {
			resp.ApiKeys = append(resp.ApiKeys, c.routes[key].advertised())
		}
	}
	resp.FinalizedFeaturesEpoch = 0
	for _, f := range c.features() {
		resp.SupportedFeatures = append(resp.SupportedFeatures,
			kmsg.ApiVersionsResponseSupportedFeature{Name: f.name, MinVersion: f.level, MaxVersion: f.level})
		resp.FinalizedFeatures = append(resp.FinalizedFeatures,
			kmsg.ApiVersionsResponseFinalizedFeature{Name: f.name, MinVersionLevel: f.level, MaxVersionLevel: f.level})
	}
	return resp
}

func (r *route) advertised() kmsg.ApiVersionsResponseApiKey {
	versions := kmsg.ApiVersionsResponseApiKey{ApiKey: int16(r.key), MinVersion: r.minVersion, MaxVersion: r.maxVersion}
	if r.key == kmsg.Produce {
		versions.MinVersion = 0 // librdkafka before 2.9 does not compress unless version 0 is listed
	}
	return versions
}

// refuseAPIVersion answers in version 0, which every client can read, with the versions to retry at.
func (c *call) refuseAPIVersion(r *route) {
	resp := kmsg.ApiVersionsResponse{ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: []kmsg.ApiVersionsResponseApiKey{r.advertised()}}
	c.req.StageParts(wire.Part{Bytes: resp.AppendTo(nil)})
	c.conn.Flush()
}
