package group

import (
	"cmp"
	"encoding/binary"
	"hash/fnv"
	"maps"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/agent/coordinator"
	"firn/wire/kafkaerr"
)

// regexMatch is the topics, sorted, that a regular expression matched.
type regexMatch struct {
	topics        []string
	topicsVersion uint64
	resolvedMs    int64
}

// compileRegex makes an expression match whole names only.
func compileRegex(expression string) (*regexp.Regexp, error) {
	// Compiled alone first, since the brackets around it could mend an unbalanced one.
	compiled, err := regexp.Compile(expression)
	if err == nil {
		compiled, err = regexp.Compile("^(?:" + expression + ")$")
	}
	if err != nil {
		return nil, kafkaerr.New(kerr.InvalidRegularExpression, "SubscribedTopicRegex `%s` is not a valid regular expression: %v.", expression, err)
	}
	return compiled, nil
}

// matchRegex brings an expression up to date, with the rights of a client that subscribes to it, and reports whether its topics changed.
func (c *consumerGroup) matchRegex(op *coordinator.Op, cluster Cluster, expression string, client Client) bool {
	old, nowMs := c.regexes[expression], op.Now.UnixMilli()
	if expression == "" || (old != nil && old.topicsVersion == cluster.TopicsVersion()) {
		return false
	}
	compiled, err := compileRegex(expression)
	if err != nil {
		return false
	}
	match := &regexMatch{topicsVersion: cluster.TopicsVersion(), resolvedMs: nowMs}
	for topic := range cluster.Topics() {
		if compiled.MatchString(topic.Name) && (client.CanDescribe == nil || client.CanDescribe(topic.Name)) {
			match.topics = append(match.topics, topic.Name)
		}
	}
	slices.Sort(match.topics)
	c.regexes[expression] = match
	if old != nil && slices.Equal(old.topics, match.topics) {
		return false
	}
	c.note(c.regexRecord(expression))
	return true
}

// forgetRegex drops an expression that no member uses any more.
func (c *consumerGroup) forgetRegex(expression string) {
	if c.regexes[expression] != nil && c.regexReaders[expression] == 0 {
		delete(c.regexes, expression)
		c.note(coordinator.Record{Key: groupKey(regexRecord, c.id, expression)})
	}
}

// topicsOf names what a member subscribes to, sorted, each once.
func (c *consumerGroup) topicsOf(m *consumerMember) []string {
	if match := c.regexes[m.regex]; match != nil {
		return sortedSet(slices.Concat(m.topics, match.topics))
	}
	return m.topics
}

func sortedSet(names []string) []string { return slices.Compact(slices.Sorted(slices.Values(names))) }

func (c *consumerGroup) subscribedTopics() map[string]bool {
	names := make(map[string]bool, len(c.topicReaders))
	for name := range c.topicReaders {
		names[name] = true
	}
	for _, match := range c.regexes {
		for _, name := range match.topics {
			names[name] = true
		}
	}
	return names
}

// hashTopics sums up the subscribed topics, so that a change to one is noticed even by the next coordinator.
func (c *consumerGroup) hashTopics(cluster Cluster) int64 {
	var sum uint64
	for name := range c.subscribedTopics() {
		if topic, ok := cluster.Topic(name); ok {
			hash := fnv.New64a()
			hash.Write(append(binary.BigEndian.AppendUint32(nil, uint32(topic.Partitions)), topic.ID[:]...))
			sum += hash.Sum64()
		}
	}
	return int64(sum)
}

// advanceEpoch raises the group's epoch if its topics have changed, or in any case when forced.
func (c *consumerGroup) advanceEpoch(cluster Cluster, force bool) {
	hash := c.hashTopics(cluster)
	c.hashedVersion = cluster.TopicsVersion()
	if force || hash != c.topicsHash {
		c.epoch, c.topicsHash = c.epoch+1, hash
		c.note(c.epochRecord())
	}
}

// refreshTargets catches up with changed topics and, if raise is set, with a change in the group.
func (c *consumerGroup) refreshTargets(op *coordinator.Op, cluster Cluster, raise bool) {
	if raise || c.hashedVersion != cluster.TopicsVersion() {
		c.advanceEpoch(cluster, raise)
	}
	if c.epoch > c.targetEpoch {
		c.assign(op, cluster)
	}
}

// assignorName is the assignor that most members ask for.
func (c *consumerGroup) assignorName(config *Config) string {
	votes := map[string]int{}
	for _, m := range c.members {
		if slices.Contains(config.Assignors, m.assignor) {
			votes[m.assignor]++
		}
	}
	if len(votes) == 0 {
		return config.Assignors[0]
	}
	return winner(votes)
}

// staticFirst orders static members by instance id, which keeps their ranges across restarts, and puts the others after them.
func staticFirst(a, b *consumerMember) int {
	if a.instanceID == nil || b.instanceID == nil {
		return cmp.Compare(orEmpty(b.instanceID), orEmpty(a.instanceID))
	}
	return cmp.Compare(*a.instanceID, *b.instanceID)
}

// assign makes the targets of the group's epoch, unless the last were made within the assignment interval.
func (c *consumerGroup) assign(op *coordinator.Op, cluster Cluster) {
	sinceMs := op.Now.UnixMilli() - c.targetMs
	if len(c.targets) > 0 && sinceMs >= 0 && sinceMs < cluster.Timing(c.id).AssignmentInterval.Milliseconds() {
		return
	}
	members := inOrder(c.members)
	slices.SortStableFunc(members, staticFirst)
	previous, readers := make([]assignment, len(members)), map[string][]int{}
	for i, m := range members {
		previous[i] = c.targets[m.id]
		for _, name := range c.topicsOf(m) {
			readers[name] = append(readers[name], i)
		}
	}
	var topics []subscribedTopic
	for _, name := range slices.Sorted(maps.Keys(readers)) {
		if topic, ok := cluster.Topic(name); ok {
			topics = append(topics, subscribedTopic{topic, readers[name]})
		}
	}
	for i, target := range assignors[c.assignorName(cluster.Config())](topics, previous) {
		if previous[i] == nil || !target.samePartitions(previous[i]) {
			c.targets[members[i].id] = target
			c.note(c.targetRecord(members[i].id))
		}
	}
	c.targetEpoch, c.targetMs = c.epoch, op.Now.UnixMilli()
	c.note(c.targetEpochRecord())
	c.shard.metrics.consumerRebalances.Inc()
}
