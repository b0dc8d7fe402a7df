package security_test

import (
	"reflect"
	"strings"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// fill gives every list one item, every string the name and every topic id that of the topic.
func (s *subject) fill(field string, v reflect.Value) {
	if defaults, ok := reflect.TypeAssert[interface{ Default() }](v.Addr()); ok {
		defaults.Default()
	}
	valid := []any{
		new(name), name, kmsg.ConfigResourceTypeTopic,
		kmsg.ACLResourceTypeDelegationToken, kmsg.ACLResourcePatternTypeLiteral, kmsg.ACLOperationDescribe, kmsg.ACLPermissionTypeAllow,
	}
	for _, value := range valid {
		if v.Type() == reflect.TypeOf(value) {
			v.Set(reflect.ValueOf(value))
			return
		}
	}
	switch {
	case field == "TopicID":
		v.Set(reflect.ValueOf(s.topicID))
	case field == "TimeoutMillis" || field == "TransactionTimeoutMillis":
		v.SetInt(60_000)
	case field == "ValidateOnly" || strings.HasSuffix(field, "AuthorizedOperations"):
		v.SetBool(true)
	case v.Kind() == reflect.Slice:
		v.Set(reflect.MakeSlice(v.Type(), 1, 1))
		s.fill("", v.Index(0))
	case v.Kind() == reflect.Struct:
		for inner, value := range v.Fields() {
			if inner.IsExported() {
				s.fill(inner.Name, value)
			}
		}
	}
}

// request is valid enough to reach the check of rights on both brokers.
func (s *subject) request(p probe) kmsg.Request {
	req := p.key.Request()
	s.fill("", reflect.ValueOf(req).Elem())
	req.SetVersion(p.version)
	switch r := req.(type) {
	case *kmsg.ApiVersionsRequest:
		r.ClusterID = nil
	case *kmsg.SASLHandshakeRequest:
		r.Mechanism = "PLAIN"
	case *kmsg.ProduceRequest:
		r.Acks, r.TransactionID, r.Topics[0].Partitions[0].Records = 1, nil, s.batch
	case *kmsg.FetchRequest:
		r.ForgottenTopics, r.ClusterID = nil, nil
	case *kmsg.MetadataRequest:
		r.Topics[0].TopicID = [16]byte{}
	case *kmsg.CreateTopicsRequest:
		r.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: 1, ReplicationFactor: 1}}
	case *kmsg.DeleteTopicsRequest:
		r.Topics[0].TopicID = [16]byte{}
	case *kmsg.OffsetCommitRequest:
		r.MemberID, r.InstanceID = "", nil
	case *kmsg.ListGroupsRequest:
		r.StatesFilter, r.TypesFilter = nil, nil
	case *kmsg.ListTransactionsRequest:
		r.StateFilters, r.ProducerIDFilters = nil, nil
	case *kmsg.DescribeClientQuotasRequest:
		r.Components = nil
	}
	if p.change != nil {
		p.change(req)
	}
	return req
}
