package agent

import (
	"log/slog"
	"time"

	"firn/tier/bucket"
)

// The ports of an agent that is told no others.
const (
	DefaultListen     = "127.0.0.1:9092"
	DefaultPeerListen = "127.0.0.1:9192"
	DefaultHTTPListen = "127.0.0.1:9292"
)

// Config mirrors the flags of `firn agent`. A port of 0 means any free one.
type Config struct {
	BucketURL string
	// Bucket, if set, is used instead of opening BucketURL.
	Bucket  bucket.Bucket
	DataDir string

	// Listen and Advertise hold [NAME=]HOST:PORT.
	Listen, Advertise         []string
	PeerListen, PeerAdvertise string
	HTTPListen                string

	Rack string
	// Settings hold KEY=VALUE.
	Settings        []string
	DiskBudgetBytes int64
	ReplaceAfter    time.Duration

	// Secrets are the fleet's secret and, during a rotation, a second one that is also accepted.
	Secrets       []string
	AdminPassword string
	Insecure      bool

	// DevAgents is the number of agents under `firn dev`, and 0 otherwise.
	DevAgents int
	Logger    *slog.Logger
}
