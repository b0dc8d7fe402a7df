package bucket

import (
	"hash/crc32"
	"io"
	"os"
	"sort"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Body is the content of an upload. Its parts are read in place, once for each attempt.
type Body struct {
	Parts []Part
	// CRC32C covers all the parts. S3 and MinIO refuse an upload that does not match it.
	CRC32C uint32
}

// Part is Bytes, or a span of File when that is set.
type Part struct {
	Bytes          []byte
	File           *os.File
	Offset, Length int64
}

// Bytes makes a Body of data.
func Bytes(data []byte) Body {
	return Body{Parts: []Part{{Bytes: data}}, CRC32C: crc32.Checksum(data, castagnoli)}
}

func (p Part) sizeBytes() int64 {
	if p.File != nil {
		return p.Length
	}
	return int64(len(p.Bytes))
}

// SizeBytes is the length of the whole body.
func (b Body) SizeBytes() int64 {
	var total int64
	for _, p := range b.Parts {
		total += p.sizeBytes()
	}
	return total
}

// Reader reads the body from its start.
func (b Body) Reader() *io.SectionReader {
	r := partsReader{parts: b.Parts, ends: make([]int64, len(b.Parts))}
	var total int64
	for i, p := range b.Parts {
		total += p.sizeBytes()
		r.ends[i] = total
	}
	return io.NewSectionReader(r, 0, total)
}

type partsReader struct {
	parts []Part
	ends  []int64
}

func (r partsReader) ReadAt(p []byte, offset int64) (int, error) {
	done := 0
	for i := sort.Search(len(r.ends), func(i int) bool { return r.ends[i] > offset }); done < len(p); i++ {
		if i == len(r.parts) {
			return done, io.EOF
		}
		part, left := r.parts[i], r.ends[i]-offset
		into := p[done : done+int(min(int64(len(p)-done), left))]
		if skip := part.sizeBytes() - left; part.File == nil {
			copy(into, part.Bytes[skip:])
		} else if _, err := io.ReadFull(io.NewSectionReader(part.File, part.Offset+skip, left), into); err != nil {
			return done, shortFile(part.File, err)
		}
		done += len(into)
		offset += int64(len(into))
	}
	return done, nil
}

// shortFile keeps a file that ends early from looking like the end of the body.
func shortFile(f *os.File, err error) error {
	if err == io.EOF { //nolint:errorlint // readers return io.EOF itself
		return &os.PathError{Op: "read", Path: f.Name(), Err: io.ErrUnexpectedEOF}
	}
	return err
}
