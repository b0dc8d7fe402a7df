package cold

import (
	"context"
	"fmt"
	"slices"

	"firn/tier/bucket"
	"firn/tier/producer"
	"firn/wire/batch"
)

const (
	maxObjectBytes = 512 << 20
	sampleBytes    = 32 << 10
	// restBlocks go uncompressed, and uncopied, after a sample that did not shrink.
	restBlocks = 15
)

// Style says what a writer spends CPU on.
type Style struct {
	Compress bool
	// ListKeys lets compaction find what an object loses without reading its records.
	ListKeys bool
}

// Writer turns batches into segment objects. It ends an object whenever its buffer is full.
type Writer struct {
	partition *Partition
	epoch     int32
	style     Style
	names     []string
	committed bool

	// The input in hand.
	spans      []bucket.Part
	inPlace    bool
	openOffset int64
	aborted    []producer.Aborted // those whose marker is yet to come, in its order

	// The object in hand.
	begun       bool
	next        int64
	entries     []Entry
	entry       Entry
	index       index
	body        bucket.Body
	bufferBytes int
	keys        keyList

	// The block in hand.
	block       block
	raw, packed []byte
	mayCompress bool
	restLeft    int
}

// NewWriter returns a Writer, which must be closed.
func (p *Partition) NewWriter(epoch int32, style Style) *Writer {
	return &Writer{partition: p, epoch: epoch, style: style}
}

// Begin announces an input: where it starts, the oldest transaction open at its end, and the
// aborted transactions whose markers it holds. Inputs are adjacent until Finish.
func (w *Writer) Begin(base, openOffset int64, aborted []producer.Aborted) {
	if !w.begun {
		w.beginObject(base)
	}
	w.openOffset, w.aborted = openOffset, aborted
}

func (w *Writer) beginObject(base int64) {
	w.begun, w.next, w.body, w.bufferBytes = true, base, bucket.Body{}, 0
	w.entry, w.index = Entry{Base: base, Objects: 1, MaxTimestamp: -1, Keyed: w.style.ListKeys}, index{}
	w.keys.reset(w.style.ListKeys)
}

// Add copies in a batch whose CRC is right. An aborted transaction is recorded only if its marker is added.
func (w *Writer) Add(ctx context.Context, b batch.Batch, c Cleanliness) error {
	limits := w.partition.store.options.Limits
	if b.BaseOffset() < w.next || b.LastOffsetDelta() < 0 {
		return fmt.Errorf("the batch at offset %d of %s overlaps the one before it", b.BaseOffset(), w.partition.id)
	}
	if int(w.block.RawBytes)+len(b) > limits.BlockBytes {
		if err := w.endBlock(ctx); err != nil {
			return err
		}
		if w.bufferBytes+len(w.keys.stored) >= limits.BufferBytes || w.entry.SizeBytes >= maxObjectBytes {
			if err := w.cut(ctx, b.BaseOffset()); err != nil {
				return err
			}
		}
	}
	if w.block.RawBytes == 0 {
		w.restLeft--
		w.block.MaxTimestamp, w.mayCompress = -1, w.style.Compress && w.restLeft < 0 && b.Codec() == batch.None
	}
	if w.mayCompress || !w.inPlace {
		w.raw = append(w.raw, b...)
	}
	w.next = b.LastOffset() + 1
	w.block.End, w.block.MaxTimestamp = w.next, max(w.block.MaxTimestamp, b.MaxTimestamp())
	w.block.RawBytes += uint32(len(b))
	w.block.CRC = extendByBatch(w.block.CRC, b)
	w.entry.Add(c)
	w.keys.add(b, limits.BlockBytes, w.entry.SizeBytes+int64(w.block.RawBytes))
	for ; len(w.aborted) > 0 && w.aborted[0].LastOffset < w.next; w.aborted = w.aborted[1:] {
		if w.aborted[0].LastOffset == b.LastOffset() {
			w.index.aborted = append(w.index.aborted, w.aborted[0])
		}
	}
	return nil
}

// shrink returns the block in hand compressed, or nil if that is not worth it.
func (w *Writer) shrink() []byte {
	if !w.mayCompress {
		return nil
	}
	worthIt := func(raw []byte) bool {
		w.packed = encoder().EncodeAll(raw, w.packed[:0])
		return len(w.packed) < len(raw)-len(raw)/8
	}
	if len(w.raw) > 4*sampleBytes && !worthIt(w.raw[:sampleBytes]) || !worthIt(w.raw) {
		w.restLeft = restBlocks
		return nil
	}
	return w.packed
}

func (w *Writer) endBlock(ctx context.Context) error {
	b := w.block
	if b.RawBytes == 0 {
		return nil
	}
	if err := w.partition.store.pace(ctx, int(b.RawBytes)); err != nil {
		return err
	}
	b.Position, b.StoredBytes = w.entry.SizeBytes, b.RawBytes
	spans, err := w.takeSpans(int64(b.RawBytes))
	if err != nil {
		return err
	}
	switch packed := w.shrink(); {
	case packed != nil:
		b.Compressed, b.StoredBytes, b.CRC = true, uint32(len(packed)), checksum(packed)
		w.addBytes(slices.Clone(packed), b.CRC)
	case w.inPlace:
		w.addParts(b.CRC, int(b.RawBytes), spans...)
	default:
		w.addBytes(slices.Clone(w.raw), b.CRC)
	}
	w.entry.LogBytes += int64(b.RawBytes)
	w.entry.MaxTimestamp = max(w.entry.MaxTimestamp, b.MaxTimestamp)
	w.index.blocks, w.block, w.raw = append(w.index.blocks, b), block{}, w.raw[:0]
	return nil
}

func (w *Writer) takeSpans(sizeBytes int64) (taken []bucket.Part, err error) {
	for w.inPlace && sizeBytes > 0 {
		if len(w.spans) == 0 {
			return nil, fmt.Errorf("the files of %s hold less than their batches", w.partition.id)
		}
		head, rest := w.spans[0], w.spans[0]
		head.Length = min(head.Length, sizeBytes)
		rest.Offset, rest.Length = rest.Offset+head.Length, rest.Length-head.Length
		if w.spans = w.spans[1:]; rest.Length > 0 {
			w.spans = append([]bucket.Part{rest}, w.spans...)
		}
		taken, sizeBytes = append(taken, head), sizeBytes-head.Length
	}
	return taken, nil
}

func (w *Writer) addBytes(data []byte, crc uint32) {
	w.bufferBytes += len(data)
	w.addParts(crc, len(data), bucket.Part{Bytes: data})
}

func (w *Writer) addParts(crc uint32, sizeBytes int, parts ...bucket.Part) {
	w.body.Parts, w.body.CRC32C = append(w.body.Parts, parts...), joinCRC(w.body.CRC32C, crc, sizeBytes)
	w.entry.SizeBytes += int64(sizeBytes)
}

// cut ends the object in the middle of an input.
func (w *Writer) cut(ctx context.Context, end int64) error {
	openOffset := w.openOffset
	for _, a := range w.aborted {
		openOffset = min(openOffset, a.FirstOffset)
	}
	err := w.upload(ctx, end, openOffset, nil)
	w.beginObject(end)
	return err
}

func (w *Writer) upload(ctx context.Context, end, openOffset int64, state []byte) error {
	p := w.partition
	// Only an object at offset 0 ever comes before the manifest, so that a lost manifest can be told from none.
	if m := p.Manifest(); w.entry.Base > 0 && m != nil && m.Counter == 0 {
		if err := p.Claim(ctx, w.epoch); err != nil {
			return err
		}
	}
	w.keys.endBlock(w.entry.SizeBytes)
	for _, b := range w.keys.blocks {
		stored := w.keys.stored[b.Position:][:b.StoredBytes]
		b.Position = w.entry.SizeBytes
		w.index.keyBlocks = append(w.index.keyBlocks, b)
		w.addBytes(stored, b.CRC)
	}
	w.index.indexHeader = indexHeader{Base: w.entry.Base, End: end, StateBytes: uint32(len(state)), StateCRC: checksum(state)}
	tail := w.index.encode()
	w.addBytes(state, w.index.StateCRC)
	w.addBytes(tail, checksum(tail))
	e := w.entry
	e.Name, e.End, e.OpenOffset = newName(e.Base, w.epoch, segmentSuffix), end, min(openOffset, end)
	e.IndexBytes, e.Aborts, e.NewestMs = int64(len(tail)), int64(len(w.index.aborted)), e.MaxTimestamp
	if e.MaxTimestamp < 0 && e.LogBytes > 0 {
		e.NewestMs = p.NowMs()
	}
	w.names, w.entries = append(w.names, e.Name), append(w.entries, e)
	p.protect(e.Name)
	if err := p.store.bucket.Put(ctx, p.key(e.Name), w.body); err != nil {
		return err
	}
	p.store.objects.Inc()
	return nil
}

// Finish uploads what is left, and returns the objects written since the last Finish.
func (w *Writer) Finish(ctx context.Context, end int64, state []byte) ([]Entry, error) {
	if err := w.endBlock(ctx); err != nil {
		return nil, err
	}
	if w.next > end || (bucket.Body{Parts: w.spans}).SizeBytes() > 0 {
		return nil, fmt.Errorf("the data to upload for %s reaches past offset %d", w.partition.id, end)
	}
	err := w.upload(ctx, end, w.openOffset, state)
	entries := w.entries
	w.begun, w.entries, w.body = false, nil, bucket.Body{}
	return entries, err
}

// Close leaves whatever was uploaded and not committed to the next sweep.
func (w *Writer) Close() { w.partition.unprotect(w.names, !w.committed) }
