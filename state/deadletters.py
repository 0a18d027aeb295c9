"""What becomes of a message that fails on SQS: it comes back later, and in the end waits in a dead-letter queue."""

import json
from base64 import b64decode
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import msgspec
from msgspec import Struct

from tidewheel.engine.timing import as_date
from tidewheel.model.deadletters import DeadLetter, Verdict
from tidewheel.state.clients import Clients, Refused

RECEIVES = 12
"""A message that fails comes back after 2 s, then 4 s and so on, so it outlasts an outage of over half an hour."""
TAG = "tidewheel"
"""The message attribute that holds a `_Tag`."""
_LONGEST_PAUSE = 900
_HIDDEN = 120
"""Seconds for which a dead letter is out of sight if whoever was looking at it dies."""

Record = Mapping[str, Any]
"""A message as Lambda delivers it."""


class Lane(NamedTuple):
    name: str
    url: str
    dead_url: str


class _Tag(Struct, frozen=True, omit_defaults=True):
    id: str
    """SQS gives each copy of a message a new id, and the first is what tells a replay from news."""
    cause: str | None = None


def first_id(record: Record) -> str:
    return _tag((record.get("messageAttributes") or {}).get(TAG, {}).get("stringValue"), record["messageId"]).id


class SqsDeadLetters:
    def __init__(self, clients: Clients, *lanes: Lane) -> None:
        self._clients = clients
        self._lanes = lanes

    def postpone(self, record: Record) -> None:
        """Bring a message back soon, rather than when its visibility timeout ends."""
        seconds = min(2 ** int(record["attributes"]["ApproximateReceiveCount"]), _LONGEST_PAUSE)
        url, receipt = self._lane_of(record).url, record["receiptHandle"]
        self._sqs("change_message_visibility", QueueUrl=url, ReceiptHandle=receipt, VisibilityTimeout=seconds)

    def bury(self, record: Record, cause: str) -> None:
        """SQS would move the message too, in the end, but could not say why."""
        attributes = {
            name: {"DataType": given["dataType"]}
            | (
                {"BinaryValue": b64decode(given["binaryValue"])}
                if given["dataType"].startswith("Binary")
                else {"StringValue": given["stringValue"]}
            )
            for name, given in (record.get("messageAttributes") or {}).items()
        }
        self._copy(self._lane_of(record).dead_url, record["body"], attributes, _Tag(first_id(record), cause[:2000]))

    def sift(self, judge: Callable[[DeadLetter], Verdict]) -> None:
        from concurrent.futures import ThreadPoolExecutor

        with ThreadPoolExecutor() as pool:
            list(pool.map(lambda lane: self._sift(lane, judge), self._lanes))

    def _sift(self, lane: Lane, judge: Callable[[DeadLetter], Verdict]) -> None:
        """SQS shows a message only by hiding it, so those that stay are held until all have been seen."""
        held: dict[str, str] = {}
        judged: set[str] = set()
        verdict: Verdict = "keep"
        try:
            while verdict != "stop" and (fresh := self._receive(lane, held)):
                done = []
                for message in fresh:
                    attributes = message.get("MessageAttributes", {})
                    tag = _tag(attributes.get(TAG, {}).get("StringValue"), message["MessageId"])
                    if tag.id in judged:
                        continue
                    judged.add(tag.id)
                    at = as_date(int(message["Attributes"]["SentTimestamp"]))
                    verdict = judge(DeadLetter(tag.id, lane.name, at, tag.cause, message["Body"]))
                    if verdict == "redrive":
                        self._copy(lane.url, message["Body"], attributes, _Tag(tag.id))
                    if verdict in ("redrive", "discard"):
                        done.append(held.pop(message["MessageId"]))
                self._each("delete_message_batch", lane, done)
        finally:
            self._each("change_message_visibility_batch", lane, list(held.values()), VisibilityTimeout=0)

    def _receive(self, lane: Lane, held: dict[str, str]) -> list[Any]:
        messages = self._sqs(
            "receive_message",
            QueueUrl=lane.dead_url,
            MaxNumberOfMessages=10,
            VisibilityTimeout=_HIDDEN,
            WaitTimeSeconds=1,  # Without a wait, SQS asks only some of its servers.
            MessageAttributeNames=["All"],
            MessageSystemAttributeNames=["SentTimestamp"],
        ).get("Messages", ())
        fresh = [message for message in messages if message["MessageId"] not in held]
        held.update({message["MessageId"]: message["ReceiptHandle"] for message in messages})
        return fresh

    def _copy(self, url: str, body: str, attributes: Mapping[str, Any], tag: _Tag) -> None:
        ours = {TAG: {"DataType": "String", "StringValue": json.dumps(msgspec.to_builtins(tag))}}
        try:
            self._sqs("send_message", QueueUrl=url, MessageBody=body, MessageAttributes={**attributes, **ours})
        except Refused as refusal:
            if refusal.code != "InvalidParameterValue":
                raise
            # It has ten attributes already, or is as long as a message can be.
            self._sqs("send_message", QueueUrl=url, MessageBody=body, MessageAttributes=attributes)

    def _each(self, operation: str, lane: Lane, receipts: list[str], **fields: int) -> None:
        for start in range(0, len(receipts), 10):
            batch = enumerate(receipts[start : start + 10])
            entries = [{"Id": str(number), "ReceiptHandle": receipt, **fields} for number, receipt in batch]
            # An entry that fails leaves a dead letter to be seen again, which loses nothing.
            self._sqs(operation, QueueUrl=lane.dead_url, Entries=entries)

    def _lane_of(self, record: Record) -> Lane:
        name = record["eventSourceARN"].rpartition(":")[2]
        for lane in self._lanes:
            if lane.url.endswith(f"/{name}"):
                return lane
        raise Refused(f"{name} is not one of this stack's queues.")

    def _sqs(self, operation: str, **parameters: Any) -> Any:
        return self._clients.call("sqs", operation, **parameters)


def _tag(text: str | None, message_id: str) -> _Tag:
    try:
        return msgspec.json.decode(text or "", type=_Tag)
    except msgspec.DecodeError:
        return _Tag(message_id)
