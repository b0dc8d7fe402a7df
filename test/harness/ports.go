package harness

import (
	"fmt"
	"net"
	"slices"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"
)

// Listening lists every TCP address on which the running process accepts connections.
func (p *Process) Listening() (addresses []string) {
	const listenState = 10
	proc, err := p.proc()
	require.NoError(p.t, err)
	files, err := proc.FileDescriptorTargets()
	require.NoError(p.t, err)
	fs, err := procfs.NewDefaultFS()
	require.NoError(p.t, err)
	v4, err := fs.NetTCP() //nolint:staticcheck // netlink is quicker, which a test does not need
	require.NoError(p.t, err)
	v6, _ := fs.NetTCP6() //nolint:staticcheck // as above; a kernel may lack IPv6
	for _, socket := range slices.Concat(v4, v6) {
		if socket.St == listenState && slices.Contains(files, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			addresses = append(addresses, net.JoinHostPort(socket.LocalAddr.String(), fmt.Sprint(socket.LocalPort)))
		}
	}
	return addresses
}
