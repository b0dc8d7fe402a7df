package metadata_test

import (
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"firn/metadata"
)

func apply(t require.TestingT, img *metadata.Image, records ...metadata.Record) *metadata.Image {
	next, err := img.Apply(records, img.Revision+1)
	require.NoError(t, err)
	return next
}

func topicRecords(id byte, name string, partitions int32) []metadata.Record {
	t := metadata.Topic{ID: [16]byte{id}, Name: name}
	records := []metadata.Record{t.Record()}
	for index := range partitions {
		records = append(records, (&metadata.Partition{Leader: 1}).Record(t.ID, index))
	}
	return records
}

func populated(t require.TestingT) *metadata.Image {
	return apply(t, metadata.Empty(), slices.Concat(metadata.Founded("c", 1), topicRecords(1, "a", 2), topicRecords(2, "b", 1), []metadata.Record{
		(&metadata.Agent{ID: 1}).Record(),
		(&metadata.ACL{Principal: "User:a b/\x00"}).Record(),
		(&metadata.User{Name: "..", Credentials: map[metadata.Mechanism]metadata.Credential{1: {}}}).Record(),
		(&metadata.Quota{Values: map[string]float64{"producer_byte_rate": 1}}).Record(),
		(&metadata.DeletedTopic{ID: [16]byte{3}}).Record(),
	})...)
}

func TestUnchangedPartsKeepTheirPointers(t *testing.T) {
	before := populated(t)
	after := apply(t, before, (&metadata.Partition{Leader: 2}).Record([16]byte{1}, 1))
	require.Same(t, before.Topic("b"), after.Topic("b"))
	require.Same(t, before.Topic("a").Partitions[0], after.Topic("a").Partitions[0])
	require.EqualValues(t, 1, before.Topic("a").Partitions[1].Leader)
	require.True(t, after.SameACLs(before))
	changed, deleted := after.ChangedTopics(before)
	require.Equal(t, []*metadata.Topic{after.Topic("a")}, changed)
	require.Empty(t, deleted)
}

func TestRecordsRebuildTheImageInAnyOrderUnderKeysThatTheKVAllows(t *testing.T) {
	records := slices.Collect(populated(t).Records())
	require.Len(t, records, 11)
	for _, record := range records {
		require.Regexp(t, `^[a-z]+(\.[0-9a-f]+)*$`, record.Key)
	}
	rapid.Check(t, func(t *rapid.T) {
		rebuilt := apply(t, metadata.Empty(), rapid.Permutation(records).Draw(t, "order")...)
		require.Equal(t, records, slices.Collect(rebuilt.Records()))
	})
}

func TestTopicsFollowAnyHistoryOfDeletionsAndRecreations(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		img, want := metadata.Empty(), map[string][16]byte{}
		for id := range byte(40) {
			name := fmt.Sprint("t", rapid.IntRange(0, 9).Draw(t, "name"))
			var records []metadata.Record
			old := img.Topic(name)
			if old != nil {
				records = old.Removal()
				delete(want, name)
			}
			if rapid.Bool().Draw(t, "create") {
				records = append(records, topicRecords(id, name, 2)...)
				want[name] = [16]byte{id}
			}
			next := apply(t, img, records...)
			_, deleted := next.ChangedTopics(img)
			require.Equal(t, old != nil, slices.Contains(deleted, old))
			img = next
		}
		got := map[string][16]byte{}
		for topic := range img.Topics() {
			got[topic.Name] = img.TopicByID(topic.ID).ID
		}
		require.True(t, maps.Equal(want, got))
		require.Equal(t, 2*len(want), img.PartitionCount())
	})
}

func TestRecordsOfANewerBuildAreRefusedByName(t *testing.T) {
	_, err := metadata.Empty().Apply([]metadata.Record{{Key: "cluster", Value: []byte("\x02{}")}}, 1)
	require.ErrorContains(t, err, "format version 2")
	_, err = metadata.Empty().Apply([]metadata.Record{{Key: "token.1", Value: []byte("\x01{}")}}, 1)
	require.ErrorContains(t, err, `"token.1"`)
}

func FuzzApply(f *testing.F) {
	img := populated(f)
	for record := range img.Records() {
		f.Add(record.Key, record.Value)
	}
	f.Fuzz(func(t *testing.T, key string, value []byte) {
		if next, err := img.Apply([]metadata.Record{{Key: key, Value: value}}, 2); err == nil {
			apply(t, metadata.Empty(), slices.Collect(next.Records())...)
		}
	})
}

func TestZeroTopicGivesTheDefaultMinISR(t *testing.T) {
	require.Equal(t, 1, new(metadata.Topic).MinISRFor(2))
	require.Equal(t, 2, new(metadata.Topic).MinISRFor(3))
}
