package controller

import (
	"iter"

	"github.com/twmb/franz-go/pkg/kerr"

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
