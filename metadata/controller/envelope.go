package controller

import (
	"encoding/json"
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// submittable holds the events that any agent may send to the controller. The rest arise on the controller itself.
var submittable = []Event{
	Register{}, Drain{}, Confirm{},
	AlterISR{}, HandOver{}, ReportLog{}, Disown{}, Seal{}, Uploaded{},
	CreateTopics{}, EnsureInternalTopic{}, DeleteTopics{}, CreatePartitions{}, AlterConfigs{}, DeleteRecords{},
	ElectLeaders{}, Reassign{}, SetCopies{}, AllocateProducerIDs{}, CreateACLs{}, DeleteACLs{}, AlterUsers{}, AlterQuotas{},
}

// Envelope carries an event over a peer link.
type Envelope struct {
	Kind string
	Body json.RawMessage
}

// Wrap encodes an event.
func Wrap(event Event) (Envelope, error) {
	body, err := json.Marshal(event)
	return Envelope{Kind: reflect.Indirect(reflect.ValueOf(event)).Type().Name(), Body: body}, err
}

// Open decodes the event.
func (e Envelope) Open() (Event, error) {
	for _, example := range submittable {
		if kind := reflect.TypeOf(example); kind.Name() == e.Kind {
			event := reflect.New(kind)
			err := json.Unmarshal(e.Body, event.Interface())
			return event.Elem().Interface().(Event), err
		}
	}
	return nil, fmt.Errorf("the controller takes no event %q; it may run an older Firn", e.Kind)
}

// The types below hold Kafka's numbers, so that a value which kmsg has no name for arrives and gets its own error.

type sentChange struct {
	Key   string
	Op    int8
	Value *string
}

// MarshalJSON writes the change for a peer link.
func (c ConfigChange) MarshalJSON() ([]byte, error) {
	return json.Marshal(sentChange{c.Key, int8(c.Op), c.Value})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (c *ConfigChange) UnmarshalJSON(text []byte) error {
	var s sentChange
	err := json.Unmarshal(text, &s)
	*c = ConfigChange{s.Key, kmsg.IncrementalAlterConfigOp(s.Op), s.Value}
	return err
}

type sentFilter struct {
	ResourceName, Principal, Host                    *string
	ResourceType, PatternType, Operation, Permission int8
}

// MarshalJSON writes the filter for a peer link.
func (f ACLFilter) MarshalJSON() ([]byte, error) {
	return json.Marshal(sentFilter{f.ResourceName, f.Principal, f.Host, int8(f.ResourceType), int8(f.PatternType), int8(f.Operation), int8(f.Permission)})
}

// UnmarshalJSON reads what MarshalJSON wrote.
func (f *ACLFilter) UnmarshalJSON(text []byte) error {
	var s sentFilter
	err := json.Unmarshal(text, &s)
	*f = ACLFilter{
		kmsg.ACLResourceType(s.ResourceType), s.ResourceName, kmsg.ACLResourcePatternType(s.PatternType),
		s.Principal, s.Host, kmsg.ACLOperation(s.Operation), kmsg.ACLPermissionType(s.Permission),
	}
	return err
}
