package wire

import (
	"encoding/binary"
	"errors"
	"math"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// minHeaderBytes covers a request's key, version and correlation id.
const minHeaderBytes = 8

var errBadHeader = errors.New("malformed request header")

// Header is the start of a request.
type Header struct {
	Key           kmsg.Key
	Version       int16
	CorrelationID int32
	ClientID      string
}

// firstFlexible holds, for each key, the first version that has tagged fields.
var firstFlexible = func() (versions [kmsg.MaxKey + 1]int16) {
	for key := range versions {
		versions[key] = math.MaxInt16
		request := kmsg.RequestForKey(int16(key))
		for version := int16(0); request != nil && version <= request.MaxVersion(); version++ {
			if request.SetVersion(version); request.IsFlexible() {
				versions[key] = version
				break
			}
		}
	}
	return versions
}()

// Flexible reports whether the request and its response use compact lengths and tagged fields.
func (h *Header) Flexible() bool {
	return h.Key >= 0 && int(h.Key) < len(firstFlexible) && h.Version >= firstFlexible[h.Key]
}

// parse returns the request's body. It keeps h.ClientID if the frame has the same, which saves an allocation.
func (h *Header) parse(frame []byte) (body []byte, err error) {
	r := kbin.Reader{Src: frame}
	h.Key, h.Version, h.CorrelationID = kmsg.Key(r.Int16()), r.Int16(), r.Int32()
	if id := r.Span(max(int(r.Int16()), 0)); string(id) != h.ClientID {
		h.ClientID = string(id)
	}
	if h.Flexible() {
		for tags := r.Uvarint(); tags > 0 && r.Ok(); tags-- {
			r.Uvarint()
			r.Span(int(r.Uvarint()))
		}
	}
	// A client from the future must be told which versions exist, whatever its header looks like.
	if !r.Ok() && (h.Key != kmsg.ApiVersions || len(frame) < minHeaderBytes) {
		return nil, errBadHeader
	}
	return r.Src, nil
}

// appendResponse adds a response's header, after a length that finishFrame fills in.
func (h *Header) appendResponse(dst []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt32(dst, 0), h.CorrelationID)
	if h.Flexible() && h.Key != kmsg.ApiVersions {
		dst = append(dst, 0)
	}
	return dst
}

func finishFrame(frame []byte, followingBytes int) []byte {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-lengthBytes+followingBytes))
	return frame
}
