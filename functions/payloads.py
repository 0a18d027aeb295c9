"""The events in a batch from a user's own queue, topic or stream. No content makes a reader fail."""

from base64 import b64decode
from collections.abc import Callable, Iterator
from typing import Any
from uuid import uuid4

from aws_lambda_powertools.utilities.data_classes import DynamoDBStreamEvent, KafkaEvent, KinesisStreamEvent, SQSEvent
from aws_lambda_powertools.utilities.data_classes.rabbit_mq_event import RabbitMQEvent
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from msgspec.structs import replace

from tidewheel.engine.keys import digest
from tidewheel.errors import BadInput
from tidewheel.functions import changes
from tidewheel.model import lineage
from tidewheel.model.events import Event, body_of
from tidewheel.state.deadletters import TAG, first_id

Payload = dict[str, Any]


def events_in(payload: Payload) -> list[Event]:
    source = payload.get("eventSource") or payload["Records"][0]["eventSource"]
    if source not in _READERS:
        raise BadInput(f"Tidewheel does not read events from {source}. It reads {', '.join(_READERS)}.")
    return list(_READERS[source](payload))


def is_only_copy(event: Event) -> bool:
    """A queue forgets what has been read from it, while a bucket, a topic or a stream does not."""
    return event.kind == "message" and event.data["via"] in ("sqs", "rabbitmq")


def sqs_message(record: SQSRecord, queue: str) -> Event:
    given = record.get("messageAttributes") or {}
    attributes = {
        name: each.get("stringValue") or each.get("binaryValue") for name, each in given.items() if name != TAG
    }
    message = _message(first_id(record.raw_event), "sqs", queue, record.body.encode(), attributes=attributes)
    return replace(message, depth=lineage.depth_in(record.attributes.aws_trace_header))


def _sqs(payload: Payload) -> Iterator[Event]:
    for record in SQSEvent(payload).records:
        yield sqs_message(record, record.event_source_arn.rpartition(":")[2])


def _kafka(payload: Payload) -> Iterator[Event]:
    batch = KafkaEvent(payload)
    for record in batch.records:
        # The time too, since a topic that is made again, or another cluster's of the same name, reuses offsets.
        place = digest(batch.event_source_arn, record.topic, record.partition, record.offset, record.timestamp)
        headers = {name: _text(value) for header in record.get("headers") or () for name, value in header.items()}
        key = None if record.key is None else _text(record.decoded_key)
        content = None if record.get("value") is None else record.decoded_value
        facts = {"key": key, "partition": record.partition, "offset": record.offset, "attributes": headers}
        yield from _with_change(_message(place, "kafka", record.topic, content, **facts))


def _kinesis(payload: Payload) -> Iterator[Event]:
    for record in KinesisStreamEvent(payload).records:
        place, stream = digest(record.event_source_arn, record.event_id), record.event_source_arn.split("/")[1]
        facts = {"key": record.kinesis.partition_key, "sequence": record.kinesis.sequence_number}
        yield from _with_change(_message(place, "kinesis", stream, record.kinesis.data_as_bytes(), **facts))


def _rabbitmq(payload: Payload) -> Iterator[Event]:
    batch = RabbitMQEvent(payload)
    for address, messages in batch.rmq_messages_by_queue.items():
        queue = address.rpartition("::")[0]  # The virtual host follows.
        for message in messages:
            properties, content = message.basic_properties, message.get("data") or ""
            # Without an id nothing tells a redelivery from a second message that says the same, and both must run.
            name = digest(batch.event_source_arn, address, properties.get("messageId") or uuid4(), content)
            headers = {
                header: _text(value["bytes"]) if isinstance(value, dict) and "bytes" in value else value
                for header, value in (properties.get("headers") or {}).items()
            }
            yield _message(name, "rabbitmq", queue, b64decode(content), attributes=headers)


def _dynamodb(payload: Payload) -> Iterator[Event]:
    for record in DynamoDBStreamEvent(payload).records:
        arn = record["eventSourceARN"]
        change = changes.of_dynamodb(arn.split("/")[1], record)
        data = {"type": "change", "via": "dynamodb", "source": change["table"], **change}
        yield Event(digest(arn, record.event_id), "change", change["table"], data)


_READERS: dict[str, Callable[[Payload], Iterator[Event]]] = {
    "aws:sqs": _sqs,
    "aws:kafka": _kafka,
    "SelfManagedKafka": _kafka,
    "aws:kinesis": _kinesis,
    "aws:rmq": _rabbitmq,
    "aws:dynamodb": _dynamodb,
}


def _message(name: str, via: str, source: str, content: bytes | None, **facts: Any) -> Event:
    body = {"body": None} if content is None else body_of(content)
    return Event(name, "message", source, {"type": "message", "via": via, "source": source, **body, **facts})


def _with_change(message: Event) -> Iterator[Event]:
    """A record that tells of a changed row is heard both ways: by its stream's name, and by its table's."""
    yield message
    if change := changes.in_message(message.data["body"]):
        data = {"type": "change", "via": message.data["via"], "source": message.subject, **change}
        yield Event(message.id, "change", change["table"], data)


def _text(octets: Any) -> str:
    """Java's bytes are signed, and a header may be null."""
    return bytes(octet & 0xFF for octet in octets or ()).decode(errors="backslashreplace")
