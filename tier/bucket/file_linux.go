package bucket

import (
	"os"

	"golang.org/x/sys/unix"
)

// copyInKernel writes as much of the span to dst at position as the kernel will copy by itself.
func copyInKernel(dst *os.File, position int64, p Part) (copiedBytes int64) {
	for copiedBytes < p.Length {
		from, to := p.Offset+copiedBytes, position+copiedBytes
		n, err := unix.CopyFileRange(int(p.File.Fd()), &from, int(dst.Fd()), &to, int(p.Length-copiedBytes), 0)
		if err != nil || n == 0 {
			break
		}
		copiedBytes += int64(n)
	}
	return copiedBytes
}
