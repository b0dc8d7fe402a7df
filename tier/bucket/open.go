package bucket

import (
	"context"
	"errors"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"firn/internal/durable"
)

const urlForms = "use file:///folder, s3://bucket/prefix or minio://host:port/bucket/prefix"

// Option adjusts Open.
type Option func(*client)

// WithMetrics registers the firn_bucket_* metrics.
func WithMetrics(registerer prometheus.Registerer) Option {
	return func(c *client) { c.metrics = newMetrics(registerer) }
}

// Open returns the bucket at a URL. It uses no network; Check does.
func Open(ctx context.Context, rawURL string, options ...Option) (Bucket, error) {
	u, err := url.Parse(strings.TrimSpace(rawURL))
	if err != nil {
		// The parser's message would repeat the URL, and any secret in it.
		return nil, errors.New("the bucket is not a URL; " + urlForms)
	}
	if u.User != nil {
		return nil, errors.New("the bucket URL may not hold credentials; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY")
	}
	c := &client{url: u.String(), metrics: newMetrics(nil), backoff: firstBackoff}
	for _, option := range options {
		option(c)
	}
	if c.driver, err = openDriver(ctx, u); err != nil {
		return nil, err
	}
	return c, nil
}

func openDriver(ctx context.Context, u *url.URL) (driver, error) {
	switch u.Scheme {
	case "s3":
		return openS3(ctx, u)
	case "minio":
		return openMinIO(u)
	case "file":
		if u.Host != "" || !filepath.IsAbs(u.Path) || filepath.Clean(u.Path) == "/" || u.RawQuery != "" || u.Fragment != "" {
			return nil, errors.New("a file bucket needs the absolute path of a folder after two slashes, as in file:///var/lib/firn-bucket")
		}
		return openFile(u.Path, durable.OS{GroupMayRead: true})
	}
	return nil, errors.New("the bucket URL has no known scheme; " + urlForms)
}
