package fleet

import (
	"os"
	"strings"
)

// bootID names this run of the kernel. Where it is hidden it is empty, and every crash counts as a power loss.
func bootID() string {
	id, _ := os.ReadFile("/proc/sys/kernel/random/boot_id")
	return strings.TrimSpace(string(id))
}
