package bucket

import (
	"bytes"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// intercept stands between a client and the store.
type intercept func(w http.ResponseWriter, r *http.Request, store http.Handler)

func startFake(t *testing.T, around intercept) (address string) {
	backend := s3mem.New()
	require.NoError(t, backend.CreateBucket("firn"))
	store := gofakes3.New(backend).Server()
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if around == nil {
			store.ServeHTTP(w, r)
		} else {
			around(w, r, store)
		}
	}))
	t.Cleanup(server.Close)
	return strings.TrimPrefix(server.URL, "http://")
}

func TestFakeS3KeepsTheContract(t *testing.T) {
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) { runContract(t, openRemote(t, sdk, startFake(t, nil), "firn/some/prefix/")) })
	}
}

// withFault runs a test through each SDK. The fault sees how many requests of its method came before.
func withFault(t *testing.T, method string, fault func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler), test func(*testing.T, Bucket)) {
	for _, sdk := range sdks {
		t.Run(sdk, func(t *testing.T) {
			var seen atomic.Int64
			test(t, openRemote(t, sdk, startFake(t, func(w http.ResponseWriter, r *http.Request, store http.Handler) {
				if r.Method == method {
					fault(seen.Add(1)-1, w, r, store)
				} else {
					store.ServeHTTP(w, r)
				}
			}), "firn"))
		})
	}
}

func refuse(w http.ResponseWriter, status int, code string) {
	w.WriteHeader(status)
	_, _ = fmt.Fprintf(w, "<Error><Code>%s</Code><Message>as the test\nwants</Message></Error>", code)
}

func TestS1ConditionalConflictIsRetried(t *testing.T) {
	withFault(t, http.MethodPut, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n%3 < 2 {
			refuse(w, http.StatusConflict, "ConditionalRequestConflict")
			return
		}
		store.ServeHTTP(w, r)
	}, testConditions)
}

func TestS2LostReplyIsRecognisedAsOwnWrite(t *testing.T) {
	withFault(t, http.MethodPut, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n%2 == 0 {
			store.ServeHTTP(httptest.NewRecorder(), r)
			panic(http.ErrAbortHandler)
		}
		store.ServeHTTP(w, r)
	}, testConditions)
}

func TestS3StoreThatIgnoresConditionsIsRefused(t *testing.T) {
	for _, header := range []string{"If-Match", "If-None-Match"} {
		withFault(t, http.MethodPut, func(_ int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
			r.Header.Del(header)
			store.ServeHTTP(w, r)
		}, func(t *testing.T, b Bucket) {
			err := Check(t.Context(), b)
			require.ErrorIs(t, err, ErrUnsafe)
			require.ErrorContains(t, err, "("+header+")")
		})
	}
}

func TestS4UploadsAreNotBuffered(t *testing.T) {
	const uploads, sizeBytes = 4, 8 << 20
	body := Bytes(make([]byte, sizeBytes))
	withFault(t, http.MethodPut, func(_ int64, w http.ResponseWriter, r *http.Request, _ http.Handler) {
		n, _ := io.Copy(io.Discard, r.Body)
		assert.EqualValues(t, sizeBytes, n)
		assert.Equal(t, "UNSIGNED-PAYLOAD", r.Header.Get("X-Amz-Content-Sha256"))
		assert.Equal(t, body.checksumHeader(), r.Header.Get("X-Amz-Checksum-Crc32c"))
		w.Header().Set("ETag", `"1"`)
	}, func(t *testing.T, b Bucket) {
		var before, after runtime.MemStats
		runtime.ReadMemStats(&before)
		var all sync.WaitGroup
		for i := range uploads {
			all.Go(func() { assert.NoError(t, b.Put(t.Context(), fmt.Sprint(i), body)) })
		}
		all.Wait()
		runtime.ReadMemStats(&after)
		require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(sizeBytes))
	})
}

func TestS5BulkDeleteUsesContentMD5(t *testing.T) {
	withFault(t, http.MethodPost, func(_ int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if r.Header.Get("Content-Md5") == "" || r.Header.Get("X-Amz-Checksum-Crc32") != "" {
			refuse(w, http.StatusBadRequest, "MissingContentMD5")
			return
		}
		store.ServeHTTP(w, r)
	}, testListing)
}

func TestS6FailedKeysOfABulkDeleteAreRetried(t *testing.T) {
	var deleted sync.Map
	withFault(t, http.MethodPost, func(n int64, w http.ResponseWriter, r *http.Request, _ http.Handler) {
		var request struct {
			Keys []string `xml:"Object>Key"`
		}
		if xml.NewDecoder(r.Body).Decode(&request) != nil || len(request.Keys) > 1000 {
			refuse(w, http.StatusBadRequest, "MalformedXML")
			return
		}
		answer := bytes.NewBufferString("<DeleteResult>")
		for i, key := range request.Keys {
			if n%2 == 0 && i%7 == 0 {
				fmt.Fprintf(answer, "<Error><Key>%s</Key><Code>InternalError</Code></Error>", key)
			} else {
				deleted.Store(key, true)
				fmt.Fprintf(answer, "<Deleted><Key>%s</Key></Deleted>", key)
			}
		}
		_, _ = io.WriteString(w, answer.String()+"</DeleteResult>")
	}, func(t *testing.T, b Bucket) {
		deleted.Clear()
		keys := make([]string, 2500)
		for i := range keys {
			keys[i] = fmt.Sprint("old/", i)
		}
		require.NoError(t, b.Delete(t.Context(), keys...))
		for _, key := range keys {
			_, ok := deleted.Load(key)
			require.True(t, ok, key)
		}
	})
}

func TestS7HalfABodyIsNeverTakenForTheWhole(t *testing.T) {
	withFault(t, http.MethodGet, func(n int64, w http.ResponseWriter, r *http.Request, store http.Handler) {
		if n%3 == 2 {
			store.ServeHTTP(w, r)
			return
		}
		whole := httptest.NewRecorder()
		store.ServeHTTP(whole, r)
		for name, values := range whole.Header() {
			w.Header()[name] = values
		}
		w.WriteHeader(whole.Code)
		_, _ = w.Write(whole.Body.Bytes()[:whole.Body.Len()/2])
		_ = http.NewResponseController(w).Flush()
		panic(http.ErrAbortHandler)
	}, func(t *testing.T, b Bucket) {
		want := bytes.Repeat([]byte("abcdefg"), 9000)
		require.NoError(t, b.Put(t.Context(), "k", Bytes(want)))
		got, _, err := b.Get(t.Context(), "k")
		require.NoError(t, err)
		require.Equal(t, want, got)
		require.NoError(t, b.ReadAt(t.Context(), "k", got[:50_000], 3))
		require.Equal(t, want[3:50_003], got[:50_000])
	})
}

func TestT8UnavailableIsNotMissing(t *testing.T) {
	withFault(t, http.MethodGet, func(_ int64, w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusServiceUnavailable, "SlowDown")
	}, func(t *testing.T, b Bucket) {
		_, _, err := b.Get(t.Context(), "k")
		require.ErrorContains(t, err, "503")
		require.NotErrorIs(t, err, ErrNotFound)
	})
}

func TestListingGoesPastOnePage(t *testing.T) {
	address := startFake(t, nil)
	writer := openRemote(t, "minio", address, "firn/p")
	for i := range 1003 {
		require.NoError(t, writer.Put(t.Context(), fmt.Sprintf("%04d", i), Bytes([]byte{1})))
	}
	for _, sdk := range sdks {
		keys := keysUnder(t, openRemote(t, sdk, address, "firn/p"), "")
		require.Len(t, keys, 1003)
		require.Equal(t, "1002", keys[1002])
	}
}

func TestCheckNamesTheCauseAndTheFixInOneLine(t *testing.T) {
	forbidden := startFake(t, func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		refuse(w, http.StatusForbidden, "AccessDenied")
	})
	hangsUp := startFake(t, func(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) })
	for _, sdk := range sdks {
		for want, b := range map[string]Bucket{
			"does not exist; create it": openRemote(t, sdk, startFake(t, nil), "absent"),
			"check the credentials":     openRemote(t, sdk, forbidden, "firn"),
			"running and reachable":     openRemote(t, sdk, hangsUp, "firn"),
		} {
			err := Check(t.Context(), b)
			require.ErrorContains(t, err, want)
			require.Zero(t, strings.Count(err.Error(), "\n"))
		}
	}
}
