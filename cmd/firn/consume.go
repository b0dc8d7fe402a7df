package main

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
)

const (
	// quietTime without a record makes a consumer look at why. Its first fetch, which may open
	// thousands of partitions, gets longer, since looking repeats that work.
	quietTime, firstQuietTime = time.Second, 10 * time.Second
	// partitionRefresh is how soon a consumer notices new partitions.
	partitionRefresh = 15 * time.Second
)

type consumer struct {
	*client
	from, group, separator string
	partition              int32
	limit                  int64
	toEnd, uncommitted     bool

	topic kadm.TopicDetail
	// remaining holds, under --to-end, the partitions that are not finished.
	remaining map[partitionID]span
	printed   int64
}

func newConsumeCommand() *cobra.Command {
	var co consumer
	cmd := &cobra.Command{
		Use: "consume TOPIC", Short: "Print a topic's records, one value a line",
		Long: "Print a topic's records, one value a line, from the start and until Ctrl-C. With --json, each line is a whole record.",
		Example: "  firn consume greetings --max 1\n  firn consume orders --from -10 --to-end --json\n" +
			"  firn consume orders --group billing",
		Args: cobra.ExactArgs(1), Annotations: takesTopics,
	}
	flags := cmd.Flags()
	flags.Int64VarP(&co.limit, "max", "n", 0, "stop after `N` records")
	flags.BoolVarP(&co.toEnd, "to-end", "e", false, "stop at the end that the topic has now")
	flags.StringVar(&co.from, "from", "start", "`POSITION` in each partition: "+positionHelp)
	flags.Int32VarP(&co.partition, "partition", "p", anyPartition, "read only partition `N`; -1 reads all")
	flags.StringVarP(&co.group, "group", "g", "", "join the group `NAME`, go on from its offsets, and commit what was printed")
	flags.StringVarP(&co.separator, "key-separator", "K", "", "print each key, then `TEXT`, before its value (\\t is a tab)")
	flags.BoolVar(&co.uncommitted, "uncommitted", false, "also print the records of open and aborted transactions")
	return clientCommand(cmd, streaming, func(c *client, args []string) error {
		co.client, co.group, co.separator = c, clean(co.group), unescapeTab(co.separator)
		from, err := parsePosition(co.from, time.Now())
		switch {
		case err != nil:
			return fmt.Errorf("--from %q: %w", co.from, err)
		case flags.Changed("max") && co.limit < 1:
			return errors.New("--max must be at least 1; leave it out for no limit")
		case co.group != "" && co.partition != anyPartition:
			return errors.New("a group shares out the partitions itself: leave out --partition or --group")
		}
		if err := co.survey(args[0], from); err != nil {
			return err
		}
		kafka, err := co.open(co.consumerOptions(from)...)
		if err != nil {
			return err
		}
		defer kafka.CloseAllowingRebalance()
		return errors.Join(co.consume(kafka), co.commit(kafka))
	})
}

// survey checks the topic, and under --to-end notes what is to be read.
func (co *consumer) survey(name string, from position) error {
	ctx, cancel := co.bounded(co.ctx)
	defer cancel()
	topics, err := co.admin.ListTopicsWithInternal(ctx, name)
	co.topic = topics[name]
	if err := cmp.Or(err, co.topic.Err); err != nil {
		return aboutTopic(name, err)
	}
	if err := checkPartition(co.partition, len(co.topic.Partitions)); err != nil || !co.toEnd {
		return err
	}
	if co.remaining, err = co.within(ctx).locate(from, co.partition, !co.uncommitted, name); err != nil {
		return err
	}
	committed, err := co.committed(ctx)
	for id, s := range co.remaining {
		if offset, ok := committed[id]; ok {
			s.from = offset
		}
		co.remaining[id] = s
		co.advance(id, s.from)
	}
	return err
}

func (co *consumer) isolation() kgo.IsolationLevel {
	if co.uncommitted {
		return kgo.ReadUncommitted()
	}
	return kgo.ReadCommitted()
}

func (co *consumer) consumerOptions(from position) []kgo.Opt {
	options := []kgo.Opt{
		kgo.ConsumeStartOffset(from.forConsumer()), kgo.FetchIsolationLevel(co.isolation()), kgo.KeepControlRecords(),
		kgo.MetadataMaxAge(partitionRefresh), kgo.KeepRetryableFetchErrors(),
	}
	if from.offset > 0 {
		// An offset outside the log becomes the nearest one in it.
		options = append(options, kgo.ConsumeResetOffset(from.forConsumer()))
	} else {
		options = append(options, kgo.ConsumeResetOffset(kgo.NewOffset().AtStart()))
	}
	if co.group != "" {
		options = append(options, kgo.ConsumerGroup(co.group), kgo.AutoCommitMarks(), kgo.BlockRebalanceOnPoll())
	}
	if co.partition == anyPartition {
		return append(options, kgo.ConsumeTopics(co.topic.Topic))
	}
	return append(options, kgo.ConsumePartitions(map[string]map[int32]kgo.Offset{co.topic.Topic: {co.partition: from.forConsumer()}}))
}

func (co *consumer) finished() bool {
	return co.limit > 0 && co.printed == co.limit || co.toEnd && len(co.remaining) == 0
}

func (co *consumer) consume(kafka *kgo.Client) error {
	out := bufio.NewWriterSize(co.out, 64<<10)
	write := co.recordWriter(out)
	for heard, patience := time.Now(), firstQuietTime; !co.finished(); {
		ctx, cancel := context.WithTimeout(co.ctx, quietTime)
		fetches := kafka.PollFetches(ctx)
		cancel()
		if err := co.ctx.Err(); err != nil && (co.toEnd || co.limit > 0) {
			return err
		} else if err != nil {
			return nil
		}
		taken, err := co.take(fetches, write)
		// Offsets are marked only once their records have left this process.
		if err := cmp.Or(err, out.Flush()); err != nil {
			return err
		}
		kafka.MarkCommitRecords(taken...)
		kafka.AllowRebalance()
		if err := co.fetchFailure(fetches); err != nil {
			return aboutTopic(co.topic.Topic, err)
		}
		if len(taken) > 0 || co.toEnd && time.Since(heard) >= min(patience, cmp.Or(co.timeout, patience)) && co.skipGaps() {
			heard, patience = time.Now(), quietTime
		}
		if co.toEnd && co.timeout > 0 && time.Since(heard) > co.timeout {
			return fmt.Errorf("%d partition(s) gave nothing for %v: %w", len(co.remaining), co.timeout, context.DeadlineExceeded)
		}
	}
	return nil
}

// take prints the records that are wanted, and returns them with the transaction markers among them.
func (co *consumer) take(fetches kgo.Fetches, write func(*kgo.Record) error) (taken []*kgo.Record, err error) {
	for r := range fetches.RecordsAll() {
		id := partitionID{r.Topic, r.Partition}
		if co.finished() {
			break
		}
		if co.toEnd {
			wanted := r.Offset < co.remaining[id].end
			if co.advance(id, r.Offset+1); !wanted {
				continue
			}
		}
		if !r.Attrs.IsControl() {
			if err := write(r); err != nil {
				return nil, err
			}
			co.printed++
		}
		taken = append(taken, r)
	}
	return taken, nil
}

// fetchFailure is the first error that the client will not get over by itself.
func (co *consumer) fetchFailure(fetches kgo.Fetches) error {
	for _, failure := range fetches.Errors() {
		switch err := failure.Err; {
		case isA[*kgo.ErrDataLoss](err):
			co.note("%v", err)
		case errors.Is(err, kerr.UnknownTopicID), errors.Is(err, kerr.UnknownTopicOrPartition):
			if co.topicIsGone() {
				return errors.New("it was deleted")
			}
		case errors.Is(err, context.DeadlineExceeded), kerr.IsRetriable(err), kgo.IsRetryableBrokerErr(err):
		case isA[*kgo.ErrGroupSession](err) && !errors.Is(err, kerr.GroupAuthorizationFailed) && !errors.Is(err, kerr.InconsistentGroupProtocol):
			co.note("%v", err)
		default:
			return err
		}
	}
	return nil
}

func (co *consumer) topicIsGone() bool {
	topics, err := co.admin.ListTopicsWithInternal(co.ctx, co.topic.Topic)
	return err == nil && topics[co.topic.Topic].ID != co.topic.ID
}

func (co *consumer) recordWriter(out *bufio.Writer) func(*kgo.Record) error {
	if co.asJSON {
		encoder := json.NewEncoder(out)
		encoder.SetEscapeHTML(false)
		return func(r *kgo.Record) error { return encoder.Encode(recordToJSON(r)) }
	}
	// The writer keeps its first error, and returns it from every later call.
	write := func(data []byte) { _, _ = out.Write(data) }
	if isTerminal(co.out) {
		write = func(data []byte) { _, _ = out.WriteString(printable(string(data))) }
	}
	return func(r *kgo.Record) error {
		if co.separator != "" {
			write(r.Key)
			_, _ = out.WriteString(co.separator)
		}
		write(r.Value)
		return out.WriteByte('\n')
	}
}

func (co *consumer) commit(kafka *kgo.Client) error {
	if co.group == "" {
		return nil
	}
	ctx, cancel := co.bounded(context.WithoutCancel(co.ctx))
	defer cancel()
	kafka.AllowRebalance()
	if err := kafka.CommitMarkedOffsets(ctx); err != nil {
		return fmt.Errorf("the last offsets were not committed, so the group will see those records again: %w", err)
	}
	return nil
}
