package cold

import (
	"hash/crc32"

	"firn/wire/batch"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(data []byte) uint32 { return crc32.Checksum(data, castagnoli) }

// extendByBatch continues a CRC over a verified batch. For a large one it reuses the batch's own CRC,
// so the bytes are summed once between the disk and the bucket.
func extendByBatch(crc uint32, b batch.Batch) uint32 {
	const uncoveredBytes, worthJoiningBytes = 21, 8 << 10
	if len(b) < worthJoiningBytes {
		return crc32.Update(crc, castagnoli, b)
	}
	return joinCRC(crc32.Update(crc, castagnoli, b[:uncoveredBytes]), b.CRC(), len(b)-uncoveredBytes)
}

// joinCRC gives the CRC of two runs of bytes laid end to end: the first, shifted past the second, plus the second.
func joinCRC(first, second uint32, secondBytes int) uint32 {
	for bit := 0; secondBytes>>bit != 0; bit++ {
		if secondBytes>>bit&1 == 1 {
			first = multiply(first, shifts[bit])
		}
	}
	return first ^ second
}

// shifts[i] is the polynomial that moves a CRC past 2^i bytes.
var shifts = func() (table [40]uint32) {
	table[0] = 1 << (31 - 8)
	for i := 1; i < len(table); i++ {
		table[i] = multiply(table[i-1], table[i-1])
	}
	return table
}()

// multiply takes the product of two bit-reversed polynomials, modulo Castagnoli's.
func multiply(a, b uint32) (product uint32) {
	for ; a != 0; a <<= 1 {
		product ^= b & -(a >> 31)
		b = b>>1 ^ crc32.Castagnoli&-(b&1)
	}
	return product
}
