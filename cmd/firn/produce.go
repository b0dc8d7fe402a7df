package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/internal/idle"
)

const (
	anyPartition       = -1
	maxBufferedRecords = 200_000
	// These are the bounds of the client library.
	minBatchBytes, defaultBatchBytes = 512, 1_000_012
)

var codecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

type producer struct {
	*client
	input       recordInput
	partition   int32
	compression string

	sent, acknowledged atomic.Int64
}

func newProduceCommand() *cobra.Command {
	var p producer
	cmd := &cobra.Command{
		Use: "produce TOPIC", Short: "Write each line of standard input to a topic",
		Long: `Write each line of standard input to a topic, which is created if the cluster allows that.
It exits 0 only once every record has been acknowledged by all in-sync replicas.

Line ends (LF, CRLF or CR) and a byte order mark are dropped, and empty lines are skipped.
With --input raw, all of the input becomes one record, byte for byte.`,
		Example: "  echo hello | firn produce greetings\n  echo ada:London | firn produce cities --key-separator :\n" +
			"  firn consume orders --to-end --json | firn produce orders-copy --input json",
		Args: cobra.ExactArgs(1), Annotations: takesTopics,
	}
	p.input.register(cmd.Flags())
	cmd.Flags().Int32VarP(&p.partition, "partition", "p", anyPartition, "write to partition `N`; -1 chooses by key, as Kafka's clients do")
	cmd.Flags().StringVar(&p.compression, "compression", "none", "`CODEC`: none, gzip, snappy, lz4 or zstd")
	return clientCommand(cmd, streaming, func(c *client, args []string) error {
		p.client = c
		if err := p.input.check(); err != nil {
			return err
		}
		kafka, err := p.openProducer(args[0])
		if err != nil {
			return aboutTopic(args[0], err)
		}
		defer kafka.Close()
		if err := p.produce(kafka, cmd.InOrStdin()); err != nil {
			return p.incomplete(err)
		}
		if p.input.blankLines > 0 {
			c.note("Skipped %d blank line(s).", p.input.blankLines)
		}
		if c.asJSON {
			return c.show(map[string]any{"topic": args[0], "records": p.acknowledged.Load()}, nil)
		}
		c.note("Wrote %d record(s) to %s.", p.acknowledged.Load(), args[0])
		return nil
	})
}

func (p *producer) openProducer(topic string) (*kgo.Client, error) {
	codec, known := codecs[strings.ToLower(clean(p.compression))]
	if !known {
		return nil, fmt.Errorf("--compression %q: use none, gzip, snappy, lz4 or zstd", p.compression)
	}
	ctx, cancel := p.bounded(p.ctx)
	defer cancel()
	partitions, err := p.ensureTopic(ctx, topic)
	if err != nil {
		return nil, err
	}
	if err := checkPartition(p.partition, partitions); err != nil {
		return nil, err
	}
	// A user who may only write cannot read the topic's limit, and gets the usual one.
	configs, _ := p.within(ctx).topicConfigs(topic, func(kadm.Config) bool { return true })
	limit, _ := strconv.Atoi(configs["max.message.bytes"])
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(topic), kgo.ProducerBatchCompression(codec),
		kgo.ProducerBatchMaxBytes(int32(min(max(cmp.Or(limit, defaultBatchBytes), minBatchBytes), maxInputBytes))),
		kgo.MaxBufferedRecords(maxBufferedRecords), kgo.MaxBufferedBytes(maxInputBytes),
	}
	if p.partition != anyPartition {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	return p.open(options...)
}

func checkPartition(index int32, partitions int) error {
	if index < anyPartition || int(index) >= partitions {
		return fmt.Errorf("--partition %d: choose 0 to %d", index, partitions-1)
	}
	return nil
}

// ensureTopic lets the cluster create the topic, as it would for any producer.
func (p *producer) ensureTopic(ctx context.Context, topic string) (partitions int, err error) {
	for attempt := 0; ; attempt++ {
		request := kmsg.MetadataRequest{Topics: []kmsg.MetadataRequestTopic{{Topic: &topic}}, AllowAutoTopicCreation: attempt > 0}
		response, err := request.RequestWith(ctx, p.kafka)
		if err != nil {
			return 0, err
		}
		t := response.Topics[0]
		switch err := kerr.ErrorForCode(t.ErrorCode); {
		case err == nil && attempt > 0:
			p.note("Created %s, with %d partition(s).", topic, len(t.Partitions))
			return len(t.Partitions), nil
		case !kerr.IsRetriable(err) || attempt == 5 || !idle.Sleep(ctx, time.Duration(attempt)*100*time.Millisecond):
			return len(t.Partitions), err
		}
	}
}

// produce ends at the first failure. After bad input or an interrupt, it still delivers what came before.
func (p *producer) produce(kafka *kgo.Client, in io.Reader) error {
	ctx, fail := context.WithCancelCause(context.WithoutCancel(p.ctx))
	defer fail(nil)
	go p.watch(ctx, fail)
	if !isTerminal(in) {
		defer p.progress(func() string { return fmt.Sprintf("wrote %d record(s)", p.acknowledged.Load()) })()
	} else {
		p.note("Type one record a line, and end with Ctrl-D.")
	}
	settle := func(_ *kgo.Record, err error) {
		if err != nil {
			fail(err)
			return
		}
		p.acknowledged.Add(1)
	}
	// A read of standard input cannot be cancelled, so it has a goroutine of its own.
	read := make(chan error, 1)
	go func() {
		read <- p.input.read(in, func(r *kgo.Record) bool {
			if ctx.Err() != nil || p.ctx.Err() != nil {
				return false
			}
			r.Partition = p.partition
			p.sent.Add(1)
			kafka.Produce(ctx, r, settle)
			return true
		})
	}()
	var err error
	select {
	case err = <-read:
	case <-p.ctx.Done():
	case <-ctx.Done():
	}
	flushErr := kafka.Flush(ctx)
	return cmp.Or(context.Cause(ctx), flushErr, err, p.ctx.Err())
}

// watch gives up once records have waited for --timeout without any acknowledgement.
func (p *producer) watch(ctx context.Context, fail context.CancelCauseFunc) {
	var seen int64
	for since := time.Now(); p.timeout > 0 && idle.Sleep(ctx, min(p.timeout/4, time.Second)); {
		if now := p.acknowledged.Load(); now != seen || now == p.sent.Load() {
			seen, since = now, time.Now()
		} else if time.Since(since) > p.timeout {
			fail(fmt.Errorf("nothing was acknowledged for %v: %w", p.timeout, context.DeadlineExceeded))
		}
	}
}

func (p *producer) incomplete(err error) error {
	switch {
	case errors.Is(err, context.Canceled):
		err = errors.New("interrupted")
	case errors.Is(err, kerr.MessageTooLarge):
		err = fmt.Errorf("%w\nraise the limit with `firn topic alter TOPIC --config max.message.bytes=SIZE`", err)
	case errors.Is(err, kerr.InvalidRecord) && !p.input.keyed():
		err = fmt.Errorf("%w\na compacted topic needs keys: pass --key or --key-separator", err)
	}
	return fmt.Errorf("stopped with %d of %d record(s) acknowledged: %w", p.acknowledged.Load(), p.sent.Load(), err)
}
