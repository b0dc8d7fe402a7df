package batch

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"testing"

	"github.com/klauspost/compress/snappy"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
)

var lenient = Policy{MaxBytes: 1 << 20, AllowZstd: true, BeforeMaxMs: math.MaxInt64, AfterMaxMs: 3_600_000}

func TestValidateRefusesWithKafkasErrors(t *testing.T) {
	edit := func(change func(Batch)) Batch {
		b := sample(3, 8)
		change(b)
		return b.seal()
	}
	one := func(r Record) Batch { return Build(NoProducer, []Record{r}) }
	flipped := sample(3, 8)
	flipped[len(flipped)-2]++
	for name, c := range map[string]struct {
		data   Batch
		policy func(*Policy)
		want   error
	}{
		"nothing":               {nil, nil, kerr.InvalidRecord},
		"truncated":             {sample(3, 8)[:70], nil, kerr.InvalidRecord},
		"two batches":           {slices.Concat(sample(1, 8), sample(1, 8)), nil, kerr.InvalidRecord},
		"old magic":             {edit(func(b Batch) { b[atMagic] = 1 }), nil, kerr.InvalidRecord},
		"future magic":          {edit(func(b Batch) { b[atMagic] = 3 }), nil, kerr.CorruptMessage},
		"bad CRC":               {flipped, nil, kerr.CorruptMessage},
		"base offset":           {edit(func(b Batch) { b.Stamp(4, 0) }), nil, kerr.InvalidRecord},
		"too large":             {sample(3, 800), func(p *Policy) { p.MaxBytes = 1000 }, kerr.MessageTooLarge},
		"too large once opened": {compressed(t, sample(3, 800), Gzip), func(p *Policy) { p.MaxBytes, p.Codec = 1000, None }, kerr.MessageTooLarge},
		"zstd too early":        {compressed(t, sample(3, 8), Zstd), func(p *Policy) { p.AllowZstd = false }, kerr.UnsupportedCompressionType},
		"unknown codec":         {edit(func(b Batch) { b[atFlags] |= 7 }), nil, kerr.InvalidRecord},
		"wrong offset delta":    {edit(func(b Batch) { b.setInt32(atLastOffsetDelta, 7) }), nil, kerr.InvalidRecord},
		"records missing":       {edit(func(b Batch) { b.setInt32(atLastOffsetDelta, 3); b.setInt32(atCount, 4) }), nil, kerr.InvalidRecord},
		"records left over":     {edit(func(b Batch) { b.setInt32(atLastOffsetDelta, 1); b.setInt32(atCount, 2) }), nil, kerr.InvalidRecord},
		"no records":            {edit(func(b Batch) { b.setInt32(atLastOffsetDelta, -1); b.setInt32(atCount, 0) }), nil, kerr.InvalidRecord},
		"marker":                {BuildMarker(Marker{ProducerID: 1}, testNowMs), nil, kerr.InvalidRecord},
		"negative sequence":     {edit(func(b Batch) { b.setInt32(atBaseSequence, -1) }), nil, kerr.InvalidRecord},
		"anonymous transaction": {Build(Producer{ID: -1, Transactional: true}, make([]Record, 1)), nil, kerr.InvalidRecord},
		"null header key":       {one(Record{Headers: []byte{2, 1, 1}}), nil, kerr.InvalidRecord},
		"negative header count": {one(Record{Headers: []byte{1}}), nil, kerr.InvalidRecord},
		"bytes after headers":   {one(Record{Headers: []byte{0, 0}}), nil, kerr.InvalidRecord},
		"no key":                {one(Record{}), func(p *Policy) { p.RequireKeys = true }, kerr.InvalidRecord},
		"from the future":       {one(Record{Timestamp: testNowMs + 3_600_001}), nil, kerr.InvalidTimestamp},
		"too old":               {one(Record{Timestamp: testNowMs - 11}), func(p *Policy) { p.BeforeMaxMs = 10 }, kerr.InvalidTimestamp},
		"own append time":       {edit(func(b Batch) { b[atFlags] |= flagLogAppendTime }), func(p *Policy) { p.LogAppendTime = true }, kerr.InvalidTimestamp},
	} {
		t.Run(name, func(t *testing.T) {
			p := lenient
			if c.policy != nil {
				c.policy(&p)
			}
			_, err := Validate(c.data, p, testNowMs)
			require.ErrorIs(t, err, c.want)
		})
	}
}

func TestARejectionNamesItsRecords(t *testing.T) {
	p := lenient
	p.RequireKeys = true
	_, err := Validate(Build(NoProducer, []Record{{Key: []byte{}}, {}, {Key: []byte{1}, Timestamp: math.MaxInt64}}), p, testNowMs)
	require.ErrorIs(t, err, kerr.InvalidTimestamp)
	rejection, ok := errors.AsType[*Rejection](err)
	require.True(t, ok)
	require.Len(t, rejection.Records, 2)
	require.EqualValues(t, 1, rejection.Records[0].Index)
}

func TestDamagedCompressedRecordsAreRefused(t *testing.T) {
	for _, c := range codecs[1:] {
		b := compressed(t, sample(50, 100), c)
		for _, cut := range []int{1, 4, 9} {
			_, err := Validate(withBody(b, c, b[HeaderBytes:len(b)-cut]), lenient, testNowMs)
			require.ErrorIs(t, err, kerr.InvalidRecord, "%s less %d bytes", c, cut)
		}
		_, err := Validate(b, lenient, testNowMs)
		require.NoError(t, err, "a failure must not spoil the pooled %s decoder", c)
	}
}

func TestAGoodBatchIsValidatedInPlace(t *testing.T) {
	for _, c := range codecs {
		for _, valueBytes := range []int{100, 60_000} { // the larger needs the outsized lane
			b := compressed(t, sample(80, valueBytes), c)
			before, p := slices.Clone(b), lenient
			p.MaxBytes = 8 << 20
			got, err := Validate(b, p, testNowMs)
			require.NoError(t, err, c)
			require.Same(t, &b[0], &got[0])
			require.True(t, slices.Equal(before, got))
		}
	}
	b := sample(80, 100)
	require.Zero(t, testing.AllocsPerRun(10, func() { _, _ = Validate(b, lenient, testNowMs) }))
}

func TestADecompressionBombIsRefused(t *testing.T) {
	huge := Build(NoProducer, []Record{{Value: make([]byte, maxProducedBytes+1)}})
	for _, c := range codecs[1:] {
		p := lenient
		p.MaxBytes = 8 << 20
		_, err := Validate(compressed(t, huge, c), p, testNowMs)
		require.ErrorIs(t, err, kerr.MessageTooLarge, c)
		require.ErrorContains(t, err, "decompresses", c)
	}
	require.Empty(t, producedGate.ordinary.slots)
	require.Empty(t, producedGate.outsized.slots)
}

func TestW7BothSnappyFramingsDecode(t *testing.T) {
	plain := sample(200, 1000)
	framed := compressed(t, plain, Snappy)
	require.Equal(t, "\x82SNAPPY\x00", string(framed[HeaderBytes:HeaderBytes+8]))
	for _, b := range []Batch{framed, withBody(plain, Snappy, snappy.Encode(nil, plain[HeaderBytes:]))} {
		b, err := Validate(b, lenient, testNowMs)
		require.NoError(t, err)
		require.Equal(t, recordsOf(t, plain), recordsOf(t, b))
		half, err := new(Editor).Filter(b, func(r Record) bool { return r.Offset%2 == 0 })
		require.NoError(t, err)
		require.Len(t, readByClient(t, half), 100)
	}
}

func TestValidateCorrectsTheHeader(t *testing.T) {
	b := sample(3, 8)
	b.setInt64(atMaxTimestamp, -1)
	b[atFlags] |= flagDeleteHorizon
	b, err := Validate(b.seal(), lenient, testNowMs)
	require.NoError(t, err)
	require.Equal(t, sample(3, 8), b)

	p := lenient
	p.LogAppendTime = true
	b, err = Validate(b, p, 42)
	require.NoError(t, err)
	for _, r := range readByClient(t, b) {
		require.EqualValues(t, 42, r.Timestamp.UnixMilli())
	}
}

func TestValidateRenumbersRecords(t *testing.T) {
	want := sample(3, 8)
	var body []byte
	for _, r := range recordsOf(t, want) {
		r.Offset = 9
		body = appendRecord(body, r, 0, want.BaseTimestamp())
	}
	got, err := Validate(withBody(want, None, body), lenient, testNowMs)
	require.NoError(t, err)
	require.Equal(t, want, got)
}

func TestValidateRecompressesForTheTopic(t *testing.T) {
	for _, from := range codecs {
		for _, to := range codecs {
			p := lenient
			p.Codec, p.Level = to, 5
			got, err := Validate(compressed(t, sample(20, 100), from), p, testNowMs)
			require.NoError(t, err)
			require.Equal(t, to, got.Codec())
			require.Equal(t, recordsOf(t, sample(20, 100)), recordsOf(t, got))
		}
	}
}

func FuzzValidate(f *testing.F) {
	for _, c := range codecs {
		f.Add([]byte(compressed(f, sample(3, 12), c)))
	}
	f.Add([]byte(Build(NoProducer, []Record{{Headers: []byte{2, 2, 'h', 1}}})))
	f.Fuzz(func(t *testing.T, data []byte) {
		if len(data) >= HeaderBytes {
			data = Batch(slices.Clone(data)).seal() // or nothing would get past the CRC
			Batch(data).Marker()
		}
		b, err := Validate(data, lenient, testNowMs)
		if err != nil {
			return
		}
		require.NoError(t, b.CheckCRC())
		records := recordsOf(t, b)
		require.Len(t, records, int(b.Count()))
		require.Equal(t, b.LastOffset(), records[len(records)-1].Offset)
	})
}

func BenchmarkValidate(b *testing.B) {
	for _, c := range codecs {
		for _, valueBytes := range []int{100, 1000} {
			b.Run(fmt.Sprintf("%s/%dB", c, valueBytes), func(b *testing.B) {
				plain := sample(64_000/valueBytes, valueBytes)
				data := compressed(b, plain, c)
				b.SetBytes(int64(len(plain)))
				b.ReportAllocs()
				for b.Loop() {
					if _, err := Validate(data, lenient, testNowMs); err != nil {
						b.Fatal(err)
					}
				}
			})
		}
	}
}
