package main

import (
	"errors"
	"fmt"
	"strconv"
	"time"

	"github.com/KimMachineGun/automemlimit/memlimit"
	"github.com/spf13/cobra"

	"firn/agent"
	"firn/agent/fleet"
)

const (
	defaultDrainTimeout = 25 * time.Second
	minDiskBudgetBytes  = 1 << 20
	bucketHelp          = "`URL` of the bucket: s3://bucket/prefix, minio://host:port/bucket/prefix or file:///folder"
	setHelp             = "a broker setting as `KEY=VALUE`, such as num.partitions=3 (repeatable)"
)

func newAgentCommand() *cobra.Command {
	var (
		config       agent.Config
		diskBudget   string
		drainTimeout time.Duration
		logging      logFlags
	)
	cmd := &cobra.Command{
		Use:   "agent --bucket URL --data-dir DIR",
		Short: "Run one agent; all agents given the same bucket form a cluster",
		Long: `Run one agent. All agents given the same bucket form a cluster.

SIGTERM drains the agent. Once it has exited 0, its data folder may be thrown away.

Secrets come from a variable, or from the file that the variable with _FILE appended names:
  FIRN_SECRET          shared by all agents; turns on TLS (make one: openssl rand -hex 32)
  FIRN_SECOND_SECRET   also accepted, during a rotation
  FIRN_ADMIN_PASSWORD  of the super user "admin"; turns on authentication`,
		Example: "  firn agent --bucket s3://my-bucket/firn --data-dir /var/lib/firn",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) (err error) {
			if config.ReplaceAfter <= 0 || drainTimeout <= 0 {
				return errors.New("--replace-after and --drain-timeout must be above zero, as in 30s")
			}
			if config.DiskBudgetBytes, err = parseDiskBudget(diskBudget); err != nil {
				return err
			}
			if err := completeConfig(cmd, &config, logging); err != nil {
				return err
			}
			return agent.Run(cmd.Context(), config, drainTimeout, func(*agent.Agent) {})
		},
	}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.StringVar(&config.BucketURL, "bucket", "", bucketHelp)
	flags.StringVar(&config.DataDir, "data-dir", "", "`DIR` for recent records and metadata, on a local disk")
	flags.StringArrayVar(&config.Listen, "listen", []string{agent.DefaultListen}, "`[NAME=]HOST:PORT` for Kafka clients (repeatable)")
	flags.StringArrayVar(&config.Advertise, "advertise", nil, "`[NAME=]HOST:PORT` by which clients reach that listener (repeatable)")
	flags.StringVar(&config.PeerListen, "peer-listen", agent.DefaultPeerListen, "`HOST:PORT` for other agents")
	flags.StringVar(&config.PeerAdvertise, "peer-advertise", "", "`HOST:PORT` by which other agents reach this one")
	flags.StringVar(&config.HTTPListen, "http-listen", agent.DefaultHTTPListen, "`HOST:PORT` for the console, /readyz, /healthz and /metrics")
	flags.StringVar(&config.Rack, "rack", "", "`NAME` of this agent's rack or zone; copies go to distinct ones")
	flags.StringArrayVar(&config.Settings, "set", nil, setHelp)
	flags.StringVar(&diskBudget, "disk-budget", "", "`SIZE` that the logs may take, such as 100GiB (default 80% of the volume)")
	flags.DurationVar(&config.ReplaceAfter, "replace-after", fleet.DefaultReplaceAfter, "how long an agent may be absent before its copies move")
	flags.DurationVar(&drainTimeout, "drain-timeout", defaultDrainTimeout, "how long a stop may take")
	flags.BoolVar(&config.Insecure, "insecure", false, "allow ports off loopback without logins and TLS, and no logins in a cluster that has had them")
	logging.register(flags, "info")
	return cmd
}

// completeConfig adds the logger and the secrets, and fits the collector to the memory at hand.
func completeConfig(cmd *cobra.Command, config *agent.Config, logging logFlags) error {
	var loggerErr, secretErr, passwordErr error
	_, _ = memlimit.Set() // without a container's limit there is none to set
	config.Rack = clean(config.Rack)
	config.Logger, loggerErr = logging.logger(cmd.ErrOrStderr())
	config.Secrets, secretErr = readFleetSecrets()
	config.AdminPassword, passwordErr = readSecret("FIRN_ADMIN_PASSWORD")
	return errors.Join(loggerErr, secretErr, passwordErr)
}

func parseDiskBudget(text string) (int64, error) {
	if clean(text) == "" {
		return 0, nil
	}
	size, err := parseSize(text)
	if bytes, notNumber := strconv.ParseInt(clean(text), 10, 64); notNumber == nil {
		size, err = bytes, nil
	}
	if err != nil || size < minDiskBudgetBytes {
		return 0, fmt.Errorf("--disk-budget %q: give a size of at least 1MiB with its unit, such as 100GiB", text)
	}
	return size, nil
}
