"""What a message on the events queue means. Each source has one reader here, and a sample in events/."""

from collections.abc import Callable, Sequence
from typing import Any
from urllib.parse import unquote_plus

import msgspec
from aws_lambda_powertools.utilities.data_classes import S3Event, S3EventBridgeNotificationEvent
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from msgspec import Struct
from msgspec.structs import replace

from tidewheel.engine.keys import digest
from tidewheel.engine.messages import Relay, Wake
from tidewheel.functions import payloads
from tidewheel.model.events import Event
from tidewheel.state import buckets
from tidewheel.state.deployment import Deployment


class DagsChanged(Struct, frozen=True):
    pass


Meaning = Wake | Relay | Event | DagsChanged
Reader = Callable[[Any, Deployment], Sequence[Meaning] | None]
"""Given a message's JSON, returns None if it is from another source."""


def read(record: SQSRecord, deployment: Deployment) -> Sequence[Meaning]:
    message = payloads.sqs_message(record, "events")
    for reader in _READERS:
        try:
            meanings = reader(message.data["body"], deployment)
        except (LookupError, TypeError, ValueError, AttributeError):
            continue  # Users may send any JSON, including some that begins like another source's.
        if meanings is not None:
            return [replace(each, depth=message.depth) if isinstance(each, Event) else each for each in meanings]
    return [message]


def _control(body: Any, _: Deployment) -> Sequence[Meaning] | None:
    return [msgspec.convert(body, Wake | Relay)]


def _s3_test(body: Any, _: Deployment) -> Sequence[Meaning] | None:
    """S3 sends this when a notification is set up."""
    return [] if body["Event"] == "s3:TestEvent" and body["Service"] == "Amazon S3" else None


def _s3_notification(body: Any, deployment: Deployment) -> Sequence[Meaning] | None:
    """From the stack's own buckets."""
    records, inbox = list(S3Event(body).records), deployment.resources.inbox_bucket
    senders = {record.s3.bucket.name for record in records}
    if senders == {deployment.resources.dags_bucket}:
        return [DagsChanged()]
    if senders != {inbox}:
        return None
    files = []
    for record in records:
        file = record.s3.get_object
        if record.event_name.startswith("ObjectCreated") and not buckets.is_folder(key := unquote_plus(file.key)):
            facts = {"size": file.size, "etag": file.etag, "version_id": file.version_id, "time": record.event_time}
            data = {"type": "file", "bucket": inbox, "key": key, **facts}
            files.append(Event(_upload(file.key, file.version_id, file.sequencer), "file", key, data))
    return files


def _s3_through_eventbridge(body: Any, deployment: Deployment) -> Sequence[Meaning] | None:
    """From buckets that the stack does not own."""
    event, resources = S3EventBridgeNotificationEvent(body), deployment.resources
    if event.source != "aws.s3":
        return None
    bucket, file = event.detail.bucket.name, event.detail.object
    sent = file["key"]  # Some releases of Powertools decode `file.key`.
    spellings = dict.fromkeys((sent, unquote_plus(sent)))
    if bucket == resources.dags_bucket and any(key.startswith(resources.dags_prefix) for key in spellings):
        return [DagsChanged()]
    if event.detail_type != "Object Created":
        return []
    # AWS does not say whether these keys are encoded, and reports differ. Where it matters, the bucket knows.
    existing = (key for key in spellings if len(spellings) == 1 or buckets.exists(deployment.clients, bucket, key))
    key, version = next(existing, sent), file.get("version-id")
    facts = {"size": file.size, "etag": file.etag, "version_id": version, "time": event.time}
    data = {"type": "file", "bucket": bucket, "key": key, **facts}
    upload = _upload(sent, version, file.sequencer)
    return [] if buckets.is_folder(key) else [Event(upload, "file", key, data, origin=bucket)]


_READERS: tuple[Reader, ...] = (_control, _s3_notification, _s3_through_eventbridge, _s3_test)


def _upload(key: str, version: str | None, sequencer: str) -> str:
    # While versioning is suspended, every upload has the version "null".
    return digest(key, sequencer if version in (None, "null") else version)
