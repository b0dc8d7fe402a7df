package api

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"firn/wire"
)

// maxProduceEntries is the most topics and partitions that one Produce request may name.
const maxProduceEntries = 200_000

var errProduceEntries = fmt.Errorf("a Produce request names more than %d topics and partitions; send smaller ones", maxProduceEntries)

// checkProduceSize walks a large request before it is decoded, since each of its entries of a few bytes would take
// hundreds in memory.
func checkProduceSize(req *wire.Request) error {
	if len(req.Body) <= maxProduceEntries {
		return nil
	}
	r, flexible := kbin.Reader{Src: req.Body}, req.Flexible()
	// length reads that of a string, bytes or an array, where null counts as 0.
	length := func(isString bool) int {
		switch {
		case flexible:
			return max(int(r.Uvarint())-1, 0)
		case isString:
			return max(int(r.Int16()), 0)
		default:
			return max(int(r.Int32()), 0)
		}
	}
	entries := 0
	count := func(n int) int {
		if entries += n; entries > maxProduceEntries {
			return 0
		}
		return n
	}
	skipTags := func() {
		if flexible {
			for range count(int(r.Uvarint())) {
				r.Uvarint()
				r.Span(int(r.Uvarint()))
			}
		}
	}
	const acksAndTimeoutBytes = 6
	r.Span(length(true) + acksAndTimeoutBytes)
	for range count(length(false)) {
		if req.Version >= produceTopicIDVersion {
			r.Uuid()
		} else {
			r.Span(length(true))
		}
		for range count(length(false)) {
			r.Int32()
			r.Span(length(false))
			skipTags()
		}
		skipTags()
	}
	skipTags()
	if entries > maxProduceEntries {
		return errProduceEntries
	}
	if !r.Ok() {
		return errors.New("a Produce request ends too soon")
	}
	return nil
}
