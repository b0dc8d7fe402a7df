package bucket

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"time"
)

type patienceKey struct{}

// withPatience says for how long a request under ctx may move no byte.
func withPatience(ctx context.Context, patience time.Duration) context.Context {
	return context.WithValue(ctx, patienceKey{}, patience)
}

// impatient gives up on a request that has gone silent. S3's advice is to send such a one again on a new connection,
// and a deadline that allows for a slow link would hold up the uploads behind it for minutes.
type impatient func(*http.Request) (*http.Response, error)

func (send impatient) Do(r *http.Request) (*http.Response, error) { return send.RoundTrip(r) }

func (send impatient) RoundTrip(r *http.Request) (*http.Response, error) {
	patience, ok := r.Context().Value(patienceKey{}).(time.Duration)
	if !ok {
		return send(r)
	}
	ctx, cancel := context.WithCancelCause(r.Context())
	silence := time.AfterFunc(patience, func() { cancel(fmt.Errorf("the store was silent for %s", patience)) })
	context.AfterFunc(ctx, func() { silence.Stop() }) // the attempt's context always ends
	moved := func() { silence.Reset(patience) }

	if r = r.WithContext(ctx); r.Body != nil && r.Body != http.NoBody {
		r.Body = watchedBody{r.Body, moved}
	}
	response, err := send(r)
	if err == nil {
		response.Body = watchedBody{response.Body, moved}
	}
	return response, err
}

type watchedBody struct {
	io.ReadCloser
	moved func()
}

func (b watchedBody) Read(p []byte) (int, error) {
	b.moved()
	return b.ReadCloser.Read(p)
}
