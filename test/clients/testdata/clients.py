"""Scenarios for confluent-kafka and kafka-python. The argument is the bootstrap address."""

import sys
import time
from collections.abc import Callable
from typing import Any

import confluent_kafka as ck
import kafka
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic

BOOTSTRAP = sys.argv[1]
CONFIG: dict[str, Any] = {"bootstrap.servers": BOOTSTRAP}
FIRST_TIME = int(time.time() * 1000) - 60_000
VALUES = [b"value-%d" % i for i in range(10)]
admin = AdminClient(CONFIG)


def create(topic: str) -> None:
    admin.create_topics([NewTopic(topic, 1, config={"retention.ms": "86400000"})])[topic].result()


def read(poll: Callable[[], list[Any]], count: int) -> list[Any]:
    values: list[Any] = []
    deadline = time.monotonic() + 90
    while len(values) < count and time.monotonic() < deadline:
        values += poll()
    return values


def confluent_read(consumer: ck.Consumer, count: int) -> list[Any]:
    return read(lambda: [m.value() for m in consumer.consume(count, 0.1)], count)


def confluent_consumer(group: str, protocol: str) -> ck.Consumer:
    return ck.Consumer(
        CONFIG | {"group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    )


def confluent_group(protocol: str) -> None:
    name = "confluent-" + protocol
    create(name)
    producer = ck.Producer(CONFIG | {"enable.idempotence": True, "compression.type": "zstd"})
    offsets: list[Any] = []
    for i, value in enumerate(VALUES):
        producer.produce(name, value, timestamp=FIRST_TIME + 10 * i, on_delivery=lambda _, m: offsets.append(m.offset()))
    assert producer.flush(90) == 0 and offsets == list(range(10)), offsets

    consumer = confluent_consumer(name, protocol)
    events: list[Any] = []
    consumer.subscribe([f"^{name}.*"], on_assign=lambda _, p: events.extend(p), on_revoke=lambda _, p: events.extend(p))
    assert confluent_read(consumer, 10) == VALUES
    consumer.commit(asynchronous=False)
    assert consumer.committed([ck.TopicPartition(name, 0)])[0].offset == 10
    [found] = consumer.offsets_for_times([ck.TopicPartition(name, 0, FIRST_TIME + 35)])
    consumer.seek(found)
    assert confluent_read(consumer, 6) == VALUES[4:]

    group = admin.describe_consumer_groups([name])[name].result()
    assert group.type.name.lower() == protocol and len(group.members) == 1, vars(group)
    consumer.close()
    assert [p.topic for p in events] == [name, name], events
    resource = ConfigResource("topic", name)
    assert admin.describe_configs([resource])[resource].result()["retention.ms"].value == "86400000"
    admin.delete_consumer_groups([name])[name].result()
    admin.delete_topics([name])[name].result()


def confluent_transactions() -> None:
    name = "confluent-transactions"
    create(name)
    producer, consumer = ck.Producer(CONFIG | {"transactional.id": name}), confluent_consumer(name, "classic")
    producer.init_transactions()
    for offset, end in ((1, producer.commit_transaction), (2, producer.abort_transaction), (3, producer.commit_transaction)):
        producer.begin_transaction()
        producer.produce(name, VALUES[offset])
        producer.send_offsets_to_transaction([ck.TopicPartition(name, 0, offset)], consumer.consumer_group_metadata())
        producer.flush()
        end()
    assert consumer.committed([ck.TopicPartition(name, 0)])[0].offset == 3
    consumer.assign([ck.TopicPartition(name, 0, 0)])
    assert confluent_read(consumer, 2) == [VALUES[1], VALUES[3]]
    consumer.close()


def kafka_python() -> None:
    name = "kafka-python"
    create(name)
    producer = kafka.KafkaProducer(bootstrap_servers=BOOTSTRAP, acks="all", compression_type="gzip")
    sent = [producer.send(name, value, timestamp_ms=FIRST_TIME + 10 * i) for i, value in enumerate(VALUES)]
    assert [s.get(90).offset for s in sent] == list(range(10))
    producer.close()

    partition = kafka.TopicPartition(name, 0)
    consumer = kafka.KafkaConsumer(bootstrap_servers=BOOTSTRAP, group_id=name, auto_offset_reset="earliest", enable_auto_commit=False)
    consumer.subscribe(pattern=name + ".*")

    def poll() -> list[Any]:
        return [r.value for r in consumer.poll(1000).get(partition, [])]

    assert read(poll, 10) == VALUES
    consumer.commit()
    assert consumer.committed(partition) == 10
    consumer.seek(partition, consumer.offsets_for_times({partition: FIRST_TIME + 35})[partition].offset)
    assert read(poll, 6) == VALUES[4:]
    consumer.close()

    own_admin = kafka.KafkaAdminClient(bootstrap_servers=BOOTSTRAP)
    assert name in own_admin.list_topics()
    own_admin.delete_topics([name])
    own_admin.close()


for group_protocol in ("classic", "consumer"):
    confluent_group(group_protocol)
    print("ok confluent-kafka", group_protocol)
confluent_transactions()
print("ok confluent-kafka transactions")
kafka_python()
print("ok kafka-python")
