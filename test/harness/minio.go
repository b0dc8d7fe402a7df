package harness

import (
	"context"
	"fmt"
	"path/filepath"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
	"github.com/stretchr/testify/require"
)

// MinIO is a real MinIO server.
type MinIO struct {
	*Node
	Client *minio.Client

	buckets int
}

// SDK is a URL scheme, and so one of the two libraries that Firn reaches a bucket with.
type SDK string

const (
	AWSSDK   SDK = "s3"
	MinIOSDK SDK = "minio"
)

// StartMinIO starts an empty server.
func StartMinIO(t T) *MinIO {
	t.Helper()
	n := &Node{Address: FreeAddress(t), DataDir: t.TempDir()}
	n.Process = NewProcess(t, "minio", Command{
		Args: []string{ToolPath(t, "bin/minio"), "server", "--quiet", "--address", n.Address, "--certs-dir", t.TempDir(), n.DataDir},
		Env:  []string{"MINIO_ROOT_USER=" + AccessKey, "MINIO_ROOT_PASSWORD=" + SecretKey, "MINIO_UPDATE=off", "MINIO_BROWSER=off"},
	})
	client, err := minio.New(n.Address, &minio.Options{Creds: credentials.NewStaticV4(AccessKey, SecretKey, ""), MaxRetries: 1})
	require.NoError(t, err)
	n.ready = func(ctx context.Context) error {
		_, err := client.ListBuckets(ctx)
		return err
	}
	n.Start()
	return &MinIO{Node: n, Client: client}
}

// NewBucket makes an empty bucket.
func (m *MinIO) NewBucket(sdk SDK) Bucket {
	m.t.Helper()
	m.buckets++
	name := fmt.Sprintf("bucket-%d", m.buckets)
	require.NoError(m.t, m.Client.MakeBucket(m.t.Context(), name, minio.MakeBucketOptions{}))
	bucket := sdk.Bucket(m.Address, name)
	bucket.Dir = filepath.Join(m.DataDir, name, "firn")
	return bucket
}

// Bucket points at a bucket on an S3 server at a loopback address.
func (sdk SDK) Bucket(address, name string) Bucket {
	if sdk == AWSSDK {
		return Bucket{URL: "s3://" + name + "/firn", Env: []string{"AWS_ENDPOINT_URL=http://" + address}}
	}
	return Bucket{URL: "minio://" + address + "/" + name + "/firn?tls=false"}
}
