package differential_test

import "github.com/twmb/franz-go/pkg/kmsg"

type producer struct {
	transactionalID *string
	id              int64
	epoch           int16
	sequences       map[string]int32
	last            *write
}

func (w *world) producer(name string) *producer {
	if w.producers[name] == nil {
		w.producers[name] = &producer{id: -1, epoch: -1, sequences: map[string]int32{}}
		if name == "t" || name == "u" {
			w.producers[name].transactionalID = new(w.name(name))
		}
	}
	return w.producers[name]
}

func (w *world) transactional() *producer { return w.producer(mostly(w, "t", "u")) }

func (p *producer) claimedEpoch(w *world) int16 {
	return mostly(w, p.epoch, p.epoch, p.epoch-1, p.epoch+1)
}

func (p *producer) claimedID(w *world) int64 { return mostly(w, p.id, p.id, 1<<40) }

func initProducerID(w *world) kmsg.Request {
	p := w.producer(mostly(w, oneOf(w, "t", "t", "idempotent"), "u"))
	r := &kmsg.InitProducerIDRequest{
		TransactionalID: mostly(w, p.transactionalID, p.transactionalID, new("")), TransactionTimeoutMillis: mostly[int32](w, 800_000, 800_000, 0, 800_001),
		ProducerID: -1, ProducerEpoch: -1,
	}
	if w.flip() {
		r.ProducerID, r.ProducerEpoch = p.claimedID(w), p.claimedEpoch(w)
		if w.version >= 3 && r.ProducerEpoch != p.epoch {
			w.remark = " with a wrong epoch"
		}
	}
	w.learn = func(response kmsg.Response) {
		if r := response.(*kmsg.InitProducerIDResponse); r.ErrorCode == 0 {
			w.alias("producer", r.ProducerID)
			p.id, p.epoch = r.ProducerID, r.ProducerEpoch
		}
	}
	return r
}

func addPartitionsToTxn(w *world) kmsg.Request {
	p := w.transactional()
	r := &kmsg.AddPartitionsToTxnRequest{TransactionalID: *p.transactionalID, ProducerID: p.claimedID(w), ProducerEpoch: p.claimedEpoch(w)}
	r.Topics = []kmsg.AddPartitionsToTxnRequestTopic{{Topic: w.topic(), Partitions: w.partitions()}}
	r.Transactions = []kmsg.AddPartitionsToTxnRequestTransaction{{
		TransactionalID: r.TransactionalID, ProducerID: r.ProducerID, ProducerEpoch: r.ProducerEpoch, VerifyOnly: w.flip(),
		Topics: []kmsg.AddPartitionsToTxnRequestTransactionTopic{kmsg.AddPartitionsToTxnRequestTransactionTopic(r.Topics[0])},
	}}
	return r
}

func addOffsetsToTxn(w *world) kmsg.Request {
	p := w.transactional()
	return &kmsg.AddOffsetsToTxnRequest{TransactionalID: *p.transactionalID, ProducerID: p.claimedID(w), ProducerEpoch: p.claimedEpoch(w), Group: w.group()}
}

func txnOffsetCommit(w *world) kmsg.Request {
	p := w.transactional()
	return &kmsg.TxnOffsetCommitRequest{
		TransactionalID: *p.transactionalID, ProducerID: p.claimedID(w), ProducerEpoch: p.claimedEpoch(w),
		Group: w.group(), Generation: mostly[int32](w, -1, 1), MemberID: mostly(w, "", "stranger"),
		Topics: perTopic(w, func(topic string) kmsg.TxnOffsetCommitRequestTopic {
			return kmsg.TxnOffsetCommitRequestTopic{Topic: topic, TopicID: w.topicID(topic), Partitions: perPartition(w, func(p int32) kmsg.TxnOffsetCommitRequestTopicPartition {
				return kmsg.TxnOffsetCommitRequestTopicPartition{Partition: p, Offset: w.offset(), LeaderEpoch: w.leaderEpoch(), Metadata: w.offsetMetadata()}
			})}
		}),
	}
}

func endTxn(w *world) kmsg.Request {
	p := w.transactional()
	w.learn = func(response kmsg.Response) {
		if r := response.(*kmsg.EndTxnResponse); r.ErrorCode == 0 && r.Version >= 5 {
			p.id, p.epoch = r.ProducerID, r.ProducerEpoch
		}
	}
	return &kmsg.EndTxnRequest{TransactionalID: *p.transactionalID, ProducerID: p.claimedID(w), ProducerEpoch: p.claimedEpoch(w), Commit: w.flip()}
}

// writeTxnMarkers aborts as kafka-transactions does.
func writeTxnMarkers(w *world) kmsg.Request {
	p := w.transactional()
	marker := kmsg.WriteTxnMarkersRequestMarker{
		ProducerID: p.id, ProducerEpoch: p.claimedEpoch(w), Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: w.topic(), Partitions: w.partitions()}},
	}
	if p.id < 0 || marker.ProducerEpoch < 0 {
		return &kmsg.WriteTxnMarkersRequest{}
	}
	return &kmsg.WriteTxnMarkersRequest{Markers: []kmsg.WriteTxnMarkersRequestMarker{marker}}
}

func describeProducers(w *world) kmsg.Request {
	return &kmsg.DescribeProducersRequest{Topics: perTopic(w, func(topic string) kmsg.DescribeProducersRequestTopic {
		return kmsg.DescribeProducersRequestTopic{Topic: topic, Partitions: w.partitions()}
	})}
}

func describeTransactions(w *world) kmsg.Request {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: some(w, func() string { return mostly(w, w.name("t"), w.name("u"), "") })}
}

func listTransactions(w *world) kmsg.Request {
	return &kmsg.ListTransactionsRequest{
		StateFilters: oneOf(w, nil, some(w, func() string {
			return oneOf(w, "Ongoing", "Empty", "CompleteCommit", "CompleteAbort", "ongoing", "Dead")
		})),
		ProducerIDFilters:    mostly(w, nil, []int64{w.transactional().id}),
		DurationFilterMillis: mostly[int64](w, -1, 3_600_000), TransactionalIDPattern: oneOf(w, nil, nil, new(".*-t"), new("t"), new("("), new("")),
	}
}
