"""Things that happen outside a DAG, and how a DAG says which of them start it."""

from typing import Any, Literal

from msgspec import Struct

EventKind = Literal["file", "message", "webhook", "change", "asset"]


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
