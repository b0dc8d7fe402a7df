package bucket

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/minio/minio-go/v7"
	"github.com/minio/minio-go/v7/pkg/credentials"
)

const listPageKeys = 1000

type minioDriver struct {
	location
	core *minio.Core
}

func openMinIO(u *url.URL) (*minioDriver, error) {
	at, err := parseLocation(u.Path)
	if err != nil {
		return nil, err
	}
	query := u.Query()
	secure, err := strconv.ParseBool(strings.ToLower(cmp.Or(query.Get("tls"), "true")))
	if query.Del("tls"); err != nil || len(query) > 0 || u.Host == "" || u.Fragment != "" {
		return nil, errors.New("a MinIO URL is minio://host:port/bucket/prefix, with ?tls=false for plain HTTP and no other option")
	}
	id, secret := strings.TrimSpace(os.Getenv("AWS_ACCESS_KEY_ID")), strings.TrimSpace(os.Getenv("AWS_SECRET_ACCESS_KEY"))
	if id == "" || secret == "" {
		return nil, errors.New("a MinIO bucket needs keys; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	transport, err := minio.DefaultTransport(secure)
	if err != nil {
		return nil, err
	}
	tune(transport)
	core, err := minio.NewCore(u.Host, &minio.Options{
		Creds:  credentials.NewStaticV4(id, secret, strings.TrimSpace(os.Getenv("AWS_SESSION_TOKEN"))),
		Secure: secure, Transport: impatient(transport.RoundTrip),
		Region: strings.TrimSpace(os.Getenv("AWS_REGION")), BucketLookup: minio.BucketLookupPath, MaxRetries: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("the MinIO address %q is not valid: %w", u.Host, err)
	}
	return &minioDriver{at, core}, nil
}

func classifyMinIO(err error) error {
	var answer minio.ErrorResponse
	if errors.As(err, &answer) && answer.StatusCode != 0 {
		return answerError(answer.StatusCode, answer.Code, answer.Message)
	}
	return err
}

func (d *minioDriver) get(ctx context.Context, key string) ([]byte, Version, error) {
	body, info, _, err := d.core.GetObject(ctx, d.name, d.prefix+key, minio.GetObjectOptions{})
	if err != nil {
		return nil, Absent, classifyMinIO(err)
	}
	defer body.Close()
	data, err := io.ReadAll(body)
	return data, etagVersion(info.ETag), err
}

func (d *minioDriver) readAt(ctx context.Context, key string, p []byte, offset int64) (int, error) {
	var options minio.GetObjectOptions
	options.Set("Range", rangeHeader(offset, len(p)))
	body, _, header, err := d.core.GetObject(ctx, d.name, d.prefix+key, options)
	if err != nil {
		return 0, classifyMinIO(err)
	}
	defer body.Close()
	return readRange(p, offset, header.Get("Content-Range"), body)
}

// send makes one request of a known length, and hands over the CRC so that the library hashes nothing.
func (d *minioDriver) send(ctx context.Context, key string, body Body, options minio.PutObjectOptions) (Version, error) {
	options.DisableContentSha256 = true
	options.UserMetadata = map[string]string{minio.ChecksumCRC32C.Key(): body.checksumHeader()}
	info, err := d.core.PutObject(ctx, d.name, d.prefix+key, body.Reader(), body.SizeBytes(), "", "", options)
	return etagVersion(info.ETag), classifyMinIO(err)
}

func (d *minioDriver) put(ctx context.Context, key string, body Body) error {
	_, err := d.send(ctx, key, body, minio.PutObjectOptions{})
	return err
}

func (d *minioDriver) putIf(ctx context.Context, key string, data []byte, match Version) (Version, error) {
	var options minio.PutObjectOptions
	if match == Absent {
		options.SetMatchETagExcept("*")
	} else {
		options.SetMatchETag(string(match))
	}
	version, err := d.send(ctx, key, Bytes(data), options)
	return version, conflictIfGone(err)
}

// list pages by the last key, since the library's own paged call takes no context.
func (d *minioDriver) list(ctx context.Context, prefix, after string) (objects []Object, next string, err error) {
	for o := range d.core.ListObjectsIter(ctx, d.name, minio.ListObjectsOptions{
		Prefix: d.prefix + prefix, StartAfter: after, Recursive: true, MaxKeys: listPageKeys,
	}) {
		if o.Err != nil {
			return nil, "", classifyMinIO(o.Err)
		}
		if objects = append(objects, Object{strings.TrimPrefix(o.Key, d.prefix), o.Size, o.LastModified}); len(objects) == listPageKeys {
			return objects, o.Key, nil
		}
	}
	return objects, "", ctx.Err() // the library ends a cancelled listing as it does a whole one
}

func (d *minioDriver) remove(ctx context.Context, keys []string) (left []string, err error) {
	objects := make([]minio.ObjectInfo, len(keys))
	for i, key := range keys {
		objects[i].Key = d.prefix + key
	}
	results, err := d.core.RemoveObjectsWithIter(ctx, d.name, slices.Values(objects), minio.RemoveObjectsOptions{})
	if err != nil {
		return keys, classifyMinIO(err)
	}
	// Only a key that the answer lists as gone counts as deleted.
	gone := map[string]bool{}
	for result := range results {
		answer := minio.ToErrorResponse(result.Err)
		switch {
		case result.Err == nil || answer.Code == "NoSuchKey":
			gone[result.ObjectName] = true
		case answer.Code != "" && answer.StatusCode == 0:
			err = keyError(answer.Code, answer.Message)
		default:
			err = classifyMinIO(result.Err)
		}
	}
	if left = slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return gone[d.prefix+key] }); len(left) == 0 {
		return nil, nil
	}
	return left, cmp.Or(err, ctx.Err(), errors.New("the answer leaves out some keys"))
}
