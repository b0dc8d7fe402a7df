//go:build !linux

package bucket

import "os"

func copyInKernel(*os.File, Part) int64 { return 0 }
