"""BaseTrigger and its events, and the triggers that wait for a time."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from tidewheel.authoring import dates
from tidewheel.authoring.context import current
from tidewheel.authoring.logs import LoggingMixin


class TriggerEvent:
    def __init__(self, payload: Any = None) -> None:
        self.payload = payload

    def __eq__(self, other: object) -> bool:
        return isinstance(other, TriggerEvent) and other.payload == self.payload

    def __repr__(self) -> str:
        return f"TriggerEvent<{self.payload!r}>"


class BaseTaskEndEvent(TriggerEvent):
    """Ends the task without calling it again."""

    def __init__(self, *, xcoms: dict[str, Any] | None = None) -> None:
        super().__init__()
        self.xcoms = xcoms or {}


class TaskSuccessEvent(BaseTaskEndEvent): ...


class TaskFailedEvent(BaseTaskEndEvent): ...


class TaskSkippedEvent(BaseTaskEndEvent): ...


@dataclass
class StartTriggerArgs:
    trigger_cls: str
    next_method: str
    trigger_kwargs: dict[str, Any] | None = None
    next_kwargs: dict[str, Any] | None = None
    timeout: timedelta | None = None


class BaseTrigger(LoggingMixin):
    """Subclass it, and define `serialize` and `run`."""

    task_instance: Any = None
    trigger_id: int | None = None

    def __init__(self, **kwargs: Any) -> None: ...

    def serialize(self) -> tuple[str, dict[str, Any]]:
        raise NotImplementedError(f"{type(self).__name__} must define serialize(self).")

    def run(self) -> AsyncIterator[TriggerEvent]:
        raise NotImplementedError(f"{type(self).__name__} must define async run(self).")

    async def cleanup(self) -> None:
        """Called once the trigger has fired or failed."""

    async def on_kill(self) -> None:
        """Called when the task's `execution_timeout` passes, to end whatever the trigger waits for."""


def engine_now() -> datetime:
    """The time by which waits are measured. Tests make it virtual."""
    return (current[-1]["ti"].job.now if current else None) or dates.utcnow()


class DateTimeTrigger(BaseTrigger):
    def __init__(self, moment: datetime, *, end_from_trigger: bool = False) -> None:
        if not isinstance(moment, datetime) or moment.tzinfo is None:
            raise ValueError(f"The moment is {moment!r}. Pass a datetime with a time zone.")
        self.moment, self.end_from_trigger = dates.plain_utc(moment), end_from_trigger

    def serialize(self) -> tuple[str, dict[str, Any]]:
        return f"{__name__}.DateTimeTrigger", {"moment": self.moment, "end_from_trigger": self.end_from_trigger}

    async def run(self) -> AsyncIterator[TriggerEvent]:
        import asyncio

        if (seconds := (self.moment - engine_now()).total_seconds()) > 0:
            await asyncio.sleep(seconds)
        yield TaskSuccessEvent() if self.end_from_trigger else TriggerEvent(dates.rich(self.moment))


class TimeDeltaTrigger(DateTimeTrigger):
    def __init__(self, delta: timedelta, *, end_from_trigger: bool = False) -> None:
        super().__init__(engine_now() + delta, end_from_trigger=end_from_trigger)
