// Package bucket puts a folder, S3 and MinIO behind one small interface.
package bucket

import (
	"context"
	"errors"
	"time"
)

var (
	// ErrNotFound means that the store answered, and has no such key.
	ErrNotFound = errors.New("no such object")
	// ErrConflict means that another writer changed the key since it was read.
	ErrConflict = errors.New("another writer changed the object")
	// ErrShort means that a ranged read reaches past the end of the object.
	ErrShort = errors.New("the object is shorter than the range asked for")
	// ErrForbidden means that the store refused the credentials or the action.
	ErrForbidden = errors.New("access denied")
	// ErrNoBucket means that the bucket itself does not exist.
	ErrNoBucket = errors.New("the bucket does not exist")
)

// Version names one content of a key, as an ETag does. Equal bodies may share one.
type Version string

// Absent is the version of a key that does not exist.
const Absent Version = ""

// Object describes one stored object.
type Object struct {
	Key       string
	SizeBytes int64
	Modified  time.Time
}

// Bucket is an object store, safe for concurrent use. Keys are slash-separated paths.
// Every call retries passing failures for a few seconds and then returns the error.
type Bucket interface {
	// Get reads a whole object.
	Get(ctx context.Context, key string) ([]byte, Version, error)
	// ReadAt fills all of p from the object, or fails.
	ReadAt(ctx context.Context, key string, p []byte, offset int64) error
	// Put writes a key that is never given other content. It is durable on return.
	Put(ctx context.Context, key string, body Body) error
	// PutIf writes data only if the key is still at the version given, else it returns ErrConflict.
	// It recognises its own write after a lost reply by comparing bodies, so data must be unique
	// to this write: include a counter and something that names the writer.
	// After any other error the write may have happened, or may yet.
	PutIf(ctx context.Context, key string, data []byte, match Version) (Version, error)
	// List calls fn for each object whose key starts with prefix, in key order, until fn fails.
	List(ctx context.Context, prefix string, fn func(Object) error) error
	// Delete removes any number of keys. A missing key is no error; after an error, any may remain.
	Delete(ctx context.Context, keys ...string) error
	// String is the bucket's URL, which holds no secret.
	String() string
}

// ListAll returns every object under a prefix, in key order.
func ListAll(ctx context.Context, b Bucket, prefix string) ([]Object, error) {
	var objects []Object
	err := b.List(ctx, prefix, func(o Object) error {
		objects = append(objects, o)
		return nil
	})
	return objects, err
}
