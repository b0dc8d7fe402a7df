package fleet

import "golang.org/x/sys/unix"

// bootID names this run of the kernel. Where it is hidden it is empty, and every crash counts as a power loss.
func bootID() string {
	id, _ := unix.Sysctl("kern.bootsessionuuid")
	return id
}
