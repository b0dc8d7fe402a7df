package main

import (
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"firn/agent/status"
)

const policyKey = "cleanup.policy"

var errDormantRetention = errors.New("the topic is compacted, and this would also delete its records by age: say how with --retention 7d, or --retention forever")

func newTopicCommand() *cobra.Command {
	cmd := parentCommand("topic", "Create, inspect and change topics",
		newTopicCreateCommand(), newTopicListCommand(), newTopicDescribeCommand(),
		newTopicAlterCommand(), newTopicDeleteCommand(), newTopicElectCommand())
	cmd.Aliases = []string{"topics"}
	return cmd
}

// topicFlags are shared by create and alter.
type topicFlags struct {
	*pflag.FlagSet
	partitions               int32
	replicas                 int16
	retention, retentionSize string
	compact                  bool
	pairs                    []string
}

func (f *topicFlags) register(flags *pflag.FlagSet) {
	f.FlagSet = flags
	flags.Int32VarP(&f.partitions, "partitions", "p", 0, "`N` partitions")
	flags.Int16VarP(&f.replicas, "replicas", "r", 0, "`N` copies of what is on the agents' disks")
	flags.StringVar(&f.retention, "retention", "", "delete records older than `TIME`, such as 12h, 7d or forever")
	flags.StringVar(&f.retentionSize, "retention-size", "", "delete a partition's oldest records beyond `SIZE`, such as 10GiB or unlimited")
	flags.BoolVar(&f.compact, "compact", false, "keep the latest record of each key: forever, unless a retention is given too")
	flags.StringArrayVarP(&f.pairs, "config", "c", nil, "any of Kafka's topic configs as `KEY=VALUE` (repeatable)")
}

// configs turns the flags into Kafka's topic configs, for a topic that is or is not compacted so far.
func (f *topicFlags) configs(compacted bool) (map[string]*string, error) {
	if f.Changed("partitions") && f.partitions < 1 || f.Changed("replicas") && f.replicas < 1 {
		return nil, errors.New("--partitions and --replicas must be at least 1")
	}
	configs, expires := map[string]*string{}, false
	for _, limit := range []struct {
		flag, text, key string
		parse           func(string) (int64, error)
	}{{"retention", f.retention, "retention.ms", parseMs}, {"retention-size", f.retentionSize, "retention.bytes", parseSize}} {
		if !f.Changed(limit.flag) {
			continue
		}
		value, err := parseLimit(limit.text, limit.parse)
		if err != nil {
			return nil, fmt.Errorf("--%s %q: %w", limit.flag, limit.text, err)
		}
		if value == "0" {
			return nil, fmt.Errorf("--%s %q would delete every record at once: say unlimited for no limit, or --config %s=0 if you mean it", limit.flag, limit.text, limit.key)
		}
		configs[limit.key], expires = &value, expires || value != "-1"
	}
	policy := f.policy(compacted, expires)
	// A retention that lay dormant under compaction must not start deleting unasked.
	if compacted && strings.Contains(policy, "delete") && !f.Changed("retention") {
		return nil, errDormantRetention
	}
	if policy != "" {
		configs[policyKey] = &policy
	}
	return configs, addSettings(configs, f.pairs)
}

// policy is empty if the flags leave it alone.
func (f *topicFlags) policy(compacted, expires bool) string {
	switch {
	case f.Changed("compact") && !f.compact:
		return "delete"
	case expires && (f.compact || compacted):
		return "compact,delete"
	case f.compact:
		return "compact"
	}
	return ""
}

func addSettings(configs map[string]*string, pairs []string) error {
	for _, pair := range pairs {
		key, value, err := parseSetting(pair)
		if err != nil {
			return err
		}
		if configs[key] != nil {
			return fmt.Errorf("%s is set twice: leave one out", key)
		}
		configs[key] = &value
	}
	return nil
}

func keeps(t status.Topic) string { return t.Keeps(formatMs, formatBytes) }

// showChanged reads topics back, so that what is printed is what is in force.
func (c *client) showChanged(verb string, names ...string) error {
	f, err := c.gather(status.Query{Topics: names})
	if err != nil {
		return err
	}
	return c.show(f.Topics, func(p *page) {
		for _, t := range f.Topics {
			p.line("%s %s: %d partition(s), %d replica(s), keeps %s.", verb, t.Name, t.PartitionCount, t.Copies, keeps(t))
		}
	})
}

func healthOf(t status.Totals) string {
	switch {
	case t.Offline > 0:
		return fmt.Sprintf("%d offline", t.Offline)
	case t.UnderMinISR > 0:
		return fmt.Sprintf("%d under min ISR", t.UnderMinISR)
	case t.UnderReplicated > 0:
		return fmt.Sprintf("%d under-replicated", t.UnderReplicated)
	case t.Unreported > 0:
		return fmt.Sprintf("%d not answering", t.Unreported)
	}
	return "ok"
}
