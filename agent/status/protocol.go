package status

import (
	"encoding/json"

	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/metadata/controller"
	"firn/wire/kafkaerr"
)

const (
	// Key is Firn's own request on the Kafka port, far above the keys that Kafka gives out.
	Key kmsg.Key = 17_000
	// ClientName is the software name of the clients to which ApiVersions lists Key.
	ClientName = "firn"
)

// Request asks for one thing. It has the header of a Kafka request without tagged fields, and JSON as its body.
type Request struct {
	message
	TimeoutMs int32 `json:"timeoutMs"`

	Gather    *Query                      `json:"gather,omitempty"`
	Flush     bool                        `json:"flush,omitempty"`
	Verify    []controller.TopicPartition `json:"verify,omitempty"`
	SetCopies *controller.SetCopies       `json:"setCopies,omitempty"`
}

// Response answers a Request.
type Response struct {
	message
	Error    *kafkaerr.Error `json:"error,omitempty"`
	Fleet    *Fleet          `json:"fleet,omitempty"`
	Verified Verified        `json:"verified,omitzero"`
}

// The methods below make the two a kmsg.TimeoutRequest and a kmsg.Response.

type message struct{ version int16 }

func (*message) Key() int16                 { return Key.Int16() }
func (*message) MaxVersion() int16          { return 0 }
func (*message) IsFlexible() bool           { return false }
func (m *message) GetVersion() int16        { return m.version }
func (m *message) SetVersion(version int16) { m.version = version }

func (r *Request) AppendTo(dst []byte) []byte { return appendJSON(dst, r) }
func (r *Request) ReadFrom(src []byte) error  { return json.Unmarshal(src, r) }
func (r *Request) Timeout() int32             { return r.TimeoutMs }
func (r *Request) SetTimeout(ms int32)        { r.TimeoutMs = ms }
func (*Request) ResponseKind() kmsg.Response  { return new(Response) }

func (r *Response) AppendTo(dst []byte) []byte { return appendJSON(dst, r) }
func (r *Response) ReadFrom(src []byte) error  { return json.Unmarshal(src, r) }
func (*Response) RequestKind() kmsg.Request    { return new(Request) }

func appendJSON(dst []byte, value any) []byte {
	body, _ := json.Marshal(value) // numbers, strings and slices always encode
	return append(dst, body...)
}
