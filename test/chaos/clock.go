package chaos

import (
	"encoding/binary"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

const clockVariable = "CHAOS_CLOCK_FILE"

// clockSource joins package time. It maps a file that holds the seconds by which the clock is wrong.
const clockSource = `package time

import (
	"syscall"
	"unsafe"
)

var clockError = func() *int64 {
	path, _ := syscall.Getenv("` + clockVariable + `")
	fd, _ := syscall.Open(path, syscall.O_RDONLY, 0)
	defer syscall.Close(fd)
	page, err := syscall.Mmap(fd, 0, 8, syscall.PROT_READ, syscall.MAP_SHARED)
	if err != nil {
		panic("cannot map the clock's file: " + err.Error())
	}
	return (*int64)(unsafe.Pointer(&page[0]))
}()
`

// buildWithSettableClock builds Firn on a standard library whose time.Now can be set from outside. As when a machine's
// clock is set, every library sees the jump, and monotonic time does not.
func buildWithSettableClock(t harness.T) (binaryPath string) {
	const reading = "\tsec, nsec, mono := runtimeNow()\n"
	goCommand := func(args ...string) string {
		command := exec.CommandContext(t.Context(), "go", append([]string{"-C", harness.Root()}, args...)...)
		command.Stderr = os.Stderr
		output, err := command.Output()
		require.NoError(t, err, "go %v", args)
		return strings.TrimSpace(string(output))
	}
	dir, timeDir := t.TempDir(), goCommand("list", "-f", "{{.Dir}}", "time")
	save := func(name, text string) string {
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600))
		return filepath.Join(dir, name)
	}
	original, err := os.ReadFile(filepath.Join(timeDir, "time.go"))
	require.NoError(t, err)
	require.Equal(t, 1, strings.Count(string(original), reading), "this Go reads the time in another way")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": {
		filepath.Join(timeDir, "time.go"):     save("time.go", strings.Replace(string(original), reading, reading+"\tsec += *clockError\n", 1)),
		filepath.Join(timeDir, "settable.go"): save("settable.go", clockSource),
	}})
	require.NoError(t, err)
	t.Logf("building Firn with a clock that can be set")
	binaryPath = filepath.Join(dir, "firn")
	goCommand("build", "-overlay", save("overlay.json", string(overlay)), "-o", binaryPath, "./cmd/firn")
	return binaryPath
}

// giveClock makes an agent that has not started run the build with the settable clock, if there is one.
func (n *nemesis) giveClock(node *harness.Node) *harness.Node {
	if n.clockBinary != "" {
		n.setClock(node, 0)
		node.Command.Args[0] = n.clockBinary
		node.Command.Env = append(node.Command.Env, clockVariable+"="+n.clockFile(node))
	}
	return node
}

func (n *nemesis) clockFile(node *harness.Node) string { return n.clockBinary + "-" + node.Name }

func (n *nemesis) setClock(node *harness.Node, wrongBy time.Duration) {
	file, err := os.OpenFile(n.clockFile(node), os.O_CREATE|os.O_WRONLY, 0o600)
	require.NoError(n.t, err)
	require.NoError(n.t, binary.Write(file, binary.NativeEndian, int64(wrongBy/time.Second)))
	require.NoError(n.t, file.Close())
}

// jumpClocks sets some agents' clocks forward or back, each by its own amount. Putting them right is a second jump.
func (n *nemesis) jumpClocks(harsh bool) (end func()) {
	// S3 refuses requests that are 15 minutes off, and Kafka's default refuses records that are an hour ahead.
	most := 10 * time.Minute
	if harsh {
		most = 50 * time.Minute
	}
	nodes, ahead := n.pick(1+n.random.IntN(len(n.cluster.Nodes))), false
	began := time.Now()
	for _, node := range nodes {
		by := (time.Duration(n.random.Int64N(int64(2*most))) - most).Round(time.Second)
		n.t.Logf("         by %v", by)
		n.setClock(node, by)
		ahead = ahead || by > 0
	}
	return func() {
		for _, node := range nodes {
			n.setClock(node, 0)
		}
		if ahead {
			n.clients.note(func(h *History) { h.ClocksAhead = append(h.ClocksAhead, Period{began, time.Now()}) })
		}
	}
}
