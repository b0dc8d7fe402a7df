package controller

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

const (
	// maxNameBytes bounds each piece of users' text in a record: resource names, principals, hosts, users and client ids.
	maxNameBytes = 4096
	// maxEntries bounds the ACLs, the users and the quotas of a cluster, each.
	maxEntries = 100_000
)

func size[V any](values iter.Seq[V]) int {
	total := 0
	for range values {
		total++
	}
	return total
}

func takeRoom(room *int, what string) error {
	if *room <= 0 {
		return kafkaerr.New(kerr.PolicyViolation, "A cluster holds at most %d %s; delete some first.", maxEntries, what)
	}
	*room--
	return nil
}

func tooLong(what string) error {
	return kafkaerr.New(kerr.InvalidRequest, "%s may be at most %d bytes long.", what, maxNameBytes)
}

var errFull = kafkaerr.From(kafkaerr.New(kerr.PolicyViolation,
	"A cluster's metadata takes at most %d MiB; delete some topics, configs, users, ACLs or quotas first.", metadata.MaxSizeBytes>>20))

// outgrows reports whether a client's request would take the metadata past its limit. The fleet's own work never does.
func outgrows(img *metadata.Image, event Event, records []metadata.Record) bool {
	switch event.(type) {
	case CreateTopics, CreatePartitions, AlterConfigs, CreateACLs, AlterUsers, AlterQuotas:
	default:
		return false
	}
	before, mostAdded := img.SizeBytes(), 0
	for _, record := range records {
		mostAdded += record.SizeBytes()
	}
	if before+mostAdded <= metadata.MaxSizeBytes {
		return false
	}
	after, err := img.Apply(records, img.Revision)
	return err == nil && after.SizeBytes() > max(before, metadata.MaxSizeBytes)
}
