package cold

import "firn/wire/batch"

// KeyListShare bounds an object's key list: its blocks take at least this many times as much.
const KeyListShare = 4

// keyList builds the key list of one object: its batches as batch.Editor.Keys leaves them, in blocks of their own.
type keyList struct {
	wanted bool
	editor batch.Editor
	// Positions count from the start of stored.
	blocks      []block
	stored, raw []byte
	end         int64
}

func (k *keyList) reset(wanted bool) {
	k.wanted, k.blocks, k.stored, k.raw = wanted, nil, nil, k.raw[:0]
}

// add lists the last batch of an object that now takes dataBytes.
func (k *keyList) add(b batch.Batch, blockBytes int, dataBytes int64) {
	if !k.wanted {
		return
	}
	keys, err := k.editor.Keys(b)
	if err != nil {
		// A batch that cannot be read must still reach the bucket. Compaction reports it.
		k.reset(false)
		return
	}
	if k.raw, k.end = append(k.raw, keys...), b.LastOffset()+1; len(k.raw) >= blockBytes/KeyListShare {
		k.endBlock(dataBytes)
	}
}

// endBlock gives the list up if it is too long to save much.
func (k *keyList) endBlock(dataBytes int64) {
	if len(k.raw) > 0 {
		at := len(k.stored)
		k.stored = encoder().EncodeAll(k.raw, k.stored)
		compressed := len(k.stored)-at < len(k.raw)
		if !compressed {
			k.stored = append(k.stored[:at], k.raw...)
		}
		k.blocks, k.raw = append(k.blocks, block{
			End: k.end, MaxTimestamp: -1, Position: int64(at), Compressed: compressed,
			StoredBytes: uint32(len(k.stored) - at), RawBytes: uint32(len(k.raw)), CRC: checksum(k.stored[at:]),
		}), k.raw[:0]
	}
	if int64(len(k.stored))*KeyListShare > dataBytes {
		k.reset(false)
	}
}
