package hot_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"firn/tier/hot"
	"firn/tier/producer"
)

func BenchmarkAppendAndTailRead(b *testing.B) {
	l := open(b, b.TempDir(), hot.OS{})
	l.Configure(hot.Config{SegmentBytes: 128 << 20, IndexIntervalBytes: 4096})
	one := plain(1, 1024, 0, 0)
	b.SetBytes(int64(len(one)))
	b.ReportAllocs()
	for b.Loop() {
		appended, err := l.Append(one, producer.FromClient, 0, now)
		if err != nil {
			b.Fatal(err)
		}
		span, err := l.Read(hot.Query{Offset: appended.Base, Limit: appended.End, AtLeastOne: true})
		if err != nil {
			b.Fatal(err)
		}
		span.Release()
	}
	require.NoError(b, l.Remove())
}

// BenchmarkVerifiedRead is what a backlog costs beyond sendfile, the first time that it is read.
func BenchmarkVerifiedRead(b *testing.B) {
	l := open(b, b.TempDir(), hot.OS{})
	l.Configure(hot.Config{SegmentBytes: 1 << 27, IndexIntervalBytes: 4096})
	one := plain(16, 1000, 1, 0)
	for l.SizeBytes() < 400<<20 {
		_, _ = l.Append(one, producer.FromClient, 0, now)
	}
	end := l.Offsets().End
	b.SetBytes(l.SizeBytes())
	for b.Loop() {
		age(l)
		for offset := int64(0); offset < end; {
			span, err := l.Read(hot.Query{Offset: offset, Limit: end, MaxBytes: 1 << 20})
			if err != nil {
				b.Fatal(err)
			}
			span.Release()
			offset = span.Next
		}
	}
}
