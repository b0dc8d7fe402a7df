package bucket

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"
)

const checkTimeout = 15 * time.Second

var errCheckTimeout = fmt.Errorf("the check took over %s", checkTimeout)

// ErrUnsafe means that the store answers, but does not keep the guarantees that Firn's data rests on.
var ErrUnsafe = errors.New("the store is not safe for Firn")

// Check proves that the bucket is reachable, that every action is permitted and that conditional
// writes are honoured. Its error is one line with the fix, and matches ErrUnsafe, ErrForbidden or
// ErrNoBucket where the store did answer.
func Check(ctx context.Context, b Bucket) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	timeout := time.AfterFunc(checkTimeout, func() { cancel(errCheckTimeout) })
	defer timeout.Stop()
	if notifierOf(ctx) != nil {
		ctx = Persist(ctx, func(error) { timeout.Reset(checkTimeout) })
	}
	key := "checks/" + rand.Text()
	first, err := b.PutIf(ctx, key, []byte("first"), Absent)
	if err == nil {
		err = probe(ctx, b, key, first)
		if deleteErr := b.Delete(ctx, key); err == nil {
			err = deleteErr
		}
	}
	if err != nil && errors.Is(context.Cause(ctx), errCheckTimeout) {
		err = fmt.Errorf("%w: %w", errCheckTimeout, err)
	}
	var fix string
	switch {
	case err == nil:
		return nil
	case errors.Is(err, ErrUnsafe):
		fix = "use S3, a MinIO release from 2025 on, or another store that honours If-Match and If-None-Match on PUT"
	case errors.Is(err, ErrNoBucket):
		fix = "create it, or correct --bucket"
	case errors.Is(err, ErrForbidden):
		fix = "check the credentials, and allow them to get, put, list and delete objects under this prefix"
	case errors.Is(err, errNoCredentials):
		fix = "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or AWS_PROFILE, or give this machine a role"
	case errors.Is(err, errWrongClock):
		fix = "set this machine's clock"
	case errors.Is(err, errRefused):
		fix = "check --bucket, AWS_REGION and AWS_ENDPOINT_URL"
	case errors.Is(err, errBusy):
		fix = "try again once the store has recovered"
	default:
		fix = "check that the store is running and reachable at this address (minio:// needs ?tls=false for plain HTTP)"
	}
	return checkError{cause: err, line: fmt.Sprintf("cannot use the bucket %s: %s; %s", b, strings.Join(strings.Fields(err.Error()), " "), fix)}
}

type checkError struct {
	cause error
	line  string
}

func (e checkError) Error() string { return e.line }
func (e checkError) Unwrap() error { return e.cause }

func probe(ctx context.Context, b Bucket, key string, first Version) error {
	if err := expectConflict(ctx, b, key, Absent, "If-None-Match"); err != nil {
		return err
	}
	if _, err := b.PutIf(ctx, key, []byte("second"), first); errors.Is(err, ErrConflict) {
		return fmt.Errorf("%w: it refuses If-Match with the current ETag", ErrUnsafe)
	} else if err != nil {
		return err
	}
	if err := expectConflict(ctx, b, key, first, "If-Match"); err != nil {
		return err
	}
	middle := make([]byte, 3)
	if err := b.ReadAt(ctx, key, middle, 1); err != nil {
		return err
	}
	listed, err := ListAll(ctx, b, key)
	if err != nil {
		return err
	}
	if string(middle) != "eco" || !slices.ContainsFunc(listed, func(o Object) bool { return o.Key == key }) {
		return fmt.Errorf("%w: a read or a listing does not show the latest write", ErrUnsafe)
	}
	// Without the right to list, S3 answers 403 for a missing key, which would hide an empty bucket.
	if _, _, err := b.Get(ctx, key+"-absent"); !errors.Is(err, ErrNotFound) {
		return err
	}
	return nil
}

func expectConflict(ctx context.Context, b Bucket, key string, stale Version, header string) error {
	_, err := b.PutIf(ctx, key, []byte("stale"), stale)
	if err == nil {
		return fmt.Errorf("%w: it ignores conditional writes (%s), so two agents could overwrite each other", ErrUnsafe, header)
	}
	if errors.Is(err, ErrConflict) {
		return nil
	}
	return err
}
