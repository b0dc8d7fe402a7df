package differential_test

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// Records are stamped shortly after pastMs, so a time from startMs on was set by a broker.
var (
	startMs = time.Now().UnixMilli()
	pastMs  = startMs - time.Hour.Milliseconds()
)

const codecBits, transactionalBit, controlBit = 0x07, 0x10, 0x20

var compressors = func() (all []kgo.Compressor) {
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		compressor, _ := kgo.DefaultCompressor(codec)
		all = append(all, compressor)
	}
	return all
}()

func (w *world) batch(p *producer) kmsg.RecordBatch {
	b := kmsg.RecordBatch{
		Magic: 2, PartitionLeaderEpoch: -1, NumRecords: oneOf[int32](w, 1, 2, 3), FirstTimestamp: pastMs + 10*w.random.Int64N(10),
		ProducerID: p.id, ProducerEpoch: p.epoch, FirstSequence: -1,
	}
	b.LastOffsetDelta, b.MaxTimestamp = b.NumRecords-1, b.FirstTimestamp+int64(b.NumRecords-1)
	for i := range b.NumRecords {
		r := kmsg.Record{
			OffsetDelta: i, TimestampDelta64: int64(i), Key: mostly(w, []byte("key"), nil),
			Value: mostly(w, []byte("value"), nil, []byte(strings.Repeat("long", 50))),
		}
		r.Length = int32(len(r.AppendTo(nil)) - 1)
		b.Records = r.AppendTo(b.Records)
	}
	if compressor := oneOf(w, compressors...); w.random.IntN(3) == 0 {
		compressed, codec := compressor.Compress(new(bytes.Buffer), b.Records)
		b.Records, b.Attributes = compressed, int16(codec)
	}
	if p.transactionalID != nil {
		b.Attributes |= transactionalBit
	}
	return b
}

func seal(b kmsg.RecordBatch) []byte {
	data := b.AppendTo(nil)
	binary.BigEndian.PutUint32(data[8:], uint32(len(data)-12))
	binary.BigEndian.PutUint32(data[17:], crc32.Checksum(data[21:], crc32.MakeTable(crc32.Castagnoli)))
	return data
}

// damage encodes a batch with one thing wrong.
func (w *world) damage(b kmsg.RecordBatch) []byte {
	whole := seal(b)
	switch w.random.IntN(13) {
	case 0:
		whole[len(whole)-1]++
		return whole
	case 1:
		return whole[:len(whole)-3]
	case 2:
		return slices.Concat(whole, whole)
	case 3:
		return []byte{}
	case 4:
		b.NumRecords++
	case 5:
		b.LastOffsetDelta++
	case 6:
		b.FirstOffset = 5
	case 7:
		b.Attributes |= controlBit
	case 8:
		b.Attributes ^= 1 // another codec
	case 9:
		b.FirstTimestamp, b.MaxTimestamp = 2*startMs, 2*startMs
	case 10:
		b.MaxTimestamp = -1
	case 12:
		b.FirstTimestamp, b.MaxTimestamp = 1, 1
	case 11:
		b.Records, b.NumRecords, b.LastOffsetDelta = nil, 0, -1
	}
	return seal(b)
}

// write is a batch on its way to a partition.
type write struct {
	topic     string
	partition int32
	batch     kmsg.RecordBatch
}

func (w *write) place() string {
	return fmt.Sprint(w.topic, w.partition, w.batch.ProducerID, w.batch.ProducerEpoch)
}

func (w *world) nextWrite(p *producer) *write {
	next := &write{topic: w.topic(), partition: w.partition(), batch: w.batch(p)}
	if p.id >= 0 {
		next.batch.ProducerEpoch = max(0, p.claimedEpoch(w))
		expected := p.sequences[next.place()]
		next.batch.FirstSequence = mostly(w, expected, 0, expected+5)
	}
	return mostly(w, next, cmp.Or(p.last, next))
}

// produce writes to one partition, since the order in which a broker takes several is its own.
func produce(w *world) kmsg.Request {
	p := w.producer(oneOf(w, "t", "t", "idempotent", "plain"))
	if p.id < 0 {
		p = w.producer("plain")
	}
	next := w.nextWrite(p)
	w.learn = func(r kmsg.Response) {
		if written := r.(*kmsg.ProduceResponse).Topics[0].Partitions[0]; written.ErrorCode == 0 {
			p.sequences[next.place()], p.last = max(p.sequences[next.place()], next.batch.FirstSequence+next.batch.NumRecords), next
			w.awaitCommit(next.topic, next.partition, written.BaseOffset)
		} else if p.transactionalID != nil && w.version >= 12 {
			w.enrol(p, next)
		}
	}
	return &kmsg.ProduceRequest{
		TransactionID: p.transactionalID, Acks: mostly[int16](w, -1, 1, 1, 1, 2), TimeoutMillis: timeoutMs,
		Topics: []kmsg.ProduceRequestTopic{{Topic: next.topic, TopicID: w.topicID(next.topic), Partitions: []kmsg.ProduceRequestTopicPartition{
			{Partition: next.partition, Records: mostly(w, seal(next.batch), w.damage(next.batch))},
		}}},
	}
}

// enrol brings the brokers together again after a refused write, which only Kafka may have added to the transaction.
func (w *world) enrol(p *producer, refused *write) {
	w.admin(&kmsg.AddPartitionsToTxnRequest{Version: 4, Transactions: []kmsg.AddPartitionsToTxnRequestTransaction{{
		TransactionalID: *p.transactionalID, ProducerID: refused.batch.ProducerID, ProducerEpoch: refused.batch.ProducerEpoch,
		Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{{Topic: refused.topic, Partitions: []int32{refused.partition}}},
	}}})
}

func (w *world) leaderEpoch() int32 { return mostly(w, oneOf[int32](w, -1, 0), 1, -2) }
func (w *world) offset() int64      { return mostly(w, oneOf[int64](w, 0, 0, 1, 2, 4), 1000, -1, -2) }

type fetchSession struct {
	id, epoch int32
	byID      bool
}

// fetchSessions are those of one connection: the latest, and one that was left open before it.
type fetchSessions struct{ current, abandoned fetchSession }

func (s *fetchSessions) abandon() {
	if s.current.id != 0 {
		s.abandoned, s.current = s.current, fetchSession{}
	}
}

// dropIdleAborts leaves only the aborted transactions that bear on the records returned. A broker may list more.
func dropIdleAborts(answer *kmsg.FetchResponse) {
	for _, t := range answer.Topics {
		for i := range t.Partitions {
			p := &t.Partitions[i]
			if batches := wholeBatches(p.RecordBatches); len(batches) == 0 {
				p.AbortedTransactions = nil
			} else {
				p.AbortedTransactions = slices.DeleteFunc(p.AbortedTransactions, func(a kmsg.FetchResponseTopicPartitionAbortedTransaction) bool {
					return a.FirstOffset > batches[len(batches)-1].FirstOffset
				})
			}
		}
	}
}

const abandoned = " in an abandoned session"

func fetch(w *world) kmsg.Request {
	r := kmsg.NewPtrFetchRequest()
	sessions := w.sessions[w.user]
	current := sessions.current
	if !w.rarely() && current.byID != (w.version >= 13) {
		current = fetchSession{}
	}
	session := mostly(w, oneOf(w, fetchSession{epoch: -1}, fetchSession{}, current, current, current),
		fetchSession{id: 1, epoch: 1}, fetchSession{id: current.id, epoch: 99}, sessions.abandoned)
	if w.version >= 7 && session.id != 0 && session == sessions.abandoned {
		w.remark = abandoned
	}
	// In a session, which partition gets its turn under a tight limit is the broker's choice.
	limit := func() int32 {
		if tight := oneOf[int32](w, 0, 1, 1<<20, 1<<20); w.version < 7 || session.epoch < 0 {
			return tight
		}
		return 1 << 20
	}
	r.IsolationLevel, r.MaxBytes = oneOf[int8](w, 0, 1), limit()
	if w.rarely() {
		topic := w.topic()
		r.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic, TopicID: w.topicID(topic), Partitions: w.partitions()}}
	}
	r.SessionID, r.SessionEpoch = session.id, session.epoch
	r.Topics = perTopic(w, func(topic string) kmsg.FetchRequestTopic {
		return kmsg.FetchRequestTopic{Topic: topic, TopicID: w.topicID(topic), Partitions: perPartition(w, func(index int32) kmsg.FetchRequestTopicPartition {
			p := kmsg.NewFetchRequestTopicPartition()
			p.Partition, p.FetchOffset, p.CurrentLeaderEpoch = index, w.offset(), w.leaderEpoch()
			p.LastFetchedEpoch, p.PartitionMaxBytes = mostly[int32](w, -1, 0, 3), limit()
			return p
		})}
	})
	w.learn = func(response kmsg.Response) {
		answer := response.(*kmsg.FetchResponse)
		dropIdleAborts(answer)
		if w.version < 7 || session.epoch <= 0 {
			sessions.abandon()
		}
		if w.version < 7 || answer.ErrorCode == 0 && !strings.HasPrefix(w.remark, abandoned) {
			if sessions.current = (fetchSession{}); answer.SessionID != 0 {
				sessions.current = fetchSession{answer.SessionID, session.epoch + 1, w.version >= 13}
			}
		}
	}
	return r
}

func listOffsets(w *world) kmsg.Request {
	return &kmsg.ListOffsetsRequest{
		ReplicaID: -1, IsolationLevel: oneOf[int8](w, 0, 1), TimeoutMillis: timeoutMs,
		Topics: some(w, func() kmsg.ListOffsetsRequestTopic {
			return kmsg.ListOffsetsRequestTopic{Topic: w.topic(), Partitions: perPartition(w, func(p int32) kmsg.ListOffsetsRequestTopicPartition {
				return kmsg.ListOffsetsRequestTopicPartition{
					Partition: p, CurrentLeaderEpoch: w.leaderEpoch(), Timestamp: oneOf(w, -1, -1, -2, -3, -4, -5, -6, -7, 0, pastMs+31, pastMs+80, 2*startMs),
				}
			})}
		}),
	}
}

func offsetForLeaderEpoch(w *world) kmsg.Request {
	return &kmsg.OffsetForLeaderEpochRequest{ReplicaID: -1, Topics: perTopic(w, func(topic string) kmsg.OffsetForLeaderEpochRequestTopic {
		return kmsg.OffsetForLeaderEpochRequestTopic{Topic: topic, Partitions: perPartition(w, func(p int32) kmsg.OffsetForLeaderEpochRequestTopicPartition {
			return kmsg.OffsetForLeaderEpochRequestTopicPartition{Partition: p, CurrentLeaderEpoch: w.leaderEpoch(), LeaderEpoch: oneOf[int32](w, 0, 0, 1, -1)}
		})}
	})}
}

func deleteRecords(w *world) kmsg.Request {
	w.learn = func(response kmsg.Response) {
		for _, t := range response.(*kmsg.DeleteRecordsResponse).Topics {
			for _, p := range t.Partitions {
				w.truncated = w.truncated || p.LowWatermark > 0
			}
		}
	}
	return &kmsg.DeleteRecordsRequest{TimeoutMillis: timeoutMs, Topics: perTopic(w, func(topic string) kmsg.DeleteRecordsRequestTopic {
		return kmsg.DeleteRecordsRequestTopic{Topic: topic, Partitions: perPartition(w, func(p int32) kmsg.DeleteRecordsRequestTopicPartition {
			return kmsg.DeleteRecordsRequestTopicPartition{Partition: p, Offset: w.offset()}
		})}
	})}
}
