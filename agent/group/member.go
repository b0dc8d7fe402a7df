package group

import (
	"bytes"
	"cmp"
	"errors"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// identity is what members of both protocols have in common. instanceID is set on a static member.
type identity struct {
	id             string
	instanceID     *string
	clientID, host string
}

// inOrder lists members by id, so that answers and records do not depend on a map's order.
func inOrder[M any](members map[string]M) []M {
	list := make([]M, 0, len(members))
	for _, id := range slices.Sorted(maps.Keys(members)) {
		list = append(list, members[id])
	}
	return list
}

// identify finds the member that a request comes from, and fences one whose instance id has passed to another.
func identify[M any](members, instances map[string]*M, id string, instanceID *string) (*M, error) {
	m := members[id]
	if instanceID != nil {
		if holder := instances[*instanceID]; holder == nil {
			return nil, kerr.UnknownMemberID
		} else if holder != m {
			return nil, kerr.FencedInstanceID
		}
	}
	if m == nil {
		return nil, kerr.UnknownMemberID
	}
	return m, nil
}

// identifyLeaver is identify for LeaveGroup, in which an operator may name a static member by its instance id alone.
func identifyLeaver[M any](members, instances map[string]*M, leaver kmsg.LeaveGroupRequestMember) (*M, error) {
	if leaver.MemberID == "" && leaver.InstanceID != nil && instances[*leaver.InstanceID] != nil {
		return instances[*leaver.InstanceID], nil
	}
	return identify(members, instances, leaver.MemberID, leaver.InstanceID)
}

// protocols are a classic member's assignors, most wanted first, each with the member's subscription.
type protocols []kmsg.JoinGroupRequestProtocol

// keepProtocols copies a request's protocols, each name once.
func keepProtocols(offered protocols) protocols {
	kept, seen := make(protocols, 0, len(offered)), map[string]bool{}
	for _, p := range offered {
		if !seen[p.Name] {
			seen[p.Name] = true
			kept = append(kept, kmsg.JoinGroupRequestProtocol{Name: p.Name, Metadata: bytes.Clone(p.Metadata)})
		}
	}
	return kept
}

// metadata is never nil, which the protocol does not allow.
func (ps protocols) metadata(name string) []byte {
	for _, p := range ps {
		if p.Name == name && p.Metadata != nil {
			return p.Metadata
		}
	}
	return []byte{}
}

func (ps protocols) equal(other protocols) bool {
	return slices.EqualFunc(ps, other, func(a, b kmsg.JoinGroupRequestProtocol) bool {
		return a.Name == b.Name && bytes.Equal(a.Metadata, b.Metadata)
	})
}

func (ps protocols) sizeBytes() (total int) {
	for _, p := range ps {
		total += len(p.Name) + len(p.Metadata)
	}
	return total
}

// maxOfferedBytes bounds the protocols of all a group's members together.
const maxOfferedBytes = 64 << 20

// support sums up what a group's members offer.
type support struct {
	members   map[string]int // by protocol
	sizeBytes int
}

func (s *support) add(ps protocols, delta int) {
	s.sizeBytes += delta * ps.sizeBytes()
	for _, p := range ps {
		if put(&s.members, p.Name, s.members[p.Name]+delta); s.members[p.Name] == 0 {
			delete(s.members, p.Name)
		}
	}
}

// fits reports whether there is room for one offer in place of another.
func (s *support) fits(offered, replaced protocols) bool {
	return s.sizeBytes+offered.sizeBytes()-replaced.sizeBytes() <= maxOfferedBytes
}

// firstCommon is the place of the first of ps that all of so many members offer, or -1.
func (s *support) firstCommon(ps protocols, members int) int {
	return slices.IndexFunc(ps, func(p kmsg.JoinGroupRequestProtocol) bool { return s.members[p.Name] == members })
}

// winner is the name with the most votes; a tie goes to the first in the alphabet.
func winner(votes map[string]int) string {
	return slices.MaxFunc(slices.Collect(maps.Keys(votes)), func(a, b string) int {
		return cmp.Or(cmp.Compare(votes[a], votes[b]), cmp.Compare(b, a))
	})
}

// newestEmbeddedVersion is the newest known layout of a consumer's subscription and assignment. Later ones only add fields.
const newestEmbeddedVersion = 3

var errEmbeddedVersion = errors.New("negative version")

func readSubscription(data []byte) (kmsg.ConsumerMemberMetadata, error) {
	var subscription kmsg.ConsumerMemberMetadata
	if version := (&kbin.Reader{Src: data}).Int16(); version < 0 {
		return subscription, errEmbeddedVersion
	}
	return subscription, subscription.ReadFrom(data)
}
