//go:build !linux

package bucket

import "os"

func copyInKernel(*os.File, int64, Part) int64 { return 0 }
