"""Copies a topic in transactions, and aborts every fifth. Arguments: bootstrap, input, output."""

import itertools
import sys
import traceback

from confluent_kafka import Consumer, KafkaException, Message, Producer, TopicPartition


def first_offsets(messages: list[Message], topic: str) -> list[TopicPartition]:
    firsts = {m.partition() or 0: m.offset() or 0 for m in reversed(messages)}
    return [TopicPartition(topic, partition, offset) for partition, offset in firsts.items()]


def main(bootstrap: str, source: str, output: str) -> None:
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": output})
    producer.init_transactions()
    consumer = Consumer(
        {
            "bootstrap.servers": bootstrap,
            "group.id": output,
            "group.instance.id": "only",
            "enable.auto.commit": False,
            "auto.offset.reset": "earliest",
        }
    )
    consumer.subscribe([source])
    transactions = itertools.count(1)
    while True:
        messages = [m for m in consumer.consume(500, 0.1) if not m.error()]
        if not messages:
            continue
        try:
            producer.begin_transaction()
            for message in messages:
                producer.produce(output, message.value(), message.key())
            positions = consumer.position(consumer.assignment())
            producer.send_offsets_to_transaction(positions, consumer.consumer_group_metadata())
            if next(transactions) % 5:
                producer.commit_transaction()
                continue
            producer.flush()
        except KafkaException:
            # If it was fatal, the abort raises too.
            traceback.print_exc()
        producer.abort_transaction()
        for first in first_offsets(messages, source):
            consumer.seek(first)


if __name__ == "__main__":
    main(*sys.argv[1:])
