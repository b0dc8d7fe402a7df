// Package console serves the read-only web console, and the metric of consumer lag.
package console

import (
	"bytes"
	"context"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"net/url"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sync/semaphore"
	g "maragu.dev/gomponents"

	"firn/agent/auth"
	"firn/agent/fleet"
	"firn/agent/group"
	"firn/agent/peer"
	"firn/agent/replica"
	"firn/agent/status"
)

const (
	// Pages beyond maxPages wait their turn, for at most pageTime in all.
	maxPages = 8
	pageTime = 20 * time.Second
	// answerTime is how long another agent may take to give figures that it has at hand.
	answerTime = 2 * time.Second
)

//go:embed assets
var assets embed.FS

// Options are the parts of an agent that the console reads.
type Options struct {
	Member   *fleet.Member
	Replicas *replica.Manager
	Groups   *group.Coordinator
	Status   *status.Service
	Peers    *peer.Node
	// Traffic counts the bytes that clients have produced and fetched on this agent.
	Traffic func() (producedBytes, fetchedBytes int64)

	Policy *auth.Policy
	// Names are the host names by which browsers reach the agent, besides localhost and IP addresses.
	Names    []string
	Insecure bool

	Logger  *slog.Logger
	Metrics prometheus.Registerer
}

// Console answers browsers, and the consoles of other agents.
type Console struct {
	Options
	guard            *guard
	rendering, reads *semaphore.Weighted

	snapshot  recent[snapshot]
	rates     rates
	ownGroups recent[[]groupLag]
	history   history
	stop      context.CancelFunc
}

// Start adds the console's pages to mux.
func Start(mux *http.ServeMux, o Options) *Console {
	c := &Console{Options: o, guard: newGuard(o), rendering: semaphore.NewWeighted(maxPages), reads: semaphore.NewWeighted(maxReads)}
	c.snapshot.load, c.ownGroups.load = c.takeSnapshot, c.measureOwnGroups
	var life context.Context
	life, c.stop = context.WithCancel(context.Background())
	go c.history.record(life, o.Traffic)

	peer.Serve(o.Peers, trafficMethod, c.history.report)
	peer.Serve(o.Peers, endsMethod, c.reportEnds)
	peer.Serve(o.Peers, groupsMethod, c.reportGroups)
	peer.Serve(o.Peers, recordsMethod, c.readRecords)

	for path, build := range map[string]pageBuilder{
		"/{$}": c.fleetPage, "/topics": c.topicsPage, "/topic": c.topicPage,
		"/groups": c.groupsPage, "/group": c.groupPage, "/records": c.recordsPage,
	} {
		mux.HandleFunc("GET "+path, func(w http.ResponseWriter, r *http.Request) { c.serve(w, r, build) })
	}
	mux.HandleFunc("GET /assets/{file}", func(w http.ResponseWriter, r *http.Request) {
		if c.guard.screen(w, r) {
			http.FileServerFS(assets).ServeHTTP(w, r)
		}
	})
	return c
}

// Close stops sampling the traffic.
func (c *Console) Close() { c.stop() }

// visit is one request for a page, by someone who has been let in.
type visit struct {
	ctx   context.Context
	path  string
	query url.Values
	who   auth.Identity
	rules *auth.Rules
}

func (v *visit) may(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) bool {
	return v.rules.Allowed(v.who, kind, name).Has(op)
}

func (v *visit) mayDescribeTopic(name string) bool {
	return v.may(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, name)
}

// require is checked before existence, so that a refusal does not tell what exists.
func (v *visit) require(op kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) error {
	if v.may(op, kind, name) {
		return nil
	}
	return refuse(http.StatusForbidden, "No ACL gives %s the right to %s the %s %q. An administrator can grant it with `firn acl`.",
		v.who.Principal, op, kind, name)
}

// page is drawn once, but for its live part, which the browser asks for again and again.
type page struct {
	title       string
	fixed, live g.Node
}

type pageBuilder func(*visit) (page, error)

// refusal is an error with the status that it is answered with.
type refusal struct {
	error
	status int
}

func refuse(status int, format string, args ...any) error {
	return refusal{fmt.Errorf(format, args...), status}
}

func statusOf(err error) int {
	if r, ok := errors.AsType[refusal](err); ok {
		return r.status
	}
	return http.StatusServiceUnavailable
}

func (c *Console) serve(w http.ResponseWriter, r *http.Request, build pageBuilder) {
	ctx, cancel := context.WithTimeout(r.Context(), pageTime)
	defer cancel()
	who, ok := c.guard.admit(w, r.WithContext(ctx))
	if !ok {
		return
	}
	v := &visit{ctx: ctx, path: r.URL.Path, query: r.URL.Query(), who: who, rules: c.Policy.Rules(c.Member.Image())}
	p, err := c.build(v, build)
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	if err != nil {
		w.WriteHeader(statusOf(err))
		title := http.StatusText(statusOf(err))
		p = page{title: title, fixed: g.Group{heading(title), notice("bad", g.Text(shown(err.Error())))}}
	}
	var out bytes.Buffer
	_ = c.layout(v, p).Render(&out) // a buffer takes every write
	_, _ = out.WriteTo(w)
}

func (c *Console) build(v *visit, build pageBuilder) (page, error) {
	if c.rendering.Acquire(v.ctx, 1) != nil {
		return page{}, errBusy
	}
	defer c.rendering.Release(1)
	return build(v)
}

var errBusy = errors.New("this agent's console is busy: try again, or open another agent's")
