package api

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

var quotaEntityTypes = []string{"user", "client-id", "ip"}

// quotaPart returns nil for a type that is not in quotaEntityTypes.
func quotaPart(entity *metadata.QuotaEntity, entityType string) *metadata.QuotaName {
	if i := slices.Index(quotaEntityTypes, entityType); i >= 0 {
		return [...]*metadata.QuotaName{&entity.User, &entity.ClientID, &entity.IP}[i]
	}
	return nil
}

// setQuotaPart takes nil for the default name.
func setQuotaPart(entity *metadata.QuotaEntity, entityType string, name *string) error {
	part := quotaPart(entity, entityType)
	if part == nil || part.Set {
		return kafkaerr.New(kerr.InvalidRequest, "The entity type %q is unknown or repeated; use user and client-id.", entityType)
	}
	*part = metadata.QuotaName{Set: true, Default: name == nil, Name: orZero(name)}
	return nil
}

// quotaFilter wants each part that is set in exact, and any name for the types in anyName.
type quotaFilter struct {
	exact   metadata.QuotaEntity
	anyName map[string]bool
	strict  bool
}

func newQuotaFilter(req *kmsg.DescribeClientQuotasRequest) (*quotaFilter, error) {
	f := &quotaFilter{anyName: map[string]bool{}, strict: req.Strict}
	for _, component := range req.Components {
		if component.EntityType != "" && quotaPart(&f.exact, component.EntityType) == nil {
			return nil, kafkaerr.New(kerr.UnsupportedVersion, "Unsupported entity type %q.", component.EntityType)
		}
		if uint8(component.MatchType) > uint8(kmsg.QuotasMatchTypeAny) || (component.MatchType == kmsg.QuotasMatchTypeExact) != (component.Match != nil) {
			return nil, kafkaerr.New(kerr.InvalidRequest, "An exact match needs a name, and no other kind may have one.")
		}
		if err := setQuotaPart(&f.exact, component.EntityType, component.Match); err != nil {
			return nil, err
		}
		f.anyName[component.EntityType] = component.MatchType == kmsg.QuotasMatchTypeAny
	}
	if f.exact.IP.Set && len(req.Components) > 1 {
		return nil, kafkaerr.New(kerr.InvalidRequest, "An ip filter cannot be combined with user or client-id.")
	}
	return f, nil
}

func (f *quotaFilter) matches(entity metadata.QuotaEntity) bool {
	return !slices.ContainsFunc(quotaEntityTypes, func(entityType string) (differs bool) {
		switch wanted, has := *quotaPart(&f.exact, entityType), *quotaPart(&entity, entityType); {
		case !wanted.Set:
			return f.strict && has.Set
		case f.anyName[entityType]:
			return !has.Set
		default:
			return wanted != has
		}
	})
}

func (c *call) describeClientQuotas(req *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	resp := kmsg.NewPtrDescribeClientQuotasResponse()
	filter, err := newQuotaFilter(req)
	err = cmp.Or(refuseUnless(c.allowCluster(kmsg.ACLOperationDescribeConfigs), kerr.ClusterAuthorizationFailed), err)
	if resp.ErrorCode, resp.ErrorMessage = codeAndMessage(err); err != nil {
		return resp
	}
	resp.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	for q := range c.image.Quotas() {
		if filter.matches(q.Entity) {
			c.list(1)
			resp.Entries = append(resp.Entries, describeQuota(q))
		}
	}
	return resp
}

func describeQuota(q *metadata.Quota) (out kmsg.DescribeClientQuotasResponseEntry) {
	for _, entityType := range quotaEntityTypes {
		switch part := quotaPart(&q.Entity, entityType); {
		case part.Default:
			out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType})
		case part.Set:
			out.Entity = append(out.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: entityType, Name: &part.Name})
		}
	}
	for _, key := range slices.Sorted(maps.Keys(q.Values)) {
		out.Values = append(out.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key, Value: q.Values[key]})
	}
	return out
}

func (c *call) alterClientQuotas(req *kmsg.AlterClientQuotasRequest) kmsg.Response {
	refusal := refuseUnless(c.allowCluster(kmsg.ACLOperationAlterConfigs), kerr.ClusterAuthorizationFailed)
	var p proposal[controller.QuotaChange]
	for _, entry := range req.Entries {
		change, err := quotaChangeOf(entry)
		p.add(change, cmp.Or(refusal, err))
	}
	p.submit(c, defaultTimeoutMs, controller.AlterQuotas{Changes: p.accepted, ValidateOnly: req.ValidateOnly})

	resp := &kmsg.AlterClientQuotasResponse{Entries: make([]kmsg.AlterClientQuotasResponseEntry, len(req.Entries))}
	for i, entry := range req.Entries {
		out := &resp.Entries[i]
		out.ErrorCode, out.ErrorMessage = codeAndMessage(p.errs[i])
		for _, part := range entry.Entity {
			out.Entity = append(out.Entity, kmsg.AlterClientQuotasResponseEntryEntity{Type: part.Type, Name: part.Name})
		}
	}
	return resp
}

func quotaChangeOf(entry kmsg.AlterClientQuotasRequestEntry) (controller.QuotaChange, error) {
	change := controller.QuotaChange{Set: map[string]float64{}}
	for _, part := range entry.Entity {
		if part.Name != nil && *part.Name == "" {
			return change, kafkaerr.New(kerr.InvalidRequest, "The name of the %s is empty; for the default, give no name.", part.Type)
		}
		if err := setQuotaPart(&change.Entity, part.Type, part.Name); err != nil {
			return change, err
		}
	}
	_, repeated := distinctBy(entry.Ops, func(op kmsg.AlterClientQuotasRequestEntryOp) string { return op.Key })
	for _, op := range entry.Ops {
		switch {
		case repeated[op.Key]:
			return change, kafkaerr.New(kerr.InvalidRequest, "The quota %q is named more than once.", op.Key)
		case op.Remove:
			change.Remove = append(change.Remove, op.Key)
		case math.IsNaN(op.Value) || math.IsInf(op.Value, 0):
			return change, kafkaerr.New(kerr.InvalidRequest, "The quota %q must be a number.", op.Key)
		default:
			change.Set[op.Key] = op.Value
		}
	}
	return change, nil
}
