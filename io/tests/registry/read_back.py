"""Reads topics with Confluent's deserializers, and prints each record as a line of JSON.

Usage: read_back.py BOOTSTRAP_SERVERS REGISTRY_URL TOPIC...

Each topic must have one partition. Schemas come only from the registry, by the id in the record.
"""

import io
import json
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

from confluent_kafka import Consumer, Message, TopicPartition
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroDeserializer
from confluent_kafka.schema_registry.protobuf import ProtobufDeserializer
from confluent_kafka.schema_registry.serde import SchemaId
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory

PATIENCE_SECONDS = 60
BY_TOPIC_NAME = {"subject.name.strategy.type": "TOPIC"}


def records_of(consumer: Consumer, topic: str) -> Iterator[Message]:
    _, end = consumer.get_watermark_offsets(TopicPartition(topic, 0), PATIENCE_SECONDS)
    consumer.assign([TopicPartition(topic, 0, 0)])
    for _ in range(end):
        record = consumer.poll(PATIENCE_SECONDS)
        if record is None or record.error():
            sys.exit(f"cannot read {topic}: {record and record.error()}")
        yield record


def message_class(schema: str, indexes: list[int]) -> type:
    """Compiles a .proto file, and gives the message that a record's indexes point to."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "schema.proto").write_text(schema)
        protoc = [sys.executable, "-m", "grpc_tools.protoc", "-I.", "-ocompiled", "schema.proto"]
        subprocess.run(protoc, cwd=folder, check=True)
        files = descriptor_pb2.FileDescriptorSet.FromString(Path(folder, "compiled").read_bytes())
    file = files.file[0]
    names, messages = [file.package], file.message_type
    for index in indexes:
        names.append(messages[index].name)
        messages = messages[index].nested_type
    pool = descriptor_pool.DescriptorPool()
    pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(".".join(names)))


def decode(
    registry: SchemaRegistryClient, data: bytes | None, where: SerializationContext
) -> object:
    if data is None:
        return None
    # No text key of these tests begins with the magic byte.
    if data[0] != 0:
        return data.decode()
    schema = registry.get_schema(int.from_bytes(data[1:5], "big"))
    if schema.schema_type != "PROTOBUF":
        return AvroDeserializer(registry, conf=BY_TOPIC_NAME)(data, where)
    prefix = SchemaId("PROTOBUF")
    prefix.from_bytes(io.BytesIO(data))
    message_type = message_class(schema.schema_str, prefix.message_indexes)
    message = ProtobufDeserializer(message_type, BY_TOPIC_NAME)(data, where)
    return {message.DESCRIPTOR.full_name: json_format.MessageToDict(message)}


def main() -> None:
    servers, url, *topics = sys.argv[1:]
    registry = SchemaRegistryClient({"url": url})
    consumer = Consumer({"bootstrap.servers": servers, "group.id": "read-back"})
    for topic in topics:
        for record in records_of(consumer, topic):
            key = decode(registry, record.key(), SerializationContext(topic, MessageField.KEY))
            value = decode(
                registry, record.value(), SerializationContext(topic, MessageField.VALUE)
            )
            print(json.dumps([key, value], default=list))
    consumer.close()


if __name__ == "__main__":
    main()
