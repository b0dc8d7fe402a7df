package batch

import (
	"errors"
	"runtime"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/wire/kafkaerr"
)

// Sizes of decompressed records.
const (
	firstBufferBytes = 256 << 10
	// Up to ordinaryBytes, several batches are decompressed at once; above it, one.
	ordinaryBytes = 4 << 20
	// A producer's batch may expand to maxProducedBytes, or to maxExpansion times the topic's limit if that is more.
	maxProducedBytes = 64 << 20
	maxExpansion     = 4
	maxStoredBytes   = 1 << 30
)

// Producers and readers of stored batches have a gate each, so a slow reader delays no write.
var producedGate, storedGate = newGate(), newGate()

// gate bounds the memory of all decompression that passes through it.
// Outsized batches queue in a lane of their own, where they delay only each other.
type gate struct{ ordinary, outsized lane }

type lane struct {
	slots     chan struct{}
	inflaters sync.Pool
}

// inflater is a slot of a lane, with the buffer and the decoders that go with it.
type inflater struct {
	lane *lane
	decoders
	buffer []byte
}

func newGate() *gate {
	return &gate{
		ordinary: lane{slots: make(chan struct{}, 2*runtime.GOMAXPROCS(0))},
		outsized: lane{slots: make(chan struct{}, 1)},
	}
}

// open returns the records of b, decompressed. They are valid until held is released.
func (g *gate) open(b Batch, limitBytes int) (body []byte, held *inflater, err error) {
	if b.Codec() == None {
		return b[HeaderBytes:], nil, nil
	}
	body, held, err = g.ordinary.inflate(b, firstBufferBytes, ordinaryBytes)
	if errors.Is(err, errNoRoom) {
		body, held, err = g.outsized.inflate(b, 4*ordinaryBytes, limitBytes)
	}
	if errors.Is(err, errNoRoom) {
		return nil, nil, kafkaerr.New(kerr.MessageTooLarge,
			"the batch decompresses to more than %d bytes; send smaller batches or raise the topic's max.message.bytes", limitBytes)
	}
	if err != nil {
		return nil, nil, kafkaerr.New(kerr.InvalidRecord, "the batch's records do not decompress as %s: %v", b.Codec(), err)
	}
	return body, held, nil
}

// inflate starts over in a larger buffer until the records fit. Buffers keep their size, so that is rare.
func (l *lane) inflate(b Batch, firstBytes, limitBytes int) ([]byte, *inflater, error) {
	l.slots <- struct{}{}
	f, ok := l.inflaters.Get().(*inflater)
	if !ok {
		f = &inflater{lane: l, buffer: make([]byte, firstBytes)}
	}
	for {
		room := min(len(f.buffer), limitBytes)
		body, err := f.decode(b.Codec(), f.buffer[:0:room], b[HeaderBytes:])
		if err == nil {
			return body, f, nil
		}
		if !errors.Is(err, errNoRoom) || room == limitBytes {
			f.release()
			return nil, nil, err
		}
		f.buffer = make([]byte, min(4*room, limitBytes))
	}
}

func (f *inflater) release() {
	if f != nil {
		l := f.lane
		l.inflaters.Put(f)
		<-l.slots
	}
}
