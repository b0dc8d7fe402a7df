// Package buckettest gives tests a bucket whose calls can be counted, delayed and failed.
package buckettest

import (
	"context"
	"errors"
	"net/url"
	"sync"
	"testing"

	"firn/tier/bucket"
)

// Op names a method of bucket.Bucket.
type Op string

// The methods that a Hook sees.
const (
	Get    Op = "Get"
	ReadAt Op = "ReadAt"
	Put    Op = "Put"
	PutIf  Op = "PutIf"
	List   Op = "List"
	Delete Op = "Delete"
)

// ErrDown is what every call returns after SetDown(true).
var ErrDown = errors.New("the bucket is down")

// Call is one call to the bucket. Key is the prefix of a List, and the first key of a Delete.
type Call struct {
	Op  Op
	Key string
}

// Hook stands around a call, which do performs. It may wait, fail without calling do,
// or call do and still return an error, as a lost reply does.
type Hook func(ctx context.Context, call Call, do func() error) error

// Faulty wraps a bucket.
type Faulty struct {
	bucket.Bucket
	mu     sync.Mutex
	hook   Hook
	down   bool
	counts map[Op]int
}

// New returns a file bucket in a temporary folder.
func New(t testing.TB) *Faulty {
	t.Helper()
	b, err := bucket.Open(t.Context(), (&url.URL{Scheme: "file", Path: t.TempDir()}).String())
	if err != nil {
		t.Fatal(err)
	}
	return Wrap(b)
}

// Wrap returns a view of b with faults and counts of its own.
func Wrap(b bucket.Bucket) *Faulty { return &Faulty{Bucket: b, counts: map[Op]int{}} }

// SetHook replaces the hook; nil removes it.
func (f *Faulty) SetHook(hook Hook) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.hook = hook
}

// SetDown makes every call fail with ErrDown, or work again.
func (f *Faulty) SetDown(down bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.down = down
}

// Count is the number of calls so far to these methods, failed ones included.
func (f *Faulty) Count(ops ...Op) (calls int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, op := range ops {
		calls += f.counts[op]
	}
	return calls
}

func (f *Faulty) run(ctx context.Context, op Op, key string, do func() error) error {
	f.mu.Lock()
	f.counts[op]++
	hook, down := f.hook, f.down
	f.mu.Unlock()
	switch {
	case down:
		return ErrDown
	case hook != nil:
		return hook(ctx, Call{op, key}, do)
	}
	return do()
}

// Get implements bucket.Bucket.
func (f *Faulty) Get(ctx context.Context, key string) (data []byte, version bucket.Version, err error) {
	err = f.run(ctx, Get, key, func() (err error) {
		data, version, err = f.Bucket.Get(ctx, key)
		return err
	})
	if err != nil {
		return nil, bucket.Absent, err
	}
	return data, version, nil
}

// ReadAt implements bucket.Bucket.
func (f *Faulty) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	return f.run(ctx, ReadAt, key, func() error { return f.Bucket.ReadAt(ctx, key, p, offset) })
}

// Put implements bucket.Bucket.
func (f *Faulty) Put(ctx context.Context, key string, body bucket.Body) error {
	return f.run(ctx, Put, key, func() error { return f.Bucket.Put(ctx, key, body) })
}

// PutIf implements bucket.Bucket.
func (f *Faulty) PutIf(ctx context.Context, key string, data []byte, match bucket.Version) (bucket.Version, error) {
	var version bucket.Version
	err := f.run(ctx, PutIf, key, func() (err error) {
		version, err = f.Bucket.PutIf(ctx, key, data, match)
		return err
	})
	if err != nil {
		return bucket.Absent, err
	}
	return version, nil
}

// List implements bucket.Bucket.
func (f *Faulty) List(ctx context.Context, prefix string, fn func(bucket.Object) error) error {
	return f.run(ctx, List, prefix, func() error { return f.Bucket.List(ctx, prefix, fn) })
}

// Delete implements bucket.Bucket.
func (f *Faulty) Delete(ctx context.Context, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	return f.run(ctx, Delete, keys[0], func() error { return f.Bucket.Delete(ctx, keys...) })
}
