"""Things that happen outside a DAG, and how a DAG says which of them start it."""

from base64 import b64encode
from typing import Any, Literal

import msgspec
from msgspec import Struct

EventKind = Literal["file", "message", "webhook", "change", "asset"]
_NESTING = 100


class Event(Struct, frozen=True, omit_defaults=True):
    id: str
    """The same for every delivery of this event, and for no other event."""
    kind: EventKind
    subject: str
    """What listeners match: a file's key, a queue or topic, a hook, a table or stream, an asset."""
    data: dict[str, Any]
    """What tasks find in `dag_run.conf["events"]`."""
    origin: str = ""
    """The bucket of a file that is not in the inbox."""
    depth: int = 0
    """How many runs caused one another on the way to this event."""


def body_of(content: bytes) -> dict[str, Any]:
    """How an event's data holds what was sent: as JSON if it is that, else as text, else in base 64."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        return {"body": None, "body_base64": b64encode(content).decode()}
    try:
        value = msgspec.json.decode(text)
    except (msgspec.DecodeError, RecursionError):
        return {"body": text}
    return {"body": value if _is_shallow(value) else text}


def _is_shallow(value: Any) -> bool:
    """Whether the code that copies, masks and renders a conf can walk this without running out of stack."""
    level = [value]
    for _ in range(_NESTING):
        holders = (each.values() if isinstance(each, dict) else each for each in level if isinstance(each, dict | list))
        if not (level := [inner for holder in holders for inner in holder]):
            return True
    return False


class Listener(Struct, frozen=True, omit_defaults=True):
    kind: EventKind
    pattern: str
    """A glob over subjects: `*` stays within a folder, `**` does not. Assets match exactly."""
    origin: str = ""
    window: float = 0
    """Seconds for which events gather into one run, counted from the first. At 0 each has its own run."""
    max_events: int | None = None


class AssetCondition(Struct, frozen=True):
    """Which assets must have been updated since the last run."""

    needs: Literal["all", "any"]
    of: tuple["str | AssetCondition", ...]
