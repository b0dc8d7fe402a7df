"""Scenarios for confluent-kafka and kafka-python. The argument is the bootstrap address."""

import sys
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import partial
from typing import Any

import confluent_kafka as ck
import kafka
from confluent_kafka.admin import AdminClient, ConfigResource  # type: ignore[attr-defined]
from confluent_kafka.cimpl import NewTopic
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.coordinator.assignors.range import RangePartitionAssignor
from kafka.coordinator.assignors.roundrobin import RoundRobinPartitionAssignor
from kafka.coordinator.assignors.sticky.sticky_assignor import StickyPartitionAssignor

BOOTSTRAP = sys.argv[1]
CONFIG: dict[str, Any] = {"bootstrap.servers": BOOTSTRAP}
FIRST_TIME = int(time.time() * 1000) - 60_000
VALUES = [b"value-%d" % i for i in range(10)]
admin = AdminClient(CONFIG)


def create(topic: str, partitions: int = 1) -> None:
    admin.create_topics([NewTopic(topic, partitions, config={"retention.ms": "86400000"})])[topic].result()


def read(poll: Callable[[], list[Any]], count: int) -> list[Any]:
    values: list[Any] = []
    deadline = time.monotonic() + 90
    while len(values) < count and time.monotonic() < deadline:
        values += poll()
    return values


def until(done: Callable[[], object]) -> None:
    deadline = time.monotonic() + 90
    while not done():
        assert time.monotonic() < deadline, "timed out"


def take_turns(member: Callable[[set[int], Callable[[], bool]], None]) -> None:
    """A second member takes one of two partitions and leaves again. A member keeps its set current until told to leave."""
    first: set[int] = set()
    second: set[int] = set()
    staying = 2
    runs: list[Future[None]] = []

    def shared_as(*shares: list[set[int]]) -> bool:
        time.sleep(0.02)
        for run in filter(Future.done, runs):
            run.result()
        return [first, second] in shares

    with ThreadPoolExecutor(2) as pool:
        try:
            runs.append(pool.submit(member, first, lambda: staying < 1))
            until(lambda: shared_as([{0, 1}, set()]))
            runs.append(pool.submit(member, second, lambda: staying < 2))
            until(lambda: shared_as([{0}, {1}], [{1}, {0}]))
            staying = 1
            until(lambda: shared_as([{0, 1}, set()]))
        finally:
            staying = 0


def confluent_read(consumer: ck.Consumer, count: int) -> list[Any]:
    return read(lambda: [m.value() for m in consumer.consume(count, 0.1)], count)


def confluent_consumer(group: str, protocol: str, more: dict[str, Any] | None = None) -> ck.Consumer:
    config = {"group.id": group, "group.protocol": protocol, "auto.offset.reset": "earliest", "enable.auto.commit": False}
    return ck.Consumer(CONFIG | config | (more or {}))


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
    consumer.seek(ck.TopicPartition(name, 0, ck.OFFSET_BEGINNING))
    assert confluent_read(consumer, 10) == VALUES
    consumer.commit(offsets=[ck.TopicPartition(name, 0, 3)], asynchronous=True)
    until(lambda: consumer.committed([ck.TopicPartition(name, 0)])[0].offset == 3)

    alone = confluent_consumer(name + "-alone", protocol, {"enable.auto.commit": True, "auto.commit.interval.ms": 100})
    alone.assign([ck.TopicPartition(name, 0)])
    assert confluent_read(alone, 10) == VALUES
    until(lambda: alone.poll(0.1) is None and alone.committed([ck.TopicPartition(name, 0)])[0].offset == 10)
    alone.close()

    group = admin.describe_consumer_groups([name])[name].result()
    assert group.type.name.lower() == protocol and len(group.members) == 1, vars(group)
    consumer.close()
    assert [p.topic for p in events] == [name, name], events
    resource = ConfigResource("topic", name)
    assert admin.describe_configs([resource])[resource].result()["retention.ms"].value == "86400000"
    admin.delete_consumer_groups([name])[name].result()
    admin.delete_topics([name])[name].result()


def confluent_rebalance(protocol: str, assignor: str) -> None:
    name = f"rebalance-{protocol}-{assignor}"
    create(name, 2)
    config: dict[str, Any] = {"group.remote.assignor": assignor}
    if protocol == "classic":
        config = {"partition.assignment.strategy": assignor, "heartbeat.interval.ms": 200}

    def member(owned: set[int], leaving: Callable[[], bool]) -> None:
        consumer = confluent_consumer(name, protocol, config)
        consumer.subscribe(
            [name],
            on_assign=lambda _, given: owned.update(p.partition for p in given),
            on_revoke=lambda _, taken: owned.difference_update(p.partition for p in taken),
        )
        while not leaving():
            consumer.poll(0.1)
        consumer.close()
        owned.clear()

    take_turns(member)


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


def python_poll(consumer: Any) -> list[Any]:
    """Waits long for records, since kafka-python can lose a join that is answered between two polls."""
    return [record.value for records in consumer.poll(90_000).values() for record in records]


def python_consumer(group: str, **more: Any) -> Any:
    config = {"auto_offset_reset": "earliest", "enable_auto_commit": False, "heartbeat_interval_ms": 200} | more
    return kafka.KafkaConsumer(bootstrap_servers=BOOTSTRAP, group_id=group, **config)


def kafka_python() -> None:
    name = "kafka-python"
    create(name)
    producer = kafka.KafkaProducer(bootstrap_servers=BOOTSTRAP, acks="all", compression_type="gzip")
    offsets: list[int] = []
    for i, value in enumerate(VALUES):
        producer.send(name, value, timestamp_ms=FIRST_TIME + 10 * i).add_callback(lambda written: offsets.append(written.offset))
    producer.flush(90)
    producer.close()
    assert offsets == list(range(10)), offsets

    partition = kafka.TopicPartition(name, 0)
    consumer = python_consumer(name)
    consumer.subscribe(pattern=name + ".*")

    def poll() -> list[Any]:
        return python_poll(consumer)

    assert read(poll, 10) == VALUES
    consumer.commit()
    assert consumer.committed(partition) == 10
    consumer.seek(partition, consumer.offsets_for_times({partition: FIRST_TIME + 35})[partition].offset)
    assert read(poll, 6) == VALUES[4:]
    consumer.seek_to_beginning(partition)
    assert read(poll, 10) == VALUES
    consumer.commit_async({partition: kafka.OffsetAndMetadata(3)})
    until(lambda: not consumer.poll(100) and consumer.committed(partition) == 3)
    consumer.close()

    consumer = python_consumer(name + "-alone", enable_auto_commit=True, auto_commit_interval_ms=100)
    consumer.assign([partition])
    assert read(poll, 10) == VALUES
    until(lambda: not consumer.poll(100) and consumer.committed(partition) == 10)
    consumer.close()

    own_admin = kafka.KafkaAdminClient(bootstrap_servers=BOOTSTRAP)
    assert name in own_admin.list_topics()
    own_admin.delete_topics([name])
    own_admin.close()


def python_rebalance(assignor: type) -> None:
    name = "rebalance-" + assignor.__name__
    create(name, 2)
    producer = ck.Producer(CONFIG)
    for index in range(2):
        producer.produce(name, VALUES[0], partition=index)
    assert producer.flush(90) == 0

    def member(owned: set[int], leaving: Callable[[], bool]) -> None:
        class Listener(kafka.ConsumerRebalanceListener):  # type: ignore[misc]
            def on_partitions_assigned(self, assigned: Any) -> None:
                owned.update(p.partition for p in assigned)

            def on_partitions_revoked(self, revoked: Any) -> None:
                owned.difference_update(p.partition for p in revoked)

        consumer = python_consumer(name, partition_assignment_strategy=[assignor], fetch_max_wait_ms=50)
        consumer.subscribe([name], listener=Listener())
        while not leaving():
            assert python_poll(consumer)
            consumer.seek_to_beginning()
            time.sleep(0.1)
        consumer.close()
        owned.clear()

    take_turns(member)


SCENARIOS: list[partial[None]] = [
    *(partial(confluent_group, protocol) for protocol in ("classic", "consumer")),
    *(partial(confluent_rebalance, "classic", assignor) for assignor in ("range", "roundrobin", "cooperative-sticky")),
    *(partial(confluent_rebalance, "consumer", assignor) for assignor in ("uniform", "range")),
    partial(confluent_transactions),
    partial(kafka_python),
    *(
        partial(python_rebalance, assignor)
        for assignor in (RangePartitionAssignor, RoundRobinPartitionAssignor, StickyPartitionAssignor, CooperativeStickyAssignor)
    ),
]
with ThreadPoolExecutor(len(SCENARIOS)) as scenario_pool:
    for scenario, outcome in [(s, scenario_pool.submit(s)) for s in SCENARIOS]:
        outcome.result()
        print("ok", scenario.func.__name__, *scenario.args)
