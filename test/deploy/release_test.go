package deploy

import (
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"firn/test/harness"
)

// The clone holds the latest commit, without changes in the working tree.
func TestEveryWayToInstallRunsTheExample(t *testing.T) {
	t.Parallel()
	clone, installed, unpacked, extracted := t.TempDir(), t.TempDir(), t.TempDir(), t.TempDir()
	env := []string{toolsVariable(t), "MAKEFLAGS="}
	command(nil, "git", "clone", "--quiet", harness.Root(), clone).Output(t)
	commit := strings.TrimSpace(command(nil, "git", "-C", clone, "describe", "--tags", "--always", "--abbrev=0").Output(t))
	command(env, "make", "-C", clone, "dist", "DIST_TARGETS=linux_"+runtime.GOARCH, "DIST_IMAGES=").Output(t)
	command(env, "make", "-C", clone, "install", "PREFIX="+installed).Output(t)

	checked := shell(t, nil, "cd "+clone+"/dist && sha256sum --check checksums.txt")
	require.Contains(t, checked, ".tar.gz: OK")
	require.Contains(t, checked, ".deb: OK")
	shell(t, nil, "tar -xzf "+clone+"/dist/*.tar.gz --strip-components 1 -C "+unpacked)
	shell(t, nil, "dpkg-deb --extract "+clone+"/dist/*.deb "+extracted)
	require.FileExists(t, filepath.Join(extracted, "usr/lib/systemd/system/firn.service"))
	secrets, err := os.Stat(filepath.Join(extracted, "etc/firn/firn.env"))
	require.NoError(t, err)
	require.Equal(t, os.FileMode(0o600), secrets.Mode())
	require.NoError(t, os.RemoveAll(clone))

	for name, dir := range map[string]string{"make install": installed + "/bin", "archive": unpacked, "deb": extracted + "/usr/bin"} {
		t.Run(name, func(t *testing.T) {
			address := harness.FreeAddress(t)
			env := []string{searchFirst(dir), "FIRN_PORT=" + portOf(address), "FIRN_BOOTSTRAP=" + address}
			require.Contains(t, shell(t, env, "firn version"), strings.TrimPrefix(commit[:min(7, len(commit))], "v"))
			dev := start(t, "dev", command(env, "env", "--chdir", t.TempDir(), "firn", "dev"))
			awaitOutput(t, dev, "Firn is ready")
			require.Equal(t, "hello\n", shell(t, env, produceGreeting+"; "+consumeGreeting))
			require.Zero(t, dev.Terminate())
		})
	}
}
