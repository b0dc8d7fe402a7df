package controller

import (
	"maps"
	"math"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

// quotaKeys are the limits that agents enforce. Any other is refused, so that none is stored and then ignored.
var quotaKeys = []string{"producer_byte_rate", "consumer_byte_rate"}

func (e AlterQuotas) decide(d *decision) {
	room := maxEntries - size(d.img.Quotas())
	mentions := occurrences(e.Changes, func(c QuotaChange) metadata.QuotaEntity { return c.Entity })
	for _, change := range e.Changes {
		if mentions[change.Entity] > 1 {
			d.answer(kafkaerr.New(kerr.InvalidRequest, "A quota entity cannot be altered twice in one request."))
		} else {
			d.answer(d.alterQuota(change, &room))
		}
	}
	if e.ValidateOnly {
		d.records = nil
	}
}

func (d *decision) alterQuota(change QuotaChange, room *int) error {
	if err := checkQuota(change); err != nil {
		return err
	}
	quota := metadata.Quota{Entity: change.Entity, Values: map[string]float64{}}
	if old := d.img.Quota(change.Entity); old != nil {
		maps.Copy(quota.Values, old.Values)
	} else if err := takeRoom(room, "quotas"); err != nil {
		return err
	}
	maps.Copy(quota.Values, change.Set)
	maps.DeleteFunc(quota.Values, func(key string, _ float64) bool { return slices.Contains(change.Remove, key) })
	d.records = append(d.records, quota.Record())
	return nil
}

func checkQuota(change QuotaChange) error {
	entity := change.Entity
	if entity.IP.Set || !entity.User.Set && !entity.ClientID.Set {
		return kafkaerr.New(kerr.InvalidRequest, "A quota applies to a user, a client id, or both.")
	}
	if max(len(entity.User.Name), len(entity.ClientID.Name)) > maxNameBytes {
		return tooLong("A user name or client id")
	}
	for _, key := range slices.Sorted(maps.Keys(change.Set)) {
		if !slices.Contains(quotaKeys, key) {
			return kafkaerr.New(kerr.InvalidRequest, "%q is not a quota that Firn enforces; use %s.", key, strings.Join(quotaKeys, " or "))
		}
		if value := change.Set[key]; value <= 0 || value > math.MaxInt64 || value != math.Trunc(value) {
			return kafkaerr.New(kerr.InvalidRequest, "The quota %s must be a whole number above 0.", key)
		}
	}
	return nil
}
