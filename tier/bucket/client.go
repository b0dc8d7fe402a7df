package bucket

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"firn/internal/idle"
)

const (
	maxAttempts   = 6
	firstBackoff  = 50 * time.Millisecond
	maxDeleteKeys = 1000
	// An attempt may take attemptTimeout, plus the time its bytes need at slowestBytesPerSecond.
	attemptTimeout        = 20 * time.Second
	slowestBytesPerSecond = 256 << 10
	wholeObjectBytes      = 16 << 20
	// firstPatience is how long the first attempt may move no byte. It doubles with each later one.
	firstPatience = 5 * time.Second
)

// driver makes single attempts against one kind of store, and reports the package's errors.
type driver interface {
	get(ctx context.Context, key string) ([]byte, Version, error)
	// readAt also says how many bytes came before a failure.
	readAt(ctx context.Context, key string, p []byte, offset int64) (int, error)
	put(ctx context.Context, key string, body Body) error
	putIf(ctx context.Context, key string, data []byte, match Version) (Version, error)
	// list returns one page, and the token of the next or "".
	list(ctx context.Context, prefix, token string) ([]Object, string, error)
	// remove returns, with an error, the keys that may remain.
	remove(ctx context.Context, keys []string) ([]string, error)
}

var (
	// errRefused marks an answer that asking again will not change.
	errRefused       = errors.New("the store refused the request")
	errWrongClock    = errors.New("this machine's clock is too far from the store's")
	errNoCredentials = errors.New("no AWS credentials were found")
)

// client adds retries, the settling of conditional writes and metrics to a driver.
type client struct {
	driver  driver
	url     string
	metrics *metrics
	backoff time.Duration
	// patience stands in for firstPatience in tests.
	patience time.Duration
}

func (c *client) String() string { return c.url }

func isFinal(err error) bool {
	return slices.ContainsFunc([]error{ErrNotFound, ErrConflict, ErrShort, ErrForbidden, ErrNoBucket, errRefused},
		func(kind error) bool { return errors.Is(err, kind) })
}

func (c *client) retry(ctx context.Context, op, key string, sizeBytes int64, attempt func(context.Context) error) error {
	timeout := attemptTimeout + time.Duration(sizeBytes/slowestBytesPerSecond)*time.Second
	err, first := ctx.Err(), time.Now()
	for n := 0; ctx.Err() == nil; n = min(n+1, maxAttempts-1) {
		began := time.Now()
		bounded, cancel := context.WithTimeout(withPatience(ctx, cmp.Or(c.patience, firstPatience)<<n), timeout)
		err = attempt(bounded)
		cancel()
		c.metrics.observe(op, began, err)
		if err == nil {
			return nil
		}
		if isFinal(err) || n+1 == maxAttempts && !persists(ctx, first, err) {
			return fmt.Errorf("%s %s: %w", op, key, err)
		}
		idle.Sleep(ctx, c.backoff<<n/2+rand.N(c.backoff<<n))
	}
	if err != nil && !errors.Is(err, ctx.Err()) {
		return fmt.Errorf("%s %s: %w (%w)", op, key, err, ctx.Err())
	}
	return fmt.Errorf("%s %s: %w", op, key, ctx.Err())
}

func checkKeys(keys ...string) error {
	for _, key := range keys {
		if !fs.ValidPath(key) || strings.HasPrefix(key, ".") {
			return fmt.Errorf("%q is not a valid object key", key)
		}
	}
	return nil
}

func (c *client) Get(ctx context.Context, key string) (data []byte, version Version, err error) {
	if err := checkKeys(key); err != nil {
		return nil, Absent, err
	}
	err = c.retry(ctx, "get", key, wholeObjectBytes, func(ctx context.Context) (err error) {
		data, version, err = c.driver.get(ctx, key)
		return err
	})
	if err != nil {
		return nil, Absent, err
	}
	c.metrics.received.Add(float64(len(data)))
	return data, version, nil
}

func (c *client) ReadAt(ctx context.Context, key string, p []byte, offset int64) error {
	if err := checkKeys(key); err != nil || len(p) == 0 {
		return err
	}
	return c.retry(ctx, "get", key, int64(len(p)), func(ctx context.Context) error {
		n, err := c.driver.readAt(ctx, key, p, offset)
		c.metrics.received.Add(float64(n))
		p, offset = p[n:], offset+int64(n)
		return err
	})
}

func (c *client) Put(ctx context.Context, key string, body Body) error {
	if err := checkKeys(key); err != nil {
		return err
	}
	size := body.SizeBytes()
	err := c.retry(ctx, "put", key, size, func(ctx context.Context) error { return c.driver.put(ctx, key, body) })
	if err == nil {
		c.metrics.sent.Add(float64(size))
	}
	return err
}

func (c *client) PutIf(ctx context.Context, key string, data []byte, match Version) (version Version, err error) {
	if err := checkKeys(key); err != nil {
		return Absent, err
	}
	err = c.retry(ctx, "put", key, int64(len(data)), func(ctx context.Context) (err error) {
		version, err = c.driver.putIf(ctx, key, data, match)
		return err
	})
	if errors.Is(err, ErrConflict) {
		version, err = c.settle(ctx, key, data, err)
	}
	if err != nil {
		return Absent, err
	}
	c.metrics.sent.Add(float64(len(data)))
	return version, nil
}

// settle finds out whether a refused write lost to an earlier attempt of its own, whose reply never came.
func (c *client) settle(ctx context.Context, key string, data []byte, conflict error) (Version, error) {
	stored, version, err := c.Get(ctx, key)
	switch {
	case err != nil && !errors.Is(err, ErrNotFound):
		return Absent, err
	case err == nil && bytes.Equal(stored, data):
		return version, nil
	}
	return Absent, conflict
}

func (c *client) List(ctx context.Context, prefix string, fn func(Object) error) error {
	if err := checkKeys(prefix + "x"); err != nil {
		return err
	}
	for token := ""; ; {
		var page []Object
		var next string
		err := c.retry(ctx, "list", prefix, 0, func(ctx context.Context) (err error) {
			page, next, err = c.driver.list(ctx, prefix, token)
			return err
		})
		for i := 0; err == nil && i < len(page); i++ {
			err = fn(page[i])
		}
		if token = next; err != nil || token == "" {
			return err
		}
	}
}

func (c *client) Delete(ctx context.Context, keys ...string) error {
	if err := checkKeys(keys...); err != nil {
		return err
	}
	for left := range slices.Chunk(keys, maxDeleteKeys) {
		err := c.retry(ctx, "delete", left[0], 0, func(ctx context.Context) (err error) {
			left, err = c.driver.remove(ctx, left)
			return err
		})
		if err != nil {
			return err
		}
	}
	return nil
}
