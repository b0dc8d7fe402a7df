package api

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/wire/kafkaerr"
)

// updateFeatures succeeds only in setting a feature to the level that it has.
func (c *call) updateFeatures(req *kmsg.UpdateFeaturesRequest) kmsg.Response {
	resp := kmsg.NewPtrUpdateFeaturesResponse()
	if !c.allowCluster(kmsg.ACLOperationAlter) {
		resp.ErrorCode, resp.ErrorMessage = codeAndMessage(kerr.ClusterAuthorizationFailed)
		return resp
	}
	features := c.features()
	for _, update := range req.FeatureUpdates {
		var level int16
		if i := slices.IndexFunc(features, func(f feature) bool { return f.name == update.Feature }); i >= 0 {
			level = features[i].level
		}
		if update.MaxVersionLevel != level {
			resp.Results = nil
			resp.ErrorCode, resp.ErrorMessage = codeAndMessage(kafkaerr.New(kerr.InvalidUpdateVersion,
				"Firn runs %s at level %d only.", update.Feature, level))
			break
		}
		resp.Results = append(resp.Results, kmsg.UpdateFeaturesResponseResult{Feature: update.Feature})
	}
	return resp
}
