package differential_test

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/test/harness"
)

func saslHandshake(w *world) kmsg.Request {
	return &kmsg.SASLHandshakeRequest{Mechanism: oneOf(w, "PLAIN", "PLAIN", "plain", "GSSAPI")}
}

func saslAuthenticate(w *world) kmsg.Request {
	return &kmsg.SASLAuthenticateRequest{SASLAuthBytes: mostly(w,
		plainLogin("admin", harness.AdminPassword), plainLogin("admin", "wrong"), plainLogin("nobody", "wrong"), []byte("no separators"))}
}

// acl is always for a principal of the episode's own, and never holds the value "unknown", which Kafka hangs up on.
func (w *world) acl() kmsg.CreateACLsRequestCreation {
	return kmsg.CreateACLsRequestCreation{
		ResourceType: mostly(w, oneOf[kmsg.ACLResourceType](w, 2, 2, 3), 1, 4, 5), ResourceName: mostly(w, w.name(oneOf(w, "a", "")), ""),
		ResourcePatternType: mostly(w, oneOf[kmsg.ACLResourcePatternType](w, 3, 3, 4), 1, 2),
		Principal:           mostly(w, "User:", "") + w.name("user"), Host: mostly(w, "*", "127.0.0.1"),
		Operation: mostly(w, oneOf[kmsg.ACLOperation](w, 2, 3, 4), 1), PermissionType: mostly(w, oneOf[kmsg.ACLPermissionType](w, 3, 3, 2), 1),
	}
}

func (w *world) aclFilter() kmsg.DeleteACLsRequestFilter {
	a := w.acl()
	return kmsg.DeleteACLsRequestFilter{
		ResourceType: oneOf(w, a.ResourceType, 1), ResourceName: oneOf(w, &a.ResourceName, nil), ResourcePatternType: oneOf(w, a.ResourcePatternType, 1, 2),
		Principal: &a.Principal, Host: oneOf(w, &a.Host, nil), Operation: oneOf(w, a.Operation, 1), PermissionType: oneOf(w, a.PermissionType, 1),
	}
}

// createACLs sends a wildcard only by itself, since Kafka fails the whole request on one.
func createACLs(w *world) kmsg.Request {
	const anything, match = 1, 2
	return &kmsg.CreateACLsRequest{Creations: atLeastOne(slices.DeleteFunc(some(w, w.acl), func(a kmsg.CreateACLsRequestCreation) bool {
		return a.ResourceType == anything || a.ResourcePatternType <= match || a.Operation == anything || a.PermissionType == anything
	}), w.acl())}
}
func deleteACLs(w *world) kmsg.Request {
	return &kmsg.DeleteACLsRequest{Filters: atLeastOne(some(w, w.aclFilter), w.aclFilter())}
}

func describeACLs(w *world) kmsg.Request {
	f := w.aclFilter()
	return &kmsg.DescribeACLsRequest{
		ResourceType: f.ResourceType, ResourceName: f.ResourceName, ResourcePatternType: f.ResourcePatternType,
		Principal: f.Principal, Host: f.Host, Operation: f.Operation, PermissionType: f.PermissionType,
	}
}

func (w *world) userName() string { return mostly(w, w.name(oneOf(w, "ann", "bob")), "") }
func (w *world) mechanism() int8  { return mostly(w, oneOf[int8](w, 1, 2), 0, 9) }

func describeCredentials(w *world) kmsg.Request {
	return &kmsg.DescribeUserSCRAMCredentialsRequest{Users: some(w, func() kmsg.DescribeUserSCRAMCredentialsRequestUser {
		return kmsg.DescribeUserSCRAMCredentialsRequestUser{Name: w.userName()}
	})}
}

func alterCredentials(w *world) kmsg.Request {
	if w.random.IntN(3) == 0 {
		return &kmsg.AlterUserSCRAMCredentialsRequest{Deletions: some(w, func() kmsg.AlterUserSCRAMCredentialsRequestDeletion {
			return kmsg.AlterUserSCRAMCredentialsRequestDeletion{Name: w.userName(), Mechanism: w.mechanism()}
		})}
	}
	return &kmsg.AlterUserSCRAMCredentialsRequest{Upsertions: some(w, func() kmsg.AlterUserSCRAMCredentialsRequestUpsertion {
		mechanism := w.mechanism()
		return kmsg.AlterUserSCRAMCredentialsRequestUpsertion{
			Name: w.userName(), Mechanism: mechanism, Iterations: mostly[int32](w, 4096, 1, 20_000), Salt: []byte("salt"), SaltedPassword: make([]byte, 32*int(mechanism)),
		}
	})}
}

func (w *world) entityType() string { return mostly(w, oneOf(w, "user", "client-id"), "planet", "") }

func describeQuotas(w *world) kmsg.Request {
	return &kmsg.DescribeClientQuotasRequest{Strict: w.flip(), Components: some(w, func() kmsg.DescribeClientQuotasRequestComponent {
		c := kmsg.DescribeClientQuotasRequestComponent{EntityType: w.entityType(), MatchType: mostly(w, oneOf[kmsg.QuotasMatchType](w, 0, 1, 2), 9)}
		if (c.MatchType == 0) != w.rarely() {
			c.Match = new(w.name("ann"))
		}
		return c
	})}
}

func alterQuotas(w *world) kmsg.Request {
	r := &kmsg.AlterClientQuotasRequest{ValidateOnly: w.rarely(), Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: distinct(w, w.entityType, func(kind string) kmsg.AlterClientQuotasRequestEntryEntity {
			return kmsg.AlterClientQuotasRequestEntryEntity{Type: kind, Name: new(w.userName())}
		}),
		Ops: some(w, func() kmsg.AlterClientQuotasRequestEntryOp {
			return kmsg.AlterClientQuotasRequestEntryOp{
				Key:   mostly(w, oneOf(w, "producer_byte_rate", "consumer_byte_rate"), "request_percentage", "no_such_rate"),
				Value: mostly(w, 1e6, 0, -1, 1.5), Remove: w.rarely(),
			}
		}),
	}}}
	for _, op := range r.Entries[0].Ops {
		r.ValidateOnly = r.ValidateOnly || op.Key == "request_percentage"
	}
	return r
}
