"""What a message on the events queue means. Each source has one reader here, and a sample in events/."""

import hashlib
from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from aws_lambda_powertools.utilities.data_classes import S3Event, S3EventBridgeNotificationEvent
from aws_lambda_powertools.utilities.data_classes.s3_event import S3EventRecord
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from msgspec import Struct

from tidewheel.engine.messages import Wake
from tidewheel.model.events import Event
from tidewheel.state.deployment import Resources


class DagsChanged(Struct, frozen=True):
    pass


Meaning = Wake | Event | DagsChanged
Reader = Callable[[Any, Resources], Sequence[Meaning] | None]
"""Given a message's JSON, returns None if it is from another source."""


def read(record: SQSRecord, resources: Resources) -> Sequence[Meaning]:
    try:
        body = msgspec.json.decode(record.body)
    except (msgspec.DecodeError, RecursionError):
        return [_user_message(record, record.body)]
    for reader in _READERS:
        try:
            meanings = reader(body, resources)
        except (LookupError, TypeError, ValueError, AttributeError):
            continue  # Users may send any JSON, including some that begins like another source's.
        if meanings is not None:
            return meanings
    return [_user_message(record, body)]


def _control(body: Any, _: Resources) -> Sequence[Meaning] | None:
    return [msgspec.convert(body, Wake)] if body["tidewheel"] == "wake" else None


def _s3_test(body: Any, resources: Resources) -> Sequence[Meaning] | None:
    """S3 sends this when a notification is set up."""
    return [] if body["Event"] == "s3:TestEvent" and body["Service"] == "Amazon S3" else None


def _s3_notification(body: Any, resources: Resources) -> Sequence[Meaning] | None:
    records = list(S3Event(body).records)
    buckets = {record.s3.bucket.name for record in records}
    if buckets == {resources.dags_bucket}:
        return [DagsChanged()]
    if buckets == {resources.inbox_bucket}:
        files = [_dropped_file(record) for record in records if record.event_name.startswith("ObjectCreated")]
        return [file for file in files if not file.subject.endswith("/")]
    return None


def _s3_through_eventbridge(body: Any, resources: Resources) -> Sequence[Meaning] | None:
    """From a DAG bucket that the stack does not own. The key is not needed: publishing lists the folder afresh."""
    event = S3EventBridgeNotificationEvent(body)
    return [DagsChanged()] if event.source == "aws.s3" and event.detail.bucket.name == resources.dags_bucket else None


_READERS: tuple[Reader, ...] = (_control, _s3_notification, _s3_through_eventbridge, _s3_test)


def _dropped_file(record: S3EventRecord) -> Event:
    bucket, file = record.s3.bucket.name, record.s3.get_object
    key = unquote_plus(file.key)
    # While versioning is suspended, every upload has the version "null".
    upload = file.sequencer if file.version_id in (None, "null") else file.version_id
    data = {
        "type": "file",
        "bucket": bucket,
        "key": key,
        "size": file.size,
        "etag": file.etag,
        "version_id": file.version_id,
        "time": record.event_time,
    }
    return Event(hashlib.sha256(f"{bucket}/{upload}/{key}".encode()).hexdigest()[:32], "file", key, data)


def _user_message(record: SQSRecord, body: Any) -> Event:
    return Event(record.message_id, "message", "events", {"type": "message", "source": "events", "body": body})
