package bucket

import (
	"os"

	"golang.org/x/sys/unix"
)

// copyInKernel appends as much of the span to dst as the kernel will copy by itself.
func copyInKernel(dst *os.File, p Part) (copiedBytes int64) {
	for copiedBytes < p.Length {
		offset := p.Offset + copiedBytes
		n, err := unix.CopyFileRange(int(p.File.Fd()), &offset, int(dst.Fd()), nil, int(p.Length-copiedBytes), 0)
		if err != nil || n == 0 {
			break
		}
		copiedBytes += int64(n)
	}
	return copiedBytes
}
