package chaos

import (
	"errors"
	"io"
	"log"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"slices"
	"sync"
	"time"

	"firn/test/harness"
)

const slowDown = `<?xml version="1.0" encoding="UTF-8"?><Error><Code>SlowDown</Code><Message>Please reduce your request rate.</Message></Error>`

// bucketTrouble is what befalls requests to the bucket.
type bucketTrouble struct {
	// A request waits up to this long before it is passed on, so that requests overtake each other.
	delay time.Duration
	// These shares of the requests are refused, or are carried out and get no reply.
	throttled, unanswered float64
}

// bucketProxy stands between the agents and MinIO.
type bucketProxy struct {
	address string
	forward httputil.ReverseProxy

	mu       sync.Mutex
	troubles []*bucketTrouble
}

// trouble is the worst of each kind that is in force.
func (p *bucketProxy) trouble() (worst bucketTrouble) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, t := range p.troubles {
		worst = bucketTrouble{max(worst.delay, t.delay), max(worst.throttled, t.throttled), max(worst.unanswered, t.unanswered)}
	}
	return worst
}

func (p *bucketProxy) begin(trouble bucketTrouble) (end func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.troubles = append(p.troubles, &trouble)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		p.troubles = slices.DeleteFunc(p.troubles, func(t *bucketTrouble) bool { return t == &trouble })
	}
}

func startBucketProxy(t harness.T, target string) *bucketProxy {
	p := new(bucketProxy)
	p.forward = httputil.ReverseProxy{
		// The Host header stays, since it is signed.
		Rewrite:   func(r *httputil.ProxyRequest) { r.Out.URL.Scheme, r.Out.URL.Host = "http", target },
		Transport: &http.Transport{DisableCompression: true, MaxIdleConnsPerHost: 64, IdleConnTimeout: 10 * time.Second},
		ModifyResponse: func(*http.Response) error {
			if rand.Float64() < p.trouble().unanswered {
				return errors.New("dropped")
			}
			return nil
		},
		ErrorHandler: func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) },
		ErrorLog:     log.New(io.Discard, "", 0),
	}
	server := httptest.NewServer(p)
	t.Cleanup(server.Close)
	p.address = server.Listener.Addr().String()
	return p
}

func (p *bucketProxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	trouble := p.trouble()
	harness.Sleep(r.Context(), rand.N(trouble.delay+1))
	if rand.Float64() >= trouble.throttled {
		p.forward.ServeHTTP(w, r)
		return
	}
	w.Header().Set("Content-Type", "application/xml")
	w.WriteHeader(http.StatusServiceUnavailable)
	_, _ = io.WriteString(w, slowDown)
}

// troubledBucket is the condition of a bucket that is mildly or harshly troubled.
func troubledBucket(mildly, harshly bucketTrouble) condition {
	return func(n *nemesis, harsh bool) func() {
		if harsh {
			return n.bucketProxy.begin(harshly)
		}
		return n.bucketProxy.begin(mildly)
	}
}
