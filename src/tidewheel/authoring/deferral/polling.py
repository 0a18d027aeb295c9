"""Running a trigger as far as its next sleep, where the job ends and the engine does the waiting.

A coroutine cannot be stored, so each poll starts the trigger afresh and passes through the sleeps that it has already
had. That lets it get past a sleep which comes before its first look, and lets a loop count its rounds.
"""

import asyncio
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from types import FrameType
from typing import Any, NamedTuple

from tidewheel.authoring.deferral.triggers import BaseTrigger, TriggerEvent
from tidewheel.authoring.exceptions import AirflowException

Mark = tuple[str, str]
"""Names a sleep: where it is in the code, and the counters that the trigger held there."""

_ROUNDS_COUNTED = 32
"""Passing through earlier rounds repeats their looks, so past this many a loop's counters are ignored."""
_POLLERS = ("airflow.providers.", "aiobotocore.waiter")


class _Unwind(BaseException):
    """Raised in a trigger's sleep. Cancelling would not do: some take that for an order to stop the job they watch."""


class Sleep(NamedTuple):
    seconds: float
    mark: Mark


def poll(trigger: BaseTrigger, slept: Collection[Mark]) -> TriggerEvent | Sleep:
    loop = _Loop(trigger, slept)
    with asyncio.Runner(loop_factory=lambda: loop) as runner:
        return runner.run(_first_event(trigger, loop))


def remembered(slept: Collection[Mark], sleep: Sleep) -> list[Mark]:
    marks = {*slept, sleep.mark}
    if len(marks) > _ROUNDS_COUNTED or any(not counters for _, counters in marks):
        marks = {(place, "") for place, _ in marks}
    return sorted(marks)


async def _first_event(trigger: BaseTrigger, loop: "_Loop") -> TriggerEvent | Sleep:
    loop.main = asyncio.current_task()
    events: Any = trigger.run()
    try:
        async for event in events:
            return loop.sleep or event
        raise AirflowException(f"{type(trigger).__name__} ended without an event. Make its run() yield a TriggerEvent.")
    except BaseException:
        if loop.sleep is None:
            raise
        return loop.sleep
    finally:
        loop.main = None
        with suppress(Exception):
            await events.aclose()
        if loop.sleep is None:
            await trigger.cleanup()


class _Loop(asyncio.SelectorEventLoop):
    main: asyncio.Task[Any] | None = None
    sleep: Sleep | None = None

    def __init__(self, trigger: BaseTrigger, slept: Collection[Mark]) -> None:
        super().__init__()
        self._trigger, self._slept = trigger, set(slept)

    def call_later(self, delay: float, *args: Any, **kwargs: Any) -> asyncio.TimerHandle:  # type: ignore[override]
        caller = sys._getframe(1)
        if caller.f_code is asyncio.sleep.__code__ and asyncio.current_task(self) is self.main:
            frames = list(_awaiting(caller))
            if self._is_own(frames[0]):
                place, counters = mark = self._mark(frames)
                if had := self._slept & {mark, (place, "")}:
                    self._slept -= had
                    delay = 0
                elif self.sleep is None:
                    self.sleep = Sleep(delay, (place, counters))
                    raise _Unwind
        return super().call_later(delay, *args, **kwargs)

    def _is_own(self, frame: FrameType) -> bool:
        """A library that sleeps between retries is in the middle of a request, which must not be cut short."""
        module: str = frame.f_globals.get("__name__", "")
        packages = {cls.__module__.partition(".")[0] for cls in type(self._trigger).__mro__}
        return module.startswith(_POLLERS) or module.partition(".")[0] in packages or not _in_library(frame)

    def _mark(self, frames: list[FrameType]) -> Mark:
        place = " ".join(f"{frame.f_code.co_name}:{frame.f_lineno}" for frame in frames)
        scopes = [vars(self._trigger), *(frame.f_locals for frame in frames)]
        return place, str([value for scope in scopes for value in scope.values() if type(value) is int])


def _awaiting(sleep: FrameType) -> Iterator[FrameType]:
    frame = sleep.f_back
    while frame and frame.f_code is not _first_event.__code__:
        yield frame
        frame = frame.f_back


def _in_library(frame: FrameType) -> bool:
    return "/site-packages/" in frame.f_code.co_filename or frame.f_code.co_filename.startswith("/var/task/")
