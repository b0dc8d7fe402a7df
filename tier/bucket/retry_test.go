package bucket

import (
	"io"
	"net/http"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestPassingRefusalsAreRetried(t *testing.T) {
	codes := []string{"ExpiredToken", "BadDigest", "XAmzContentChecksumMismatch", "KMS.ThrottlingException", "TokenRefreshRequired"}
	withFault(t, http.MethodPut, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n%2 == 0 {
			refuse(w, http.StatusBadRequest, codes[n/2])
			return
		}
		store.ServeHTTP(w, r)
	}, func(t *testing.T, b Bucket) {
		for _, code := range codes {
			require.NoError(t, b.Put(t.Context(), "k", Bytes([]byte("x"))), code)
		}
	})
}

func TestOnlyAPersistentCallOutlastsAThrottlingStore(t *testing.T) {
	withFault(t, http.MethodPut, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n < 3*maxAttempts {
			refuse(w, http.StatusServiceUnavailable, "SlowDown")
			return
		}
		store.ServeHTTP(w, r)
	}, func(t *testing.T, b Bucket) {
		require.ErrorContains(t, Check(t.Context(), b), "SlowDown")
		notices := 0
		require.NoError(t, Check(Persist(t.Context(), func(error) { notices++ }), b))
		require.Equal(t, maxAttempts+1, notices)
	})
	persistent := Persist(t.Context(), func(err error) { t.Errorf("waited for %v", err) })
	hangsUp := startFake(t, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	require.ErrorContains(t, Check(persistent, openRemote(t, "s3", hangsUp, "firn")), "running and reachable")
}

func TestASilentRequestIsSentAgainLongBeforeItsDeadline(t *testing.T) {
	withFault(t, http.MethodPut, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n == 0 {
			_, _ = io.Copy(io.Discard, r.Body)
			<-r.Context().Done()
			return
		}
		store.ServeHTTP(w, r)
	}, func(t *testing.T, b Bucket) {
		b.(*client).patience = 200 * time.Millisecond
		began := time.Now()
		require.NoError(t, b.Put(t.Context(), "k", Bytes([]byte("x"))))
		require.Less(t, time.Since(began), attemptTimeout)
	})
}

func TestAWrongClockIsCorrectedOrNamed(t *testing.T) {
	anHourAhead := startFake(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		now := time.Now().Add(time.Hour)
		w.Header().Set("Date", now.UTC().Format(http.TimeFormat))
		if signed, _ := time.Parse("20060102T150405Z", r.Header.Get("X-Amz-Date")); now.Sub(signed).Abs() > 15*time.Minute {
			refuse(w, http.StatusForbidden, "RequestTimeTooSkewed")
			return
		}
		r.Header.Del("X-Amz-Date") // the fake has a clock of its own
		store.ServeHTTP(w, r)
	})
	require.NoError(t, Check(t.Context(), openRemote(t, "s3", anHourAhead, "firn")))
	require.ErrorContains(t, Check(t.Context(), openRemote(t, "minio", anHourAhead, "firn")), "set this machine's clock")
}

func TestMissingCredentialsAreNamed(t *testing.T) {
	openRemote(t, "s3", startFake(t, nil), "firn")
	for _, name := range []string{
		"AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_ACCESS_KEY", "AWS_SECRET_KEY", "AWS_WEB_IDENTITY_TOKEN_FILE",
		"AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
	} {
		t.Setenv(name, "")
	}
	require.ErrorContains(t, Check(t.Context(), open(t, "s3://firn")), "set AWS_ACCESS_KEY_ID")
}

func TestEveryRequestThatWentToTheWrongRegionIsRetried(t *testing.T) {
	redirects := 0
	b := openRemote(t, "s3", startFake(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
		// The second stands for a request that was already on its way when the first named the region.
		if redirects++; redirects <= 2 {
			w.Header().Set("X-Amz-Bucket-Region", "eu-west-1")
			refuse(w, http.StatusMovedPermanently, "PermanentRedirect")
			return
		}
		store.ServeHTTP(w, r)
	}), "firn")
	require.NoError(t, b.Put(t.Context(), "k", Bytes([]byte("x"))))
}
