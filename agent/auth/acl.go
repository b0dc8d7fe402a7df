// Package auth decides who a client is and what it may do.
package auth

import (
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
)

const (
	wildcard          = "*"
	wildcardPrincipal = "User:*"
)

// Operations is a set, with a bit for each kmsg.ACLOperation, as in the authorized-operations fields.
type Operations uint32

const everyOperation = ^Operations(0)

// OperationsOf makes a set.
func OperationsOf(operations ...kmsg.ACLOperation) (set Operations) {
	for _, op := range operations {
		set |= 1 << op
	}
	return set
}

// Has reports whether op is in the set.
func (o Operations) Has(op kmsg.ACLOperation) bool { return o&(1<<op) != 0 }

// grant sums up some ACLs. It is zero only for none.
type grant struct{ allow, deny Operations }

func (g grant) with(other grant) grant { return grant{g.allow | other.allow, g.deny | other.deny} }

func grantOf(acl *metadata.ACL) grant {
	set := OperationsOf(acl.Operation)
	if acl.Operation == kmsg.ACLOperationAll {
		set = everyOperation
	}
	if acl.Permission == kmsg.ACLPermissionTypeDeny {
		return grant{deny: set}
	}
	switch acl.Operation {
	case kmsg.ACLOperationRead, kmsg.ACLOperationWrite, kmsg.ACLOperationDelete, kmsg.ACLOperationAlter:
		set |= OperationsOf(kmsg.ACLOperationDescribe)
	case kmsg.ACLOperationAlterConfigs:
		set |= OperationsOf(kmsg.ACLOperationDescribeConfigs)
	}
	return grant{allow: set}
}

// patterns holds ACLs by resource name. A look-up costs at most one probe for each byte of the name.
type patterns struct {
	literal, prefixed map[string]grant
	prefixLengths     []int
	// allowing holds the ACLs by what they allow, of which there are a dozen kinds.
	allowing map[Operations][]*metadata.ACL
}

func (p *patterns) add(acl *metadata.ACL) {
	names := p.literal
	if acl.PatternType == kmsg.ACLResourcePatternTypePrefixed {
		names = p.prefixed
		if at, found := slices.BinarySearch(p.prefixLengths, len(acl.ResourceName)); !found {
			p.prefixLengths = slices.Insert(p.prefixLengths, at, len(acl.ResourceName))
		}
	}
	names[acl.ResourceName] = names[acl.ResourceName].with(grantOf(acl))
	allowed := grantOf(acl).allow
	p.allowing[allowed] = append(p.allowing[allowed], acl)
}

func (p *patterns) match(name string) grant {
	if p == nil {
		return grant{}
	}
	return p.literal[name].with(p.matchFamily(name))
}

// matchFamily sums up what applies to every name that starts with prefix.
func (p *patterns) matchFamily(prefix string) grant {
	g := p.literal[wildcard]
	for _, length := range p.prefixLengths {
		if length > len(prefix) {
			break
		}
		g = g.with(p.prefixed[prefix[:length]])
	}
	return g
}

// subject is whom ACLs are about. With an empty principal it stands for the ACLs of everybody.
type subject struct {
	kind            kmsg.ACLResourceType
	principal, host string
}

type index map[subject]*patterns

func newIndex(acls iter.Seq[*metadata.ACL]) index {
	x := index{}
	for acl := range acls {
		for _, s := range []subject{{acl.ResourceType, acl.Principal, canonicalHost(acl.Host)}, {kind: acl.ResourceType}} {
			if x[s] == nil {
				x[s] = &patterns{literal: map[string]grant{}, prefixed: map[string]grant{}, allowing: map[Operations][]*metadata.ACL{}}
			}
			x[s].add(acl)
		}
	}
	return x
}

// applying lists the patterns that concern a client. Some may be nil.
func (x index) applying(who Identity, kind kmsg.ACLResourceType) [4]*patterns {
	return [4]*patterns{
		x[subject{kind, who.Principal, who.Host}], x[subject{kind, who.Principal, wildcard}],
		x[subject{kind, wildcardPrincipal, who.Host}], x[subject{kind, wildcardPrincipal, wildcard}],
	}
}
