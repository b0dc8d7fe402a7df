package bucket

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"firn/internal/durable"
)

var sdks = []string{"s3", "minio"}

func open(t *testing.T, url string) Bucket {
	b, err := Open(t.Context(), url, func(c *client) { c.backoff = time.Millisecond })
	require.NoError(t, err)
	return b
}

func openRemote(t *testing.T, sdk, address, path string) Bucket {
	for name, value := range map[string]string{
		"AWS_ACCESS_KEY_ID": "dummy-key", "AWS_SECRET_ACCESS_KEY": "dummy-secret", "AWS_SESSION_TOKEN": "",
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_REGION": "us-east-1", "AWS_ENDPOINT_URL": "http://" + address,
		"AWS_ENDPOINT_URL_S3": "http://" + address, "AWS_PROFILE": "", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
	} {
		t.Setenv(name, value)
	}
	if sdk == "s3" {
		return open(t, "s3://"+path)
	}
	return open(t, "minio://"+address+"/"+path+"?tls=false")
}

func TestFileKeepsTheContract(t *testing.T) {
	runContract(t, open(t, "file://"+t.TempDir()+"/new folder"))
}

func runContract(t *testing.T, b Bucket) {
	for name, test := range map[string]func(*testing.T, Bucket){
		"a missing key is not found":        testMissing,
		"bytes and file spans read back":    testParts,
		"conditions are honoured":           testConditions,
		"racing writers lose no update":     testRace,
		"listing is by prefix and in order": testListing,
		"the check passes and tidies up":    testCheck,
	} {
		t.Run(name, func(t *testing.T) { test(t, b) })
	}
}

func keysUnder(t *testing.T, b Bucket, prefix string) (keys []string) {
	objects, err := ListAll(t.Context(), b, prefix)
	require.NoError(t, err)
	for _, o := range objects {
		keys = append(keys, o.Key)
	}
	return keys
}

func testMissing(t *testing.T, b Bucket) {
	_, _, err := b.Get(t.Context(), "no/such")
	require.ErrorIs(t, err, ErrNotFound)
	require.ErrorIs(t, b.ReadAt(t.Context(), "no/such", make([]byte, 1), 0), ErrNotFound)
	require.NoError(t, b.Delete(t.Context(), "no/such"))
	require.Empty(t, keysUnder(t, b, "no/"))
	require.ErrorContains(t, b.Put(t.Context(), "../outside", Bytes(nil)), "not a valid object key")
}

func testParts(t *testing.T, b Bucket) {
	content := bytes.Repeat([]byte("0123456789"), 30_000)
	path := filepath.Join(t.TempDir(), "source")
	require.NoError(t, os.WriteFile(path, content, 0o600))
	file, err := os.Open(path)
	require.NoError(t, err)
	defer file.Close()
	want := append(append([]byte("head"), content[7:250_007]...), "tail"...)
	body := Body{
		Parts:  []Part{{Bytes: []byte("head")}, {}, {File: file, Offset: 7, Length: 250_000}, {Bytes: []byte("tail")}},
		CRC32C: crc32.Checksum(want, castagnoli),
	}
	require.NoError(t, b.Put(t.Context(), "parts/one", body))
	got, _, err := b.Get(t.Context(), "parts/one")
	require.NoError(t, err)
	require.Equal(t, want, got)
	for _, offset := range []int{0, 2, len(want) - 9} {
		require.NoError(t, b.ReadAt(t.Context(), "parts/one", got[:9], int64(offset)))
		require.Equal(t, want[offset:offset+9], got[:9])
	}
	require.ErrorIs(t, b.ReadAt(t.Context(), "parts/one", got[:9], int64(len(want)-8)), ErrShort)
	require.ErrorIs(t, b.ReadAt(t.Context(), "parts/one", got[:9], int64(len(want)+8)), ErrShort)

	body.Parts[2].Length = 400_000
	require.Error(t, b.Put(t.Context(), "parts/short", body))
	require.Equal(t, []string{"parts/one"}, keysUnder(t, b, "parts/"))
}

func testConditions(t *testing.T, b Bucket) {
	first, err := b.PutIf(t.Context(), "cas", []byte("1"), Absent)
	require.NoError(t, err)
	_, err = b.PutIf(t.Context(), "cas", []byte("x"), Absent)
	require.ErrorIs(t, err, ErrConflict)
	second, err := b.PutIf(t.Context(), "cas", []byte("2"), first)
	require.NoError(t, err)
	_, err = b.PutIf(t.Context(), "cas", []byte("y"), first)
	require.ErrorIs(t, err, ErrConflict)
	data, version, err := b.Get(t.Context(), "cas")
	require.NoError(t, err)
	require.Equal(t, "2", string(data))
	require.Equal(t, second, version)
}

func increment(ctx context.Context, b Bucket, writer int) error {
	for range 1000 {
		data, version, err := b.Get(ctx, "counter")
		if err != nil && !errors.Is(err, ErrNotFound) {
			return err
		}
		if _, err = b.PutIf(ctx, "counter", strconv.AppendInt(data, int64(writer), 10), version); !errors.Is(err, ErrConflict) {
			return err
		}
	}
	return errors.New("never won")
}

func testRace(t *testing.T, b Bucket) {
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for range 5 {
				assert.NoError(t, increment(t.Context(), b, writer))
			}
		})
	}
	writers.Wait()
	data, _, err := b.Get(t.Context(), "counter")
	require.NoError(t, err)
	for writer := range 4 {
		// A writer whose reply was lost and then overtaken writes again, so more is possible and fewer is not.
		require.GreaterOrEqual(t, strings.Count(string(data), fmt.Sprint(writer)), 5)
	}
}

func testListing(t *testing.T, b Bucket) {
	keys := []string{"list/1-x", "list/1/a", "list/1/b", "list/10/a", "list/2"}
	for _, key := range keys {
		require.NoError(t, b.Put(t.Context(), key, Bytes([]byte(key))))
	}
	require.Equal(t, keys, keysUnder(t, b, "list/"))
	require.Equal(t, keys[:4], keysUnder(t, b, "list/1"))
	objects, err := ListAll(t.Context(), b, "list/1/")
	require.NoError(t, err)
	require.Len(t, objects, 2)
	require.EqualValues(t, len(keys[1]), objects[0].SizeBytes)
	require.WithinDuration(t, time.Now(), objects[0].Modified, time.Hour)
	require.NoError(t, b.Delete(t.Context(), keys[1:]...))
	require.Equal(t, keys[:1], keysUnder(t, b, "list"))
}

func testCheck(t *testing.T, b Bucket) {
	require.NoError(t, Check(t.Context(), b))
	require.Empty(t, keysUnder(t, b, "checks/"))
}

func TestBadURLsSayWhatToType(t *testing.T) {
	t.Setenv("AWS_ACCESS_KEY_ID", "")
	for url, want := range map[string]string{
		"my-bucket": "s3://bucket/prefix", "file://relative/dir": "absolute path", "s3://": "s3://bucket/prefix",
		"s3://127.0.0.1:9000/b": "AWS_ENDPOINT_URL", "minio://127.0.0.1:9000": "names no bucket",
		"minio://127.0.0.1:9000/firn?ssl=0": "?tls=false", "minio://127.0.0.1:9000/firn": "AWS_ACCESS_KEY_ID",
		"minio://127.0.0.1:9000/b/prefix": "not a bucket name",
		"minio://me:hunter2@127.0.0.1/b":  "may not hold credentials", "minio://me:hunter2%zz@127.0.0.1/b": "not a URL",
	} {
		_, err := Open(t.Context(), url)
		require.ErrorContains(t, err, want, url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestAFolderThatVanishesDuringAWriteIsNotMadeAgain(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bucket")
	d, err := openFile(dir, durable.OS{})
	require.NoError(t, err)
	staged, err := d.stage(Bytes(nil))
	require.NoError(t, err)
	require.NoError(t, os.RemoveAll(dir))
	require.ErrorIs(t, d.publish(staged, "topics/a"), ErrNoBucket)
	require.NoDirExists(t, dir)
}

func TestAVanishedFolderIsNotAnEmptyBucket(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "bucket")
	b := open(t, "file://"+dir)
	require.NoError(t, os.RemoveAll(dir))
	_, _, err := b.Get(t.Context(), "cluster.json")
	require.ErrorIs(t, err, ErrNoBucket)
	require.ErrorIs(t, b.Put(t.Context(), "a", Bytes(nil)), ErrNoBucket)
}
