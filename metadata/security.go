package metadata

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// ACL is one of Kafka's access rules. It is comparable, and is its own identity.
type ACL struct {
	ResourceType kmsg.ACLResourceType
	ResourceName string
	PatternType  kmsg.ACLResourcePatternType
	Principal    string
	Host         string
	Operation    kmsg.ACLOperation
	Permission   kmsg.ACLPermissionType
}

// storedACL holds Kafka's numbers. kmsg would write names, and cannot read back one that it does not know.
type storedACL struct {
	ResourceType int8   `json:"resourceType"`
	ResourceName string `json:"resourceName"`
	PatternType  int8   `json:"patternType"`
	Principal    string `json:"principal"`
	Host         string `json:"host"`
	Operation    int8   `json:"operation"`
	Permission   int8   `json:"permission"`
}

// MarshalJSON writes the rule's stored form.
func (a ACL) MarshalJSON() ([]byte, error) {
	return json.Marshal(storedACL{int8(a.ResourceType), a.ResourceName, int8(a.PatternType), a.Principal, a.Host, int8(a.Operation), int8(a.Permission)})
}

// UnmarshalJSON reads the rule's stored form.
func (a *ACL) UnmarshalJSON(text []byte) error {
	var s storedACL
	err := json.Unmarshal(text, &s)
	*a = ACL{
		kmsg.ACLResourceType(s.ResourceType), s.ResourceName, kmsg.ACLResourcePatternType(s.PatternType),
		s.Principal, s.Host, kmsg.ACLOperation(s.Operation), kmsg.ACLPermissionType(s.Permission),
	}
	return err
}

// Record stores the rule.
func (a *ACL) Record() Record { return encode(digestKey(aclKind, a), a) }

// Removal deletes the rule.
func (a *ACL) Removal() Record { return Record{Key: digestKey(aclKind, a)} }

// Mechanism is Kafka's number for a SCRAM mechanism.
type Mechanism = int8

// The SCRAM mechanisms.
const (
	ScramSHA256 Mechanism = 1
	ScramSHA512 Mechanism = 2
)

// Credential verifies a password without revealing it (RFC 5802).
type Credential struct {
	Salt       []byte `json:"salt"`
	StoredKey  []byte `json:"storedKey"`
	ServerKey  []byte `json:"serverKey"`
	Iterations int32  `json:"iterations"`
}

// User is a SCRAM user, with a credential for at least one mechanism.
type User struct {
	Name        string                   `json:"name"`
	Credentials map[Mechanism]Credential `json:"credentials"`
}

// Record stores the user, or deletes one that has no credential left.
func (u *User) Record() Record {
	if len(u.Credentials) == 0 {
		return Record{Key: digestKey(userKind, u.Name)}
	}
	return encode(digestKey(userKind, u.Name), u)
}

// QuotaName is one part of a quota's entity. Its zero value means that the entity has no such part.
type QuotaName struct {
	Set bool `json:"set,omitempty"`
	// Default stands for every name that has no quota of its own.
	Default bool   `json:"default,omitempty"`
	Name    string `json:"name,omitempty"`
}

// QuotaEntity is whom a quota applies to. It is comparable.
type QuotaEntity struct {
	User     QuotaName `json:"user,omitzero"`
	ClientID QuotaName `json:"clientId,omitzero"`
	IP       QuotaName `json:"ip,omitzero"`
}

// Quota holds an entity's limits under Kafka's keys, such as producer_byte_rate.
type Quota struct {
	Entity QuotaEntity        `json:"entity"`
	Values map[string]float64 `json:"values"`
}

// Record stores the quota, or deletes one that has no value left.
func (q *Quota) Record() Record {
	if len(q.Values) == 0 {
		return Record{Key: digestKey(quotaKind, q.Entity)}
	}
	return encode(digestKey(quotaKind, q.Entity), q)
}
