// Package wire moves Kafka's frames: it reads requests, and sends answers in order with few copies and system calls.
package wire

import "os"

// Part is a piece of output: Bytes, or Length bytes of File from Offset.
//
// Bytes with a nil Release are copied. Anything else is held until it has been sent or dropped; then Release runs.
type Part struct {
	Bytes   []byte
	File    *os.File
	Offset  int64
	Length  int
	Release func()
}

// Size is the number of bytes in the part.
func (p Part) Size() int {
	if p.File != nil {
		return p.Length
	}
	return len(p.Bytes)
}

func (p Part) release() {
	if p.Release != nil {
		p.Release()
	}
}
