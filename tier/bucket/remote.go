package bucket

import (
	"encoding/base64"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/minio/minio-go/v7/pkg/s3utils"
)

// maxPrefixBytes leaves Firn's own keys half of S3's 1,024 bytes.
const maxPrefixBytes = 512

// location is a bucket's name, and the prefix of Firn's keys in it: empty, or ending in a slash.
type location struct{ name, prefix string }

func parseLocation(nameAndPrefix string) (location, error) {
	name, prefix, _ := strings.Cut(strings.TrimPrefix(path.Clean("/"+nameAndPrefix)+"/", "/"), "/")
	if name == "" {
		return location{}, errors.New("the bucket URL names no bucket; " + urlForms)
	}
	if err := s3utils.CheckValidBucketName(name); err != nil {
		return location{}, fmt.Errorf("%q is not a bucket name (%w); correct --bucket", name, err)
	}
	if len(prefix) > maxPrefixBytes {
		return location{}, fmt.Errorf("the bucket's prefix has %d bytes, and may have %d; correct --bucket", len(prefix), maxPrefixBytes)
	}
	return location{name, prefix}, nil
}

func tune(t *http.Transport) {
	const keptConnections = 64
	t.MaxIdleConnsPerHost, t.IdleConnTimeout, t.DisableCompression = keptConnections, 15*time.Second, true
}

func (b Body) checksumHeader() string {
	return base64.StdEncoding.EncodeToString(binary.BigEndian.AppendUint32(nil, b.CRC32C))
}

func rangeHeader(offset int64, sizeBytes int) string {
	return fmt.Sprintf("bytes=%d-%d", offset, offset+int64(sizeBytes)-1)
}

// readRange fills p from the answer to a ranged GET.
func readRange(p []byte, offset int64, contentRange string, body io.Reader) (int, error) {
	var first, last int64
	if _, err := fmt.Sscanf(contentRange, "bytes %d-%d/", &first, &last); err != nil || first != offset {
		return 0, fmt.Errorf("%w: it answered a ranged GET with the range %q", errRefused, contentRange)
	}
	if last-first+1 < int64(len(p)) {
		return 0, ErrShort
	}
	return io.ReadFull(body, p)
}

// answerError turns an S3 error response into one of the package's errors. Any other is worth retrying,
// as is 409: it says that two conditional writes met, not that either won.
func answerError(status int, code, message string) error {
	var kind error
	switch {
	case code == "NoSuchBucket":
		return ErrNoBucket
	case code == "NoSuchKey":
		return ErrNotFound
	case status == http.StatusPreconditionFailed:
		return ErrConflict
	case status == http.StatusRequestedRangeNotSatisfiable:
		return ErrShort
	case code == "RequestTimeTooSkewed":
		kind = errWrongClock // the AWS SDK signs its next request by the store's clock
	case status == http.StatusForbidden || status == http.StatusUnauthorized:
		kind = ErrForbidden
	case status == http.StatusNotImplemented, status == http.StatusMovedPermanently, status == http.StatusNotFound,
		status == http.StatusBadRequest && !passingBadRequest(code):
		kind = errRefused
	default:
		return fmt.Errorf("%w %d %s: %s", errBusy, status, code, message)
	}
	return fmt.Errorf("%w (%d %s: %s)", kind, status, code, message)
}

// passingBadRequest knows the answers with status 400 that blame the network, a token's age or a rate.
func passingBadRequest(code string) bool {
	return expiredToken(code) || strings.Contains(code, "Throttl") ||
		slices.Contains([]string{"RequestTimeout", "IncompleteBody", "BadDigest", "XAmzContentChecksumMismatch"}, code)
}

func expiredToken(code string) bool { return code == "ExpiredToken" || code == "TokenRefreshRequired" }

// conflictIfGone covers S3's answer to If-Match on a key that has been deleted.
func conflictIfGone(err error) error {
	if errors.Is(err, ErrNotFound) {
		return ErrConflict
	}
	return err
}

func etagVersion(etag string) Version { return Version(strings.Trim(etag, `"`)) }

// keyError is the failure of one key inside a bulk delete that was answered with 200.
func keyError(code, message string) error {
	if code == "AccessDenied" {
		return answerError(http.StatusForbidden, code, message)
	}
	return answerError(http.StatusOK, code, message)
}
