package cold

import (
	"context"
	"fmt"
	"math"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/bucket"
	"firn/wire/batch"
)

// shelf is a bucket that only reads, from memory, by the last part of a key.
type shelf struct {
	bucket.Bucket
	objects map[string][]byte
}

func (s shelf) Get(_ context.Context, key string) ([]byte, bucket.Version, error) {
	data, ok := s.objects[path.Base(key)]
	if !ok {
		return nil, bucket.Absent, bucket.ErrNotFound
	}
	return data, "version", nil
}

func (s shelf) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	data, _, err := s.Get(ctx, key)
	if err == nil && (offset < 0 || offset > int64(len(data)) || copy(p, data[offset:]) < len(p)) {
		return bucket.ErrShort
	}
	return err
}

func (s shelf) List(_ context.Context, prefix string, fn func(bucket.Object) error) error {
	if data, ok := s.objects["a.pack"]; ok && strings.HasPrefix(prefix, tailsPrefix) {
		return fn(bucket.Object{Key: prefix + "a.pack", SizeBytes: int64(len(data))})
	}
	return nil
}

func twoBatches() []byte {
	data := batch.Build(batch.Producer{ID: 7, Transactional: true}, slices.Repeat([]batch.Record{{Timestamp: 9, Value: []byte("v")}}, 4))
	marker := batch.BuildMarker(batch.Marker{ProducerID: 7}, 10)
	marker.Stamp(4, 0)
	return slices.Concat(data, marker)
}

// objectOf wraps one block in an object of offsets 0 to 4 whose checksums are right.
func objectOf(stored []byte, rawBytes int, compressed bool) (object []byte, e Entry) {
	x := index{indexHeader: indexHeader{End: 5}, blocks: []block{{
		End: 5, MaxTimestamp: 10, StoredBytes: uint32(len(stored)), RawBytes: uint32(rawBytes), CRC: checksum(stored), Compressed: compressed,
	}}}
	tail := x.encode()
	object = slices.Concat(stored, tail)
	return object, Entry{
		Name: "a.seg", End: 5, OpenOffset: 5, Objects: 1, MaxTimestamp: 10,
		SizeBytes: int64(len(object)), IndexBytes: int64(len(tail)), LogBytes: int64(rawBytes),
	}
}

// readEveryWay requires that no reader panics or hangs, and that an answer moves its consumer on.
func readEveryWay(t *testing.T, objects map[string][]byte) {
	s, ctx := New(Options{Bucket: shelf{objects: objects}}), t.Context()
	defer s.Close()
	p := s.Partition(ID{})
	for offset := range int64(5) {
		got, err := p.Read(ctx, ReadRequest{Offset: offset, Limit: math.MaxInt64, MaxBytes: 100, AtLeastOne: true, WithAborted: true})
		if err == nil && len(got.Bytes) > 0 {
			require.Greater(t, got.Next, offset)
		}
	}
	_, _ = p.Scan(ctx, 0, math.MaxInt64, func(batch.Batch) error { return nil })
	_, _, _ = p.FindTime(ctx, 10, 0, math.MaxInt64)
	_, _, _ = p.MaxTimestamp(ctx, 1, 4)
	_, _, _ = p.State(ctx)
	_, _ = p.Verify(ctx)
	if r, err := s.Recovery(ctx, 0, nil); err == nil {
		_, _ = r.Survey(ctx, ID{})
	}
}

func FuzzBlock(f *testing.F) {
	raw := twoBatches()
	long := slices.Repeat(raw, 3)
	f.Add(raw, uint16(0))
	f.Add(encoder().EncodeAll(long, nil), uint16(len(long)))
	f.Fuzz(func(t *testing.T, stored []byte, inflatedBytes uint16) {
		object, e := objectOf(stored, max(len(stored), int(inflatedBytes)), inflatedBytes > 0)
		manifest, err := wrap(Manifest{Counter: 1, End: 5, Entries: []Entry{e}})
		require.NoError(t, err)
		readEveryWay(t, map[string][]byte{manifestName: manifest, e.Name: object})
	})
}

func FuzzManifestAndPageInUse(f *testing.F) {
	object, e := objectOf(twoBatches(), len(twoBatches()), false)
	entry := fmt.Sprintf(`{"name":"a.seg","base":0,"end":5,"objects":1,"size":%d,"index":%d,"log":%d,"aborts":1}`, e.SizeBytes, e.IndexBytes, e.LogBytes)
	paged := `{"end":5,"entries":[{"name":"b.seg"},{"name":"a.page","end":5,"objects":2,"maxTimestamp":10,"aborts":1},{"name":"c.seg","base":5,"end":5}]}`
	f.Add([]byte(`{"end":5,"entries":[`+entry+`]}`), []byte(`[]`))
	f.Add([]byte(paged), []byte(`[{"name":"b.seg","objects":1},`+entry+`]`))
	f.Add([]byte(paged), []byte(`[{"name":"b.seg"},{"name":"a.page","end":5,"objects":2}]`)) // a page that names itself
	f.Fuzz(func(t *testing.T, manifestBody, pageBody []byte) {
		manifest, _ := wrap(rawJSON(manifestBody))
		page, _ := wrap(rawJSON(pageBody))
		readEveryWay(t, map[string][]byte{manifestName: manifest, "a.page": page, "a.seg": object})
	})
}

func FuzzPack(f *testing.F) {
	f.Add(twoBatches(), int64(0), int64(0), int64(5), int32(0))
	f.Fuzz(func(t *testing.T, batches []byte, start, base, end int64, epoch int32) {
		r := run{Start: start, Base: base, End: end, SizeBytes: uint32(len(batches)), CRC: checksum(batches), FirstEpoch: epoch}
		readEveryWay(t, map[string][]byte{"a.pack": slices.Concat(batches, seal(packMagic, []run{r}))})
	})
}
