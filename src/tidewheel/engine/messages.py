"""What travels on the queues. A message is a hint: the table says what is to be done."""

import json
from typing import Literal

import msgspec
from msgspec import Struct

from tidewheel.engine.ports import Channel, Envelope
from tidewheel.engine.records import Record, Ref


class _Message(Struct, frozen=True, omit_defaults=True, tag_field="tidewheel", tag=str.lower):
    def encode(self) -> str:
        # SQS refuses some characters, so escape all but ASCII.
        return json.dumps(msgspec.to_builtins(self), separators=(",", ":"))

    def envelope(self, channel: Channel, delay: int = 0) -> Envelope:
        return Envelope(channel, self.encode(), max(delay, 0))


class Work(_Message, frozen=True):
    """A run may have tasks to start."""

    dag_id: str
    run_id: str
    lane: int = 0
    """The lane to try first, so that workers woken together do not collide."""
    task: tuple[int, int] | None = None
    """The node and map index to try first."""
    turn: int | None = None
    """Ends the wait that `task` began on this turn."""
    wave: int = 0
    """The worker of wave 0 wakes a few of wave 1 at once. Both wake wave 2 if their task is slow. It ends there."""


class Adopt(_Message, frozen=True):
    """Given to a container as it starts: take over this claim."""

    dag_id: str
    run_id: str
    task: Ref
    token: str
    before: Record
    """The record that the claim replaced, which says whether a wait is being resumed."""


class Wake(_Message, frozen=True):
    """An item may be owed something: a run its repair, a DAG its next run, a window its closing."""

    partition: str
    sort: str
    due: int | None = None
    """Makes this a timer, which is void once the item's due time has moved."""


class Publish(_Message, frozen=True):
    """The DAG folder may have changed."""

    noticed: int
    """When. Of the messages from a burst of uploads, only the last is acted on."""


class Relay(_Message, frozen=True):
    """An event that could not be stored as it arrived. Unlike the other messages, this is the only copy."""

    event: bytes
    """Stashed JSON."""


class Alert(_Message, frozen=True):
    kind: Literal[
        "run_failed",
        "sla_miss",
        "sensor_timeout",
        "callback_failed",
        "broken_file",
        "loop",
        "partition",
        "paused",
        "dead_letter",
    ]
    subject: str
    text: str


Message = Work | Wake | Publish | Alert
decode = msgspec.json.Decoder(Message).decode
decode_adopt = msgspec.json.Decoder(Adopt).decode
