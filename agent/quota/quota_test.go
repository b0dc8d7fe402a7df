package quota

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"firn/metadata"
)

var (
	byDefault = metadata.QuotaName{Set: true, Default: true}
	start     = time.Unix(1_000_000, 0)
)

func named(name string) metadata.QuotaName { return metadata.QuotaName{Set: true, Name: name} }

func imageWith(t *testing.T, rates map[metadata.QuotaEntity]float64) *metadata.Image {
	var records []metadata.Record
	for entity, rate := range rates {
		records = append(records, (&metadata.Quota{Entity: entity, Values: map[string]float64{string(Produce): rate}}).Record())
	}
	image, err := metadata.Empty().Apply(records, 1)
	require.NoError(t, err)
	return image
}

func TestAClientThatObeysItsPausesGetsItsRate(t *testing.T) {
	image := imageWith(t, map[metadata.QuotaEntity]float64{{User: named("app")}: 1000})
	var m Meter
	now := start
	for range 1000 {
		now = now.Add(m.Charge(image, Produce, "app", "any", 500, now))
	}
	require.Equal(t, 500*time.Second-burst, now.Sub(start))
	require.Zero(t, m.Charge(image, Fetch, "app", "any", 1<<30, now))
	require.Zero(t, m.Charge(image, Produce, "other", "any", 1<<30, now))
	require.Zero(t, m.Charge(metadata.Empty(), Produce, "app", "any", 1<<30, now))
}

func TestTheMostSpecificQuotaDecidesWhoShares(t *testing.T) {
	image := imageWith(t, map[metadata.QuotaEntity]float64{
		{User: named("app"), ClientID: named("bulk")}: 4, {User: byDefault}: 2, {ClientID: named("bulk")}: 1,
	})
	var m Meter
	require.Equal(t, 15*time.Second, m.Charge(image, Produce, "app", "bulk", 100, start))
	require.Equal(t, 40*time.Second, m.Charge(image, Produce, "app", "one", 100, start))
	require.Equal(t, 90*time.Second, m.Charge(image, Produce, "app", "two", 100, start))
	require.Equal(t, 40*time.Second, m.Charge(image, Produce, "other", "bulk", 100, start))

	m.Charge(image, Produce, "late", "", 1, start.Add(time.Hour))
	require.Len(t, m.paidUntil, 1)
}

func TestAClientInDebtHasNoAllowanceUntilItsQuotaChanges(t *testing.T) {
	at := func(rate float64) *metadata.Image {
		return imageWith(t, map[metadata.QuotaEntity]float64{{User: named("app")}: rate})
	}
	var m Meter
	require.EqualValues(t, 10_000, m.Allowance(at(1000), Produce, "app", "", start))
	require.Equal(t, 90*time.Second, m.Charge(at(1000), Produce, "app", "", 100_000, start))
	require.Zero(t, m.Allowance(at(1000), Produce, "app", "", start.Add(time.Minute)))
	require.EqualValues(t, 20_000, m.Allowance(at(2000), Produce, "app", "", start.Add(time.Minute)))
}
