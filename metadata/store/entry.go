package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"slices"

	"github.com/klauspost/compress/s2"

	"firn/metadata"
)

const (
	entryMagic       = "FRNM"
	entryVersion     = 1
	entryHeaderBytes = len(entryMagic) + 1 + crc32.Size
	maxInflatedBytes = 512 << 20
	// maxEntryBytes takes the largest Image with room to spare, and is under the 32 MiB of a JetStream message.
	maxEntryBytes = metadata.MaxSizeBytes + 4<<20
)

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)

	errDamaged    = errors.New("the metadata entry is damaged")
	errUnreadable = errors.New("cannot read the cluster's metadata")
)

// entry is one value of the KV, and so one atomic step of the Image. A snapshot in the bucket is an entry too.
type entry struct {
	Revision uint64 `json:"revision"`
	// Writer is random, so that a writer whose acknowledgement was lost can tell its own entry.
	Writer string `json:"writer,omitempty"`
	// A checkpoint needs no earlier entry: base is the whole Image before it.
	Checkpoint bool `json:"checkpoint,omitempty"`
	// An entry with Next or Park is a fence: the last of its generation.
	Next *generation `json:"next,omitempty"`
	Park bool        `json:"park,omitempty"`

	base, records []metadata.Record
	sizeBytes     int // when decoded
}

func (e *entry) setBase(img *metadata.Image) {
	e.Checkpoint, e.base = true, slices.Collect(img.Records())
}

// applyTo returns the Image after e. img may be nil, or too old, only if e is a checkpoint.
func (e *entry) applyTo(img *metadata.Image) (next *metadata.Image, err error) {
	switch {
	case img != nil && img.Revision+1 == e.Revision:
	case e.Checkpoint:
		img, err = metadata.Empty().Apply(e.base, e.Revision)
	default:
		return nil, fmt.Errorf("metadata revision %d does not follow what this agent has", e.Revision)
	}
	if err == nil {
		next, err = img.Apply(e.records, e.Revision)
	}
	if err != nil {
		return nil, fmt.Errorf("%w at revision %d: %w", errUnreadable, e.Revision, err)
	}
	return next, nil
}

func (e *entry) encode() ([]byte, error) {
	head, err := json.Marshal(e)
	if err != nil {
		return nil, err
	}
	plain := appendRecords(appendRecords(appendField(nil, head), e.base), e.records)
	if len(plain) > maxInflatedBytes {
		return nil, fmt.Errorf("%d bytes of metadata are over the limit of %d: use fewer partitions", len(plain), maxInflatedBytes)
	}
	body := s2.EncodeBetter(nil, plain)
	if entryHeaderBytes+len(body) > maxEntryBytes {
		return nil, fmt.Errorf("%d bytes of compressed metadata are over the limit of %d: use fewer partitions", len(body), maxEntryBytes)
	}
	out := binary.BigEndian.AppendUint32(append([]byte(entryMagic), entryVersion), crc32.Checksum(body, castagnoli))
	return append(out, body...), nil
}

func appendField(out, field []byte) []byte {
	return append(binary.AppendUvarint(out, uint64(len(field))), field...)
}

func appendRecords(out []byte, records []metadata.Record) []byte {
	out = binary.AppendUvarint(out, uint64(len(records)))
	for _, record := range records {
		out = appendField(appendField(out, []byte(record.Key)), record.Value)
	}
	return out
}

func decodeEntry(data []byte) (*entry, error) {
	if len(data) < entryHeaderBytes || string(data[:len(entryMagic)]) != entryMagic {
		return nil, errDamaged
	}
	if version := data[len(entryMagic)]; version != entryVersion {
		return nil, fmt.Errorf("%w: it has format %d and this build reads format %d: upgrade Firn", errUnreadable, version, entryVersion)
	}
	body := data[entryHeaderBytes:]
	if crc32.Checksum(body, castagnoli) != binary.BigEndian.Uint32(data[len(entryMagic)+1:]) {
		return nil, errDamaged
	}
	if size, err := s2.DecodedLen(body); err != nil || size > maxInflatedBytes {
		return nil, errDamaged
	}
	plain, err := s2.Decode(nil, body)
	if err != nil {
		return nil, errDamaged
	}
	e, err := parseEntry(plain)
	if err == nil {
		e.sizeBytes = len(data)
	}
	return e, err
}

func parseEntry(plain []byte) (*entry, error) {
	r := fieldReader{rest: plain}
	head := r.field()
	e := &entry{base: r.records(), records: r.records()}
	if r.failed || len(r.rest) > 0 || json.Unmarshal(head, e) != nil {
		return nil, errDamaged
	}
	return e, nil
}

type fieldReader struct {
	rest   []byte
	failed bool
}

// length reads a count of bytes or records, neither of which can exceed the bytes that are left.
func (r *fieldReader) length() int {
	value, size := binary.Uvarint(r.rest)
	if size <= 0 || value > uint64(len(r.rest)-size) {
		r.rest, r.failed = nil, true
		return 0
	}
	r.rest = r.rest[size:]
	return int(value)
}

func (r *fieldReader) field() []byte {
	size := r.length()
	if size == 0 {
		return nil
	}
	field := r.rest[:size:size]
	r.rest = r.rest[size:]
	return field
}

func (r *fieldReader) records() (records []metadata.Record) {
	for count := r.length(); count > 0 && !r.failed; count-- {
		records = append(records, metadata.Record{Key: string(r.field()), Value: r.field()})
	}
	return records
}
