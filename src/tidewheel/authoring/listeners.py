"""Schedules that start a run when something happens. Its events are in `dag_run.conf["events"]`."""

import re
from datetime import timedelta
from typing import ClassVar

from tidewheel import limits
from tidewheel.authoring.arguments import seconds, whole
from tidewheel.authoring.exceptions import DefinitionError
from tidewheel.model.events import EventKind, Listener


class OnEvent:
    """With a `window`, the events that follow the first within that time share a run, up to `max_events`."""

    kind: ClassVar[EventKind]
    _mistakes: ClassVar[dict[str, str]] = {
        r"\{[^{}]*,[^{}]*\}": "Braces offer no choice in a glob. List one listener for each in the schedule.",
        r"^(arn:|https://)": "Write the name alone, and give the ARN to the stack as an option.",
    }
    """Patterns that no event would ever match, each with its remedy."""

    def __init__(self, source: str, *, window: timedelta | None = None, max_events: int | None = None) -> None:
        self.pattern = source
        self.window = window
        self.max_events = max_events
        self.origin = ""

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.pattern!r})"

    def listener(self) -> Listener:
        if not isinstance(self.pattern, str) or not self.pattern.strip():
            raise DefinitionError(f"{self!r} names nothing to listen to. Pass a name or a pattern, as text.")
        for mistake, remedy in self._mistakes.items():
            if re.search(mistake, self.pattern):
                raise DefinitionError(f"{self!r} would match nothing. {remedy}")
        window = seconds("window", self.window) or 0
        if window < 0:
            raise DefinitionError(f"The window of {self!r} is negative. Pass a positive timedelta.")
        most = None if self.max_events is None else whole("max_events", self.max_events, 1)
        if most is not None and not window:
            raise DefinitionError(f"max_events caps a window, and {self!r} has none. Add window=timedelta(...).")
        if most is not None and most > limits.EVENTS_PER_RUN:
            raise DefinitionError(f"A run takes at most {limits.EVENTS_PER_RUN:,} events. Lower max_events.")
        return Listener(self.kind, self.pattern, self.origin, window, most)


class OnFile(OnEvent):
    """A file arrives in the inbox, or in `bucket`. In the glob, `*` stays within a folder and `**` does not."""

    kind = "file"
    _mistakes = OnEvent._mistakes | {
        r"^(\.{0,2}/|s3://)": (
            "Write the key within the bucket, such as 'orders/*.csv', and name any bucket other than the inbox with "
            "bucket=."
        ),
        r"/$": "End it with * for the files in that folder, or with ** for all below it.",
    }

    def __init__(
        self, glob: str, *, window: timedelta | None = None, max_events: int | None = None, bucket: str | None = None
    ) -> None:
        super().__init__(glob, window=window, max_events=max_events)
        self.origin = bucket or ""

    def listener(self) -> Listener:
        if not (isinstance(self.origin, str) and re.fullmatch(r"[\w.-]*", self.origin)):
            raise DefinitionError(f"bucket is {self.origin!r}. Pass its name alone, and put any folder in the glob.")
        return super().listener()


class OnMessage(OnEvent):
    """A message arrives on a queue or topic."""

    kind = "message"


class OnWebhook(OnEvent):
    """The hook of this name is called."""

    kind = "webhook"
    _mistakes = OnEvent._mistakes | {
        r"(?a)[^\w.*?!\[\]-]": "A hook's name has only letters, digits, dashes, dots and underscores."
    }

    def __init__(self, name: str, *, window: timedelta | None = None, max_events: int | None = None) -> None:
        super().__init__(name, window=window, max_events=max_events)


class OnChange(OnEvent):
    """A row changes in a table or stream."""

    kind = "change"
