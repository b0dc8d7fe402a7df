package api

import (
	"cmp"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"firn/agent/quota"
	"firn/agent/replica"
	"firn/agent/txn"
	"firn/metadata"
	"firn/metadata/settings"
	"firn/tier/producer"
	"firn/wire"
	"firn/wire/batch"
	"firn/wire/kafkaerr"
)

const (
	produceZstdVersion        = 7
	produceImplicitTxnVersion = 12
	produceTopicIDVersion     = 13
)

// production is a Produce request on its way. The last of its writes to finish sends the answer.
type production struct {
	request  *wire.Request
	session  *session
	response kmsg.ProduceResponse
	writes   []producedBatch
	// unfinished counts the writes that wait for replicas, and the handler itself.
	unfinished atomic.Int32
}

// producedBatch is one partition of a production.
type producedBatch struct {
	of        *production
	result    *kmsg.ProduceResponseTopicPartition
	topic     *metadata.Topic
	partition *replica.Partition
	// author is that of an idempotent batch, valid or not, and first says that it starts a sequence.
	author author
	first  bool
	// batch points into the connection's buffer, and is cleared once it is written.
	batch batch.Batch
	guard replica.Guard
	// err is the handler's, and lateErr is set by whichever goroutine ends the wait.
	err, lateErr error
}

// produce appends and returns. Followers get the batches when the connection has no more to read, and the answer
// leaves from the goroutine that learns of the commit.
func (c *call) produce() {
	var req kmsg.ProduceRequest
	if !c.decode(&req) {
		return
	}
	p := c.prepare(&req)
	p.response.ThrottleMillis = c.throttle(quota.Produce, len(c.req.Body))
	var unsettled, unverified []*producedBatch
	for i := range p.writes {
		w := &p.writes[i]
		if w.err != nil {
			continue
		}
		if c.write(&req, w); errors.Is(w.err, kerr.NotLeaderForPartition) && w.partition.Unsettled() {
			unsettled = append(unsettled, w)
		} else if errors.Is(w.err, replica.ErrUnverified) {
			unverified = append(unverified, w)
		}
	}
	for _, w := range unsettled {
		c.flushBeforeWaiting()
		c.Replicas.Settle(c.ctx, c.req.Received, w.partition)
		if c.write(&req, w); errors.Is(w.err, replica.ErrUnverified) {
			unverified = append(unverified, w)
		}
	}
	if len(unverified) > 0 {
		c.enrolAndWrite(&req, unverified)
	}
	c.confirmVerdicts(p.writes)
	c.refusedFirsts.note(p.writes, c.req.Received)
	if req.Acks != 0 {
		p.finishOne()
	} else if i := slices.IndexFunc(p.writes, func(w producedBatch) bool { return w.err != nil }); i >= 0 {
		// Closing the connection is the only way to make this producer refresh its metadata.
		c.hangUp(p.writes[i].err)
	} else {
		c.req.NoReply()
	}
}

func (c *call) confirmVerdicts(writes []producedBatch) {
	for i := range writes {
		if w := &writes[i]; replica.IsVerdict(w.err) {
			c.flushBeforeWaiting()
			w.err = cmp.Or(c.confirmLeader(w.topic.Name, w.result.Partition), w.err)
		}
	}
}

func (c *call) flushBeforeWaiting() {
	c.Flush()
	c.conn.Flush()
}

// prepare lays out the answer and checks every batch.
func (c *call) prepare(req *kmsg.ProduceRequest) *production {
	count := 0
	for i := range req.Topics {
		count += len(req.Topics[i].Partitions)
	}
	p := &production{request: c.req, session: c.session, writes: make([]producedBatch, 0, count)}
	p.unfinished.Store(1)
	p.response.Topics = make([]kmsg.ProduceResponseTopic, len(req.Topics))
	results := make([]kmsg.ProduceResponseTopicPartition, count)
	for i := range req.Topics {
		t := &req.Topics[i]
		topic, topicErr := c.producibleTopic(req, t)
		p.response.Topics[i] = kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID, Partitions: results[:len(t.Partitions)]}
		for j := range t.Partitions {
			w := producedBatch{of: p, result: &results[j], topic: topic, err: topicErr}
			w.result.Default()
			w.result.Partition = t.Partitions[j].Partition
			w.author, w.first = authorOf(t, &t.Partitions[j])
			if w.err == nil {
				w.err = c.check(req, &w, t.Partitions[j].Records)
			}
			p.writes = append(p.writes, w)
		}
		results = results[len(t.Partitions):]
	}
	return p
}

func (c *call) producibleTopic(req *kmsg.ProduceRequest, t *kmsg.ProduceRequestTopic) (*metadata.Topic, error) {
	topic, err := c.topicFor(kmsg.ACLOperationWrite, topicRef{t.Topic, t.TopicID}, req.Version >= produceTopicIDVersion)
	switch {
	case err != nil:
		return nil, err
	case req.Acks < -1 || req.Acks > 1:
		return nil, kafkaerr.New(kerr.InvalidRequiredAcks, "acks is %d; use 0, 1 or all", req.Acks)
	case topic.Internal:
		return nil, kafkaerr.New(kerr.InvalidTopicException, "only its coordinator writes to %s", topic.Name)
	default:
		return topic, nil
	}
}

func (c *call) check(req *kmsg.ProduceRequest, w *producedBatch, records []byte) (err error) {
	if w.partition, err = c.Replicas.Find(w.topic, w.result.Partition); err != nil {
		return err
	}
	if w.batch, err = batch.Validate(records, policyOf(w.topic.Settings, req.Version), c.req.Received.UnixMilli()); err != nil {
		return err
	}
	if w.batch.IsTransactional() && (req.TransactionID == nil || !c.allowTransaction(kmsg.ACLOperationWrite, *req.TransactionID)) {
		return kerr.TransactionalIDAuthorizationFailed
	}
	return nil
}

func policyOf(s *settings.Topic, version int16) batch.Policy {
	policy := batch.Policy{
		MaxBytes: s.MaxMessageBytes, MaxInflatedRecordBytes: s.MaxDecompressedMessageBytes, RequireKeys: s.Compact, LogAppendTime: s.LogAppendTime,
		BeforeMaxMs: s.MessageTimestampBeforeMaxMs, AfterMaxMs: s.MessageTimestampAfterMaxMs,
		AllowZstd: version >= produceZstdVersion,
	}
	policy.Codec, _ = batch.ParseCodec(s.CompressionType)
	switch policy.Codec {
	case batch.Gzip:
		policy.Level = s.CompressionGzipLevel
	case batch.LZ4:
		policy.Level = s.CompressionLz4Level
	case batch.Zstd:
		policy.Level = s.CompressionZstdLevel
	}
	return policy
}

func (c *call) write(req *kmsg.ProduceRequest, w *producedBatch) {
	now := c.req.Received
	a := replica.Append{Batch: w.batch, Origin: producer.FromClient, LeaderEpoch: -1, Guard: w.guard}
	if req.Version >= produceImplicitTxnVersion {
		a.Origin = producer.FromClientV2
	}
	if c.refusedFirsts.awaits(w.author, now) {
		a.Origin = producer.FromRefusedClient
	}
	if req.Acks == -1 {
		a.Waiter, a.Deadline = w, now.Add(time.Duration(req.TimeoutMillis)*time.Millisecond)
		w.of.unfinished.Add(1)
	}
	written, logStart, err := w.partition.Append(&c.burst, a, now)
	if w.err = err; err != nil {
		if a.Waiter != nil {
			w.of.unfinished.Add(-1)
		}
		return
	}
	w.batch = nil
	w.result.BaseOffset, w.result.LogStartOffset = written.Base, logStart
	if w.topic.Settings.LogAppendTime {
		w.result.LogAppendTime = written.TimestampMs
	}
}

// enrolAndWrite writes the batches that begin a transaction on their partitions, once its coordinator agrees.
func (c *call) enrolAndWrite(req *kmsg.ProduceRequest, writes []*producedBatch) {
	c.flushBeforeWaiting()
	id, epoch := writes[0].batch.ProducerID(), writes[0].batch.ProducerEpoch()
	var guarded []*producedBatch
	var partitions []txn.TopicPartition
	for _, w := range writes {
		if w.batch.ProducerID() != id || w.batch.ProducerEpoch() != epoch {
			w.err = kafkaerr.New(kerr.InvalidProducerIDMapping, "one request holds the batches of several producers")
		} else if w.guard, _, w.err = w.partition.Guard(id, epoch, w.batch.BaseSequence(), c.req.Received); w.err == nil {
			guarded = append(guarded, w)
			partitions = append(partitions, txn.TopicPartition{Topic: w.topic.Name, Index: w.result.Partition})
		}
	}
	if len(guarded) == 0 {
		return
	}
	errs := c.Transactions.Enrol(c.ctx, *req.TransactionID, id, epoch, partitions, req.Version >= produceImplicitTxnVersion)
	for i, w := range guarded {
		if w.err = errs[i]; w.err == nil {
			c.write(req, w)
		}
	}
}

// Done ends a write's wait for the replicas.
func (w *producedBatch) Done(err error) replica.Flusher {
	w.lateErr = err
	if w.of.finishOne() {
		return w.of.request.Conn()
	}
	return nil
}

// finishOne stages the answer if nothing else is unfinished, and reports whether it did.
func (p *production) finishOne() bool {
	if p.unfinished.Add(-1) > 0 {
		return false
	}
	for i := range p.writes {
		if w := &p.writes[i]; w.err != nil {
			p.refuse(w, w.err)
		} else if w.lateErr != nil {
			p.refuse(w, w.lateErr)
		}
	}
	p.request.Stage(&p.response)
	return true
}

func (p *production) refuse(w *producedBatch, err error) {
	r := w.result
	r.ErrorCode, r.ErrorMessage = storageCode(kafkaerr.Code(err), p.request.Version < 4), kafkaerr.Message(err)
	r.ErrorCode, r.BaseOffset, r.LogAppendTime = abortableCode(r.ErrorCode, p.request.Version < 11), -1, -1
	if w.topic == nil {
		return
	}
	if w.partition != nil {
		// A producer compares this with its last offset to tell expired state from lost writes.
		r.LogStartOffset = w.partition.Offsets().Start
	}
	if rejection, ok := errors.AsType[*batch.Rejection](err); ok {
		for _, record := range rejection.Records {
			r.ErrorRecords = append(r.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{
				RelativeOffset: record.Index, ErrorMessage: &record.Message,
			})
		}
	}
	if hint, ok := p.session.hintFor(w.topic.ID, r.Partition, err); ok {
		r.CurrentLeader.LeaderID, r.CurrentLeader.LeaderEpoch = hint.id, hint.epoch
		if !slices.ContainsFunc(p.response.Brokers, func(b kmsg.ProduceResponseBroker) bool { return b.NodeID == hint.id }) {
			p.response.Brokers = append(p.response.Brokers, kmsg.ProduceResponseBroker{
				NodeID: hint.id, Host: hint.listener.Host, Port: hint.listener.Port, Rack: hint.rack,
			})
		}
	}
}

// storageCode gives a client that is older than KAFKA_STORAGE_ERROR another code that it retries.
func storageCode(code int16, old bool) int16 {
	if old && code == kerr.KafkaStorageError.Code {
		return kerr.NotLeaderForPartition.Code
	}
	return code
}
