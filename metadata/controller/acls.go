package controller

import (
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

func (e CreateACLs) decide(d *decision) {
	room := maxEntries - size(d.img.ACLs())
	for _, acl := range e.ACLs {
		err := checkACL(acl)
		if err == nil {
			err = takeRoom(&room, "ACLs")
		}
		if err == nil {
			d.records = append(d.records, acl.Record())
		}
		d.answer(err)
	}
}

func checkACL(acl metadata.ACL) error {
	var problem string
	switch {
	case acl.ResourceType <= kmsg.ACLResourceTypeAny || acl.ResourceType > kmsg.ACLResourceTypeUser:
		problem = "it needs one resource type"
	case acl.PatternType != kmsg.ACLResourcePatternTypeLiteral && acl.PatternType != kmsg.ACLResourcePatternTypePrefixed:
		problem = "its pattern must be literal or prefixed"
	case acl.Operation <= kmsg.ACLOperationAny || acl.Operation > lastOperation:
		problem = "it needs one operation"
	case acl.Permission != kmsg.ACLPermissionTypeAllow && acl.Permission != kmsg.ACLPermissionTypeDeny:
		problem = "it must allow or deny"
	case acl.ResourceName == "":
		problem = "its resource name is empty"
	case acl.ResourceType == kmsg.ACLResourceTypeCluster && acl.ResourceName != "kafka-cluster":
		problem = "the only name of the cluster resource is kafka-cluster"
	case !strings.Contains(acl.Principal, ":"):
		problem = "its principal must look like User:name"
	case acl.Host == "" || strings.Contains(acl.Host, "/"):
		problem = "its host must be one IP address or *, since a range would match no client"
	case max(len(acl.ResourceName), len(acl.Principal), len(acl.Host)) > maxNameBytes:
		return tooLong("An ACL's resource name, principal or host")
	default:
		return nil
	}
	return kafkaerr.New(kerr.InvalidRequest, "The ACL is invalid: %s.", problem)
}

// lastOperation is Kafka's TWO_PHASE_COMMIT.
const lastOperation kmsg.ACLOperation = 15

func (e DeleteACLs) decide(d *decision) {
	for _, filter := range e.Filters {
		var matched []metadata.ACL
		err := filter.Validate()
		for acl := range d.img.ACLs() {
			if err == nil && filter.Matches(acl) {
				matched = append(matched, *acl)
				d.records = append(d.records, acl.Removal())
			}
		}
		d.result.ACLs = append(d.result.ACLs, matched)
		d.answer(err)
	}
}

// Validate refuses a filter with an unknown element.
func (f *ACLFilter) Validate() error {
	if f.ResourceType < kmsg.ACLResourceTypeAny || f.ResourceType > kmsg.ACLResourceTypeUser ||
		f.PatternType < kmsg.ACLResourcePatternTypeAny || f.PatternType > kmsg.ACLResourcePatternTypePrefixed ||
		f.Operation < kmsg.ACLOperationAny || f.Operation > lastOperation ||
		f.Permission < kmsg.ACLPermissionTypeAny || f.Permission > kmsg.ACLPermissionTypeAllow {
		return kafkaerr.New(kerr.InvalidRequest, "The ACL filter has an unknown resource type, pattern type, operation or permission.")
	}
	return nil
}

// Matches reports whether the filter selects a rule.
func (f *ACLFilter) Matches(acl *metadata.ACL) bool {
	return (f.ResourceType == kmsg.ACLResourceTypeAny || f.ResourceType == acl.ResourceType) &&
		(f.Operation == kmsg.ACLOperationAny || f.Operation == acl.Operation) &&
		(f.Permission == kmsg.ACLPermissionTypeAny || f.Permission == acl.Permission) &&
		(f.Principal == nil || *f.Principal == acl.Principal) &&
		(f.Host == nil || *f.Host == acl.Host) &&
		f.matchesPattern(acl)
}

func (f *ACLFilter) matchesPattern(acl *metadata.ACL) bool {
	switch {
	case f.PatternType != kmsg.ACLResourcePatternTypeMatch:
		return (f.PatternType == kmsg.ACLResourcePatternTypeAny || f.PatternType == acl.PatternType) &&
			(f.ResourceName == nil || *f.ResourceName == acl.ResourceName)
	case f.ResourceName == nil:
		return true
	case acl.PatternType == kmsg.ACLResourcePatternTypePrefixed:
		return strings.HasPrefix(*f.ResourceName, acl.ResourceName)
	default:
		return acl.ResourceName == "*" || acl.ResourceName == *f.ResourceName
	}
}
