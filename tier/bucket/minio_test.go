//go:build outside

package bucket

import (
	"net"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/minio/minio-go/v7"
	"github.com/stretchr/testify/require"
)

func TestRealMinIOKeepsTheContract(t *testing.T) {
	binary := os.Getenv("FIRN_TEST_MINIO_BIN")
	require.NotEmpty(t, binary, "set FIRN_TEST_MINIO_BIN to a MinIO server, as `make test-all` does")
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	address := listener.Addr().String()
	require.NoError(t, listener.Close())
	server := exec.CommandContext(t.Context(), binary, "server", "--quiet", "--address", address, t.TempDir())
	server.Env = []string{
		"HOME=" + t.TempDir(), "MINIO_ROOT_USER=dummy-key", "MINIO_ROOT_PASSWORD=dummy-secret", "MINIO_UPDATE=off", "MINIO_BROWSER=off",
	}
	require.NoError(t, server.Start())
	t.Cleanup(func() { _ = server.Wait() })
	admin := openRemote(t, "minio", address, "firn").(*client).driver.(*minioDriver).core
	require.Eventually(t, func() bool {
		return admin.MakeBucket(t.Context(), "firn", minio.MakeBucketOptions{}) == nil
	}, 2*time.Minute, 100*time.Millisecond)

	require.NoError(t, admin.MakeBucket(t.Context(), "versioned", minio.MakeBucketOptions{}))
	require.NoError(t, admin.EnableVersioning(t.Context(), "versioned"))

	for _, sdk := range sdks {
		t.Run(sdk+" with versioning", func(t *testing.T) { runContract(t, openRemote(t, sdk, address, "versioned/"+sdk)) })
		t.Run(sdk, func(t *testing.T) {
			b := openRemote(t, sdk, address, "firn/"+sdk)
			runContract(t, b)
			damaged := Bytes([]byte("whole"))
			damaged.CRC32C++
			require.ErrorContains(t, b.Put(t.Context(), "damaged", damaged), "ChecksumMismatch")
			_, _, err := b.Get(t.Context(), "damaged")
			require.ErrorIs(t, err, ErrNotFound)
			require.ErrorIs(t, Check(t.Context(), openRemote(t, sdk, address, "absent")), ErrNoBucket)
		})
	}
}
