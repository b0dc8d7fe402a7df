package controller

import (
	"firn/metadata"
	"firn/wire/kafkaerr"
)

// Result is the answer to an event. It holds only once the decision's records are committed.
type Result struct {
	// Errors has one entry for each item of the event, nil for success. An event without items has at most one.
	Errors []*kafkaerr.Error `json:",omitempty"`

	Member          Member           `json:",omitzero"`
	Topics          []TopicResult    `json:",omitempty"`
	Partitions      []TopicPartition `json:",omitempty"`
	ACLs            [][]metadata.ACL `json:",omitempty"`
	FirstProducerID int64            `json:",omitempty"`

	// Voters, unless empty, holds the agents that should become the voters.
	Voters []int32 `json:",omitempty"`
	// Park says that every log is in the bucket, so the store may park.
	Park bool `json:",omitempty"`
}

// TopicResult describes a topic that was made or deleted.
type TopicResult struct {
	ID                [16]byte
	Name              string
	Partitions        int32
	ReplicationFactor int16
	Configs           map[string]string
}

// Err is the outcome of one item.
func (r *Result) Err(item int) error {
	if item >= len(r.Errors) || r.Errors[item] == nil {
		return nil
	}
	return r.Errors[item]
}

// FirstErr is the first failure among the items.
func (r *Result) FirstErr() error {
	for item := range r.Errors {
		if err := r.Err(item); err != nil {
			return err
		}
	}
	return nil
}
