package metadata

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
)

// Record is one key of the KV. A nil or empty Value deletes the key.
type Record struct {
	Key   string
	Value []byte
	// partition, if set, is Value decoded, which spares the agent that made the record that work.
	partition *Partition
}

// recordVersion is the first byte of every value. JSON follows.
const recordVersion = 1

// A key is a kind, then a dot and what identifies the record.
const (
	clusterKey    = "cluster"
	agentKind     = "agent"
	topicKind     = "topic"
	partitionKind = "partition"
	deletedKind   = "deleted"
	aclKind       = "acl"
	userKind      = "user"
	quotaKind     = "quota"
	groupKind     = "group"
)

func agentKey(id int32) string      { return agentKind + "." + strconv.Itoa(int(id)) }
func topicKey(id [16]byte) string   { return topicKind + "." + hex.EncodeToString(id[:]) }
func deletedKey(id [16]byte) string { return deletedKind + "." + hex.EncodeToString(id[:]) }

func partitionKey(id [16]byte, index int32) string {
	return partitionKind + "." + hex.EncodeToString(id[:]) + "." + strconv.Itoa(int(index))
}

// digestKey keys a record by a digest of its identity, since users' text may be too long for a key or hold any character.
func digestKey(kind string, identity any) string {
	sum := sha256.Sum256(marshal(identity))
	return kind + "." + hex.EncodeToString(sum[:16])
}

func parseTopicID(text string) ([16]byte, error) {
	id, err := hex.DecodeString(text)
	if err != nil || len(id) != 16 {
		return [16]byte{}, errors.New("the key holds no topic id")
	}
	return [16]byte(id), nil
}

func marshal(value any) []byte {
	text, err := json.Marshal(value)
	if err != nil {
		panic(fmt.Sprintf("metadata: cannot encode %T: %v", value, err))
	}
	return text
}

func encode(key string, value any) Record {
	return Record{Key: key, Value: append([]byte{recordVersion}, marshal(value)...)}
}

// decode returns nil for a deletion.
func decode[V any](value []byte) (*V, error) {
	if len(value) == 0 {
		return nil, nil //nolint:nilnil // A deletion has no value.
	}
	if value[0] != recordVersion {
		return nil, fmt.Errorf("it has format version %d and this build reads version %d: upgrade Firn", value[0], recordVersion)
	}
	decoded := new(V)
	return decoded, json.Unmarshal(value[1:], decoded)
}
