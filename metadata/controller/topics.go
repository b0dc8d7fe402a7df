package controller

import (
	"cmp"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"

	"firn/metadata"
	"firn/wire/kafkaerr"
)

const (
	maxTopicNameBytes = 249
	// useDefault stands for a partition count or replication factor that the client left open.
	useDefault = -1
)

var topicNamePattern = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// CheckTopicName applies Kafka's rules for the name of a topic.
func CheckTopicName(name string) error {
	switch {
	case name == "" || name == "." || name == "..":
		return kafkaerr.New(kerr.InvalidTopicException, "Topic name is invalid: %q is not allowed.", name)
	case len(name) > maxTopicNameBytes:
		return kafkaerr.New(kerr.InvalidTopicException, "Topic name is invalid: it is longer than %d characters.", maxTopicNameBytes)
	case !topicNamePattern.MatchString(name):
		return kafkaerr.New(kerr.InvalidTopicException, "Topic name is invalid: %q may hold only ASCII letters, digits, '.', '_' and '-'.", name)
	}
	return nil
}

// creation makes topics and partitions. Nothing in one event depends on an earlier item's records, so they are not applied.
type creation struct {
	*decision
	// room is how many more partitions the cluster can hold.
	room int
	// names maps each topic's name, with dots turned into underscores, to the name itself.
	names map[string]string
}

func (d *decision) newCreation() *creation {
	return &creation{decision: d, room: metadata.MaxPartitions - d.img.PartitionCount()}
}

func (e CreateTopics) decide(d *decision) {
	c := d.newCreation()
	mentions := occurrences(e.Topics, func(t NewTopic) string { return t.Name })
	for _, request := range e.Topics {
		result, err := TopicResult{}, kafkaerr.New(kerr.InvalidRequest, "Duplicate topic name.")
		if mentions[request.Name] == 1 {
			result, err = c.createTopic(request)
		}
		result.Name = request.Name
		d.result.Topics = append(d.result.Topics, result)
		d.answer(err)
	}
	if e.ValidateOnly {
		d.records = nil
	}
}

func (e EnsureInternalTopic) decide(d *decision) {
	if d.img.Topic(e.Name) == nil {
		CreateTopics{Topics: []NewTopic{{ID: e.ID, Name: e.Name, Partitions: useDefault, ReplicationFactor: useDefault}}}.decide(d)
	}
}

func (c *creation) createTopic(request NewTopic) (TopicResult, error) {
	if t := c.img.TopicByID(request.ID); t != nil && t.Name == request.Name {
		return describe(t, len(t.Partitions)), nil
	}
	if err := c.checkNewName(request.Name); err != nil {
		return TopicResult{}, err
	}
	request = withInternalDefaults(c.img, request)
	t := &metadata.Topic{ID: request.ID, Name: request.Name, Configs: request.Configs}
	if err := checkTopicConfigs(c.img, t); err != nil {
		return TopicResult{}, err
	}
	place := c.placeByCount
	if len(request.Assignments) > 0 {
		place = c.placeByHand
	}
	partitions, err := place(t, request)
	if err != nil {
		return TopicResult{}, err
	}
	c.names[foldName(t.Name)] = t.Name
	c.records = append(c.records, t.Record())
	c.add(t, partitions)
	return describe(t, len(partitions)), nil
}

// withInternalDefaults fills in what a request for a coordinator's topic leaves open.
func withInternalDefaults(img *metadata.Image, request NewTopic) NewTopic {
	if !metadata.IsInternal(request.Name) {
		return request
	}
	// Cluster defaults meant for users' topics must not cost groups or transactions their state.
	configs := map[string]string{"cleanup.policy": "compact", "compression.type": "producer", "unclean.leader.election.enable": "false"}
	maps.Copy(configs, request.Configs)
	request.Configs = configs
	if request.Partitions == useDefault && len(request.Assignments) == 0 {
		request.Partitions = img.Settings().OffsetsTopicNumPartitions
		if request.Name == metadata.TransactionsTopic {
			request.Partitions = img.Settings().TransactionStateLogNumPartitions
		}
	}
	return request
}

func describe(t *metadata.Topic, partitions int) TopicResult {
	return TopicResult{ID: t.ID, Partitions: int32(partitions), ReplicationFactor: int16(t.Copies), Configs: t.Configs}
}

// foldName maps to one string the names that would share a metric name in Kafka's tools.
func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (c *creation) checkNewName(name string) error {
	if err := CheckTopicName(name); err != nil {
		return err
	}
	if name == "__cluster_metadata" {
		return kafkaerr.New(kerr.InvalidRequest, "The name %s is reserved.", name)
	}
	if c.img.Topic(name) != nil {
		return kafkaerr.New(kerr.TopicAlreadyExists, "Topic '%s' already exists.", name)
	}
	if c.names == nil {
		c.names = map[string]string{}
		for t := range c.img.Topics() {
			c.names[foldName(t.Name)] = t.Name
		}
	}
	if other, taken := c.names[foldName(name)]; taken {
		return kafkaerr.New(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", name, other)
	}
	return nil
}

func (c *creation) placeByCount(t *metadata.Topic, request NewTopic) ([]metadata.Partition, error) {
	if request.ReplicationFactor < 1 && request.ReplicationFactor != useDefault {
		return nil, kafkaerr.New(kerr.InvalidReplicationFactor, "Replication factor must be larger than 0, or -1 to use the default value.")
	}
	if request.Partitions < 1 && request.Partitions != useDefault {
		return nil, kafkaerr.New(kerr.InvalidPartitions, "Number of partitions must be larger than 0, or -1 to use the default value.")
	}
	t.ReplicationFactor = max(0, int(request.ReplicationFactor))
	c.img.Resolve(t)
	if t.ReplicationFactor > mostCopies(c.img) {
		return nil, kafkaerr.New(kerr.InvalidReplicationFactor,
			"The target replication factor of %d cannot be reached because only %d broker(s) are registered.", t.ReplicationFactor, len(c.img.Agents()))
	}
	return c.spread(t, int(cmp.Or(max(0, request.Partitions), c.img.Settings().NumPartitions)), 0)
}

// spread places new partitions. Copies, unless 0, overrides the topic's.
func (c *creation) spread(t *metadata.Topic, partitionCount, copies int) ([]metadata.Partition, error) {
	if err := c.checkRoom(partitionCount); err != nil {
		return nil, err
	}
	if len(c.placer().staying) == 0 {
		return nil, kafkaerr.New(kerr.InvalidReplicationFactor, "No broker can take the partitions, because all are shutting down.")
	}
	partitions := make([]metadata.Partition, partitionCount)
	for i := range partitions {
		p := &partitions[i]
		p.Copies = copies
		p.Replicas = c.placer().extend(t, nil, t.CopiesOf(p))
	}
	return partitions, nil
}

func (c *creation) placeByHand(t *metadata.Topic, request NewTopic) ([]metadata.Partition, error) {
	if request.ReplicationFactor != useDefault || request.Partitions != useDefault {
		return nil, kafkaerr.New(kerr.InvalidRequest, "With a manual assignment, the partition count and replication factor must be -1.")
	}
	assignments := make([][]int32, len(request.Assignments))
	for index, a := range slices.SortedFunc(slices.Values(request.Assignments), func(a, b Assignment) int { return cmp.Compare(a.Index, b.Index) }) {
		if int(a.Index) != index {
			return nil, kafkaerr.New(kerr.InvalidReplicaAssignment, "The assigned partitions must be numbered from 0, each once and without gaps.")
		}
		assignments[index] = a.Replicas
	}
	t.ReplicationFactor = len(assignments[0])
	c.img.Resolve(t)
	return c.assign(t, assignments, t.ReplicationFactor)
}

func (c *creation) assign(t *metadata.Topic, assignments [][]int32, copies int) ([]metadata.Partition, error) {
	if err := c.checkRoom(len(assignments)); err != nil {
		return nil, err
	}
	var partitions []metadata.Partition
	for _, replicas := range assignments {
		if err := checkAssignment(c.img, replicas); err != nil {
			return nil, err
		}
		if len(replicas) != copies {
			return nil, kafkaerr.New(kerr.InvalidReplicaAssignment, "The assignment gives one partition %d replica(s), and the others %d.", len(replicas), copies)
		}
		if !slices.ContainsFunc(replicas, c.staying) {
			return nil, kafkaerr.New(kerr.InvalidReplicaAssignment, "All of the brokers %v are fenced or shutting down.", replicas)
		}
		p := metadata.Partition{Replicas: replicas, ByHand: true}
		if copies != t.ReplicationFactor {
			p.Copies = copies
		}
		partitions = append(partitions, p)
	}
	return partitions, nil
}

func (c *creation) staying(id int32) bool { return c.img.Agent(id).Staying() }

func (c *creation) checkRoom(partitionCount int) error {
	if partitionCount > c.room {
		return kafkaerr.New(kerr.PolicyViolation, "A cluster holds at most %d partitions, and this one has room for %d more.", metadata.MaxPartitions, c.room)
	}
	return nil
}

// add gives placed partitions their first leaders, and appends them to the topic.
func (c *creation) add(t *metadata.Topic, partitions []metadata.Partition) {
	c.room -= len(partitions)
	epoch := firstLeaderEpoch(c.img.Cluster.Former, t.Name)
	for i, p := range partitions {
		p.ISR = where(p.Replicas, c.staying)
		p.Leader, p.LeaderEpoch, p.SoleSynced = p.ISR[0], epoch, len(p.ISR) == 1
		c.records = append(c.records, p.Record(t.ID, int32(len(t.Partitions)+i)))
	}
}

func (e CreatePartitions) decide(d *decision) {
	c := d.newCreation()
	mentions := occurrences(e.Topics, func(t NewPartitions) string { return t.Name })
	for _, request := range e.Topics {
		if mentions[request.Name] > 1 {
			d.answer(kafkaerr.New(kerr.InvalidRequest, "Duplicate topic name."))
		} else {
			d.answer(c.grow(request))
		}
	}
	if e.ValidateOnly {
		d.records = nil
	}
}

func (c *creation) grow(request NewPartitions) (err error) {
	t := c.img.Topic(request.Name)
	if t == nil {
		return unknownTopic(request.Name)
	}
	more := int(request.Count) - len(t.Partitions)
	var partitions []metadata.Partition
	switch {
	case more <= 0:
		err = kafkaerr.New(kerr.InvalidPartitions, "The topic %s has %d partition(s); %d would not be an increase.", t.Name, len(t.Partitions), request.Count)
	case t.Internal:
		err = kafkaerr.New(kerr.InvalidPartitions, "%s cannot grow: its partition count decides where each group or transaction is kept.", t.Name)
	case request.Assignments == nil:
		partitions, err = c.spread(t, more, t.Partitions[0].Copies)
	case len(request.Assignments) != more:
		err = kafkaerr.New(kerr.InvalidReplicaAssignment, "%d partition(s) are to be added, but %d assignment(s) were given.", more, len(request.Assignments))
	default:
		partitions, err = c.assign(t, request.Assignments, t.CopiesOf(t.Partitions[0]))
	}
	c.add(t, partitions)
	return err
}

func unknownTopic(name string) error {
	return kafkaerr.New(kerr.UnknownTopicOrPartition, "The topic '%s' does not exist.", name)
}

func (e DeleteTopics) decide(d *decision) {
	find := func(ref TopicRef) *metadata.Topic {
		if ref.ID == [16]byte{} {
			return d.img.Topic(ref.Name)
		}
		return d.img.TopicByID(ref.ID)
	}
	mentions, former := occurrences(e.Topics, find), d.img.Cluster.Former
	for _, ref := range e.Topics {
		t := find(ref)
		result := TopicResult{ID: ref.ID, Name: ref.Name}
		if t != nil {
			result = TopicResult{ID: t.ID, Name: t.Name}
		}
		d.result.Topics = append(d.result.Topics, result)
		err := d.deleteTopic(ref, t, mentions[t])
		if err == nil {
			former = withFormer(former, t)
		}
		d.answer(err)
	}
	d.editCluster(func(c *metadata.Cluster) { c.Former = former })
}

func (d *decision) deleteTopic(ref TopicRef, t *metadata.Topic, mentions int) error {
	switch {
	case !d.img.Settings().DeleteTopicEnable:
		return kafkaerr.New(kerr.TopicDeletionDisabled, "Topic deletion is disabled by delete.topic.enable.")
	case t == nil && ref.ID != [16]byte{}:
		return kerr.UnknownTopicID
	case t == nil:
		return unknownTopic(ref.Name)
	case mentions > 1:
		return kafkaerr.New(kerr.InvalidRequest, "The topic '%s' is named more than once.", t.Name)
	case t.Internal:
		return kafkaerr.New(kerr.InvalidRequest, "%s holds the state of every group or transaction, and cannot be deleted.", t.Name)
	}
	d.records = append(d.records, t.Removal()...)
	return nil
}

func (AllocateProducerIDs) decide(d *decision) {
	d.result.FirstProducerID = d.img.Cluster.NextProducerID
	d.editCluster(func(c *metadata.Cluster) { c.NextProducerID += ProducerIDBlock })
}
