package durable

import (
	"os"
	"syscall"
)

func (f osFile) SyncData() error {
	return os.NewSyscallError("fdatasync", syscall.Fdatasync(int(f.Fd())))
}
