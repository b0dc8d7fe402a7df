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
