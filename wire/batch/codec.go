package batch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/snappy/xerial"
	"github.com/klauspost/compress/zstd"
	"github.com/pierrec/lz4/v4"
)

// Codec is a way to compress records. The values are not the ids of the wire format.
type Codec int8

// The codecs. KeepCodec, the zero value, stands in a Policy for whichever the producer chose.
const (
	KeepCodec Codec = iota
	None
	Gzip
	Snappy
	LZ4
	Zstd
)

var codecNames = []string{"producer", "uncompressed", "gzip", "snappy", "lz4", "zstd"}

// ParseCodec reads a value of the topic setting compression.type.
func ParseCodec(name string) (Codec, bool) {
	i := slices.Index(codecNames, name)
	return Codec(max(i, 0)), i >= 0
}

func (c Codec) String() string {
	if c < KeepCodec || c > Zstd {
		return fmt.Sprintf("codec %d", c-None)
	}
	return codecNames[c]
}

var errNoRoom = errors.New("the records do not fit the buffer")

// decoders holds one of each stateful decoder, made on first use.
type decoders struct {
	source bytes.Reader
	gzip   *gzip.Reader
	lz4    *lz4.Reader
	zstd   *zstd.Decoder
}

// decode decompresses src into the capacity of dst, or returns errNoRoom.
func (d *decoders) decode(c Codec, dst, src []byte) (out []byte, err error) {
	d.source.Reset(src)
	defer d.source.Reset(nil)
	switch c {
	case Gzip:
		if d.gzip == nil {
			d.gzip = new(gzip.Reader)
		}
		if err := d.gzip.Reset(&d.source); err != nil {
			return nil, err
		}
		return readCapped(dst, d.gzip)
	case Snappy:
		out, err = xerial.DecodeCapped(dst[:0], src) // takes a bare block too
	case LZ4:
		if d.lz4 == nil {
			d.lz4 = lz4.NewReader(nil)
		}
		d.lz4.Reset(&d.source)
		return readCapped(dst, d.lz4)
	case Zstd:
		if d.zstd == nil {
			d.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecodeAllCapLimit(true))
			if err != nil {
				return nil, err
			}
		}
		out, err = d.zstd.DecodeAll(src, dst[:0])
	default:
		return nil, errors.New("no such codec exists")
	}
	if errors.Is(err, xerial.ErrDstTooSmall) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		return nil, errNoRoom
	}
	return out, err
}

// readCapped differs from io.ReadFull in telling a clean end from a truncated stream.
func readCapped(dst []byte, r io.Reader) ([]byte, error) {
	dst = dst[:cap(dst)]
	for filled := 0; filled < len(dst); {
		n, err := r.Read(dst[filled:])
		filled += n
		if errors.Is(err, io.EOF) {
			return dst[:filled], nil
		}
		if err != nil {
			return nil, err
		}
	}
	return nil, errNoRoom
}

// encoder is a compressing writer that can be used again.
type encoder interface {
	io.WriteCloser
	Reset(io.Writer)
}

type encoderKind struct {
	codec Codec
	level int
}

var encoderPools sync.Map // encoderKind to *sync.Pool

// encode appends src, compressed, to dst. Level 0 is the codec's default.
func encode(c Codec, level int, dst, src []byte) ([]byte, error) {
	if c == None {
		return append(dst, src...), nil
	}
	if c == Snappy {
		return append(dst, xerial.Encode(nil, src)...), nil // the framing that every client reads
	}
	entry, _ := encoderPools.LoadOrStore(encoderKind{c, level}, new(sync.Pool))
	pool := entry.(*sync.Pool)
	w, ok := pool.Get().(encoder)
	if !ok {
		var err error
		if w, err = newEncoder(c, level); err != nil {
			return nil, err
		}
	}
	defer pool.Put(w)
	out := bytes.NewBuffer(dst)
	w.Reset(out)
	_, err := w.Write(src)
	err = errors.Join(err, w.Close())
	return out.Bytes(), err
}

func newEncoder(c Codec, level int) (encoder, error) {
	switch c {
	case Gzip:
		return gzip.NewWriterLevel(nil, cmp.Or(level, gzip.DefaultCompression))
	case LZ4:
		w := lz4.NewWriter(nil)
		return w, w.Apply(lz4.BlockSizeOption(lz4.Block64Kb), lz4.ChecksumOption(false), lz4.CompressionLevelOption(lz4Level(level)))
	case Zstd:
		return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(1<<20),
			zstd.WithEncoderLevel(zstd.EncoderLevelFromZstd(cmp.Or(level, 3))))
	default:
		return nil, fmt.Errorf("cannot compress with %s", c)
	}
}

// lz4Level maps Kafka's levels 1 to 17, of which the default 9 means the fast compressor, to the library's nine.
func lz4Level(level int) lz4.CompressionLevel {
	if level <= 0 || level == 9 {
		return lz4.Fast
	}
	return lz4.Level1 << min((level-1)/2, 8)
}
