package cold

import (
	"encoding/binary"
	"fmt"
	"runtime"
	"sync"

	"github.com/klauspost/compress/zstd"

	"firn/tier/producer"
)

const (
	formatVersion = 1
	footerBytes   = 16
	segmentMagic  = "FSEG"
	packMagic     = "FPAK"
	// maxBlockBytes is above any batch that a broker accepts.
	maxBlockBytes = 1 << 30
)

var order = binary.BigEndian

// block is one row of a segment object's index, which serves lookups by offset and by time.
type block struct {
	End, MaxTimestamp, Position int64
	StoredBytes, RawBytes, CRC  uint32
	Compressed                  bool
}

type indexHeader struct {
	Base, End                                        int64
	Blocks, KeyBlocks, Aborted, StateBytes, StateCRC uint32
}

// index is all that a segment object says of itself.
type index struct {
	indexHeader
	blocks, keyBlocks []block
	aborted           []producer.Aborted
}

func corruptf(format string, args ...any) error {
	return fmt.Errorf("%w: %s", ErrCorrupt, fmt.Sprintf(format, args...))
}

func newerFormat(what string, version uint32) error {
	return fmt.Errorf("the %s has format version %d and this Firn reads up to %d; upgrade it", what, version, formatVersion)
}

// seal encodes fixed-size values, followed by the footer that segment objects and packs end in.
func seal(magic string, values ...any) []byte {
	var data []byte
	for _, v := range values {
		data, _ = binary.Append(data, order, v) // fails only for a type without a fixed size
	}
	crc := checksum(data)
	data = order.AppendUint32(data, uint32(len(data)))
	data = order.AppendUint32(order.AppendUint32(data, crc), formatVersion)
	return append(data, magic...)
}

// sealedBytes reads from a footer at the end of tail how long the sealed part is, footer included.
func sealedBytes(magic string, tail []byte) (int, error) {
	if len(tail) < footerBytes || string(tail[len(tail)-len(magic):]) != magic {
		return 0, corruptf("it does not end in %s", magic)
	}
	footer := tail[len(tail)-footerBytes:]
	if version := order.Uint32(footer[8:]); version > formatVersion {
		return 0, newerFormat(magic+" object", version)
	} else if version == 0 {
		return 0, corruptf("its footer has no version")
	}
	return int(order.Uint32(footer)) + footerBytes, nil
}

func unseal(magic string, tail []byte) ([]byte, error) {
	size, err := sealedBytes(magic, tail)
	if err != nil {
		return nil, err
	}
	end := len(tail) - footerBytes
	if size > len(tail) || checksum(tail[len(tail)-size:end]) != order.Uint32(tail[end+4:]) {
		return nil, corruptf("its index fails its checksum")
	}
	return tail[len(tail)-size : end], nil
}

func (x *index) encode() []byte {
	x.Blocks, x.KeyBlocks, x.Aborted = uint32(len(x.blocks)), uint32(len(x.keyBlocks)), uint32(len(x.aborted))
	return seal(segmentMagic, x.indexHeader, x.blocks, x.keyBlocks, x.aborted)
}

// decodeIndex reads the end of a segment object, and checks it against the object's entry.
func decodeIndex(tail []byte, e Entry) (*index, error) {
	data, err := unseal(segmentMagic, tail)
	if err != nil {
		return nil, err
	}
	var x index
	n, err := binary.Decode(data, order, &x.indexHeader)
	rowCount := int(x.Blocks) + int(x.KeyBlocks)
	if err != nil || len(data) != n+rowCount*binary.Size(block{})+int(x.Aborted)*binary.Size(producer.Aborted{}) {
		return nil, corruptf("its index has the wrong length")
	}
	rows := make([]block, rowCount)
	x.blocks, x.keyBlocks, x.aborted = rows[:x.Blocks], rows[x.Blocks:], make([]producer.Aborted, x.Aborted)
	rowBytes, _ := binary.Decode(data[n:], order, rows) // the length is checked above
	_, _ = binary.Decode(data[n+rowBytes:], order, x.aborted)
	var position int64
	for _, blocks := range [][]block{x.blocks, x.keyBlocks} {
		end := x.Base
		for _, b := range blocks {
			if b.Position != position || b.End <= end || b.End > x.End || b.RawBytes > maxBlockBytes || b.StoredBytes > b.RawBytes {
				return nil, corruptf("its blocks are out of order")
			}
			position, end = position+int64(b.StoredBytes), b.End
		}
	}
	if x.Base != e.Base || x.End != e.End || position+int64(x.StateBytes)+int64(len(tail)) != e.SizeBytes {
		return nil, corruptf("it is not the object that the manifest describes")
	}
	return &x, nil
}

// open verifies a stored block and returns its batches, using room if it has to decompress.
func (b block) open(stored, room []byte) ([]byte, error) {
	if checksum(stored) != b.CRC {
		return nil, corruptf("the block at byte %d fails its checksum", b.Position)
	}
	if !b.Compressed {
		return stored, nil
	}
	if cap(room) < int(b.RawBytes) {
		const fastPathSlackBytes = 32
		room = make([]byte, 0, b.RawBytes+fastPathSlackBytes)
	}
	raw, err := decoder().DecodeAll(stored, room[:0])
	if err != nil || len(raw) != int(b.RawBytes) {
		return nil, corruptf("the block at byte %d does not decompress", b.Position)
	}
	return raw, nil
}

// The codecs take at most half the cores, so that they leave room for the hot path.
// Their constructors fail only on invalid options.
var (
	encoder = sync.OnceValue(func() *zstd.Encoder {
		e, _ := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedFastest), zstd.WithEncoderCRC(false),
			zstd.WithWindowSize(1<<20), zstd.WithEncoderConcurrency(max(1, runtime.GOMAXPROCS(0)/2)))
		return e
	})
	decoder = sync.OnceValue(func() *zstd.Decoder {
		d, _ := zstd.NewReader(nil, zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderConcurrency(max(1, runtime.GOMAXPROCS(0)/2)))
		return d
	})
)
