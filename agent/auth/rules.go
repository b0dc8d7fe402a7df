package auth

import (
	"net/netip"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
)

const (
	// ClusterName is the one resource of the cluster type.
	ClusterName = "kafka-cluster"
	// Anonymous is the user of a connection that does not authenticate.
	Anonymous = "ANONYMOUS"
	// Admin is the super user whose password the agent is started with.
	Admin = "admin"

	userPrefix = "User:"
)

// Identity is a client as ACLs name it.
type Identity struct{ Principal, Host string }

// NewIdentity names a user at an address.
func NewIdentity(user string, address netip.Addr) Identity {
	return Identity{Principal: userPrefix + user, Host: address.Unmap().WithZone("").String()}
}

// User is the principal without its type.
func (i Identity) User() string { return strings.TrimPrefix(i.Principal, userPrefix) }

// canonicalHost makes Java's 0:0:0:0:0:0:0:1 and Go's ::1 the same host.
func canonicalHost(host string) string {
	if address, err := netip.ParseAddr(host); err == nil {
		return address.Unmap().WithZone("").String()
	}
	return host
}

// Rules answer questions of access for one Image. Nil Rules allow everything.
type Rules struct {
	image      *metadata.Image
	index      index
	superUsers map[string]bool
}

// Rules returns nil unless clients authenticate. It indexes the ACLs again only when they have changed.
func (p *Policy) Rules(image *metadata.Image) *Rules {
	if !p.authenticates {
		return nil
	}
	if r := p.rules.Load(); r != nil && r.image == image {
		return r
	}
	p.indexing.Lock()
	defer p.indexing.Unlock()
	r := &Rules{image: image, superUsers: map[string]bool{userPrefix + Admin: p.admin != nil}}
	for principal := range strings.SplitSeq(image.Settings().SuperUsers, ";") {
		if principal = strings.TrimSpace(principal); principal != "" {
			r.superUsers[principal] = true
		}
	}
	if old := p.rules.Load(); old != nil && image.SameACLs(old.image) {
		r.index = old.index
	} else {
		r.index = newIndex(image.ACLs())
	}
	p.rules.Store(r)
	return r
}

// Allowed is all that a client may do with a resource.
func (r *Rules) Allowed(who Identity, kind kmsg.ACLResourceType, name string) Operations {
	if r == nil || r.superUsers[who.Principal] {
		return everyOperation
	}
	var g grant
	for _, p := range r.index.applying(who, kind) {
		g = g.with(p.match(name))
	}
	if r.image.Settings().AllowEveryoneIfNoACLFound && r.index[subject{kind: kind}].match(name) == (grant{}) {
		return everyOperation
	}
	return g.allow &^ g.deny
}

// AllowsSome reports whether a client may do op to at least one resource of a kind, whether or not that exists.
// It looks only at the ACLs that allow the client op.
func (r *Rules) AllowsSome(who Identity, op kmsg.ACLOperation, kind kmsg.ACLResourceType) bool {
	// No resource has this name, so only wildcards and the absence of ACLs decide on it.
	if r.Allowed(who, kind, "").Has(op) {
		return true
	}
	applying := r.index.applying(who, kind)
	familyDenied := func(prefix string) (denied bool) {
		for _, p := range applying {
			denied = denied || p != nil && p.matchFamily(prefix).deny.Has(op)
		}
		return denied
	}
	holds := func(acl *metadata.ACL) bool {
		if acl.PatternType == kmsg.ACLResourcePatternTypePrefixed {
			return !familyDenied(acl.ResourceName)
		}
		return r.Allowed(who, kind, acl.ResourceName).Has(op)
	}
	for _, p := range applying {
		if p == nil {
			continue
		}
		for allowed, acls := range p.allowing {
			if allowed.Has(op) && slices.ContainsFunc(acls, holds) {
				return true
			}
		}
	}
	return false
}
