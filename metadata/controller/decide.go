// Package controller makes the cluster's decisions. It does no I/O and reads no clock.
package controller

import "github.com/google/uuid"

// Event is something to decide on: a value, not a pointer, of one of this package's event types.
type Event any

// NewTopicID makes a random topic id. Like Kafka's, its base64 form never starts with a dash, which tools would take for a flag.
func NewTopicID() [16]byte {
	id := uuid.New()
	id[0] &= 0x7f
	return id
}
