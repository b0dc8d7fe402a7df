"""Writes a record and reads it back, with both Python clients and by each way of logging in."""

import sys
import uuid
from typing import Any

import confluent_kafka
import kafka

sasl_address, mutual_address, ca_file, certificate_file, password = sys.argv[1:]
PATIENCE_S = 60


def with_librdkafka(mechanism: str | None, value: bytes) -> object:
    settings: dict[str, Any] = {"ssl.ca.location": ca_file}
    if mechanism:
        settings |= {"bootstrap.servers": sasl_address, "security.protocol": "SASL_SSL", "sasl.mechanism": mechanism}
        settings |= {"sasl.username": "app", "sasl.password": password}
    else:
        settings |= {"bootstrap.servers": mutual_address, "security.protocol": "SSL"}
        settings |= {"ssl.certificate.location": certificate_file, "ssl.key.location": certificate_file}
    producer = confluent_kafka.Producer(settings)
    written: list[Any] = []
    producer.produce("orders", value, on_delivery=lambda error, record: written.append(record.offset()))
    producer.flush(PATIENCE_S)
    consumer = confluent_kafka.Consumer(settings | {"group.id": "app-python", "fetch.wait.max.ms": 10})
    consumer.assign([confluent_kafka.TopicPartition("orders", 0, written[0])])
    record = consumer.poll(PATIENCE_S)
    consumer.close()
    return record.value() if record else None


def with_kafka_python(mechanism: str | None, value: bytes) -> object:
    settings: dict[str, Any] = {"ssl_cafile": ca_file}
    if mechanism:
        settings |= {"bootstrap_servers": sasl_address, "security_protocol": "SASL_SSL", "sasl_mechanism": mechanism}
        settings |= {"sasl_plain_username": "app", "sasl_plain_password": password}
    else:
        settings |= {"bootstrap_servers": mutual_address, "security_protocol": "SSL"}
        settings |= {"ssl_certfile": certificate_file, "ssl_keyfile": certificate_file}
    producer = kafka.KafkaProducer(**settings)
    offset = producer.send("orders", value).get(PATIENCE_S).offset
    producer.close()
    consumer = kafka.KafkaConsumer(**settings, consumer_timeout_ms=PATIENCE_S * 1000)
    partition = kafka.TopicPartition("orders", 0)
    consumer.assign([partition])
    consumer.seek(partition, offset)
    read = next(consumer).value
    consumer.close()
    return read


for round_trip in (with_librdkafka, with_kafka_python):
    for way in ("PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", None):
        sent = uuid.uuid4().bytes
        assert round_trip(way, sent) == sent
        print(round_trip.__name__, way, "read back")
