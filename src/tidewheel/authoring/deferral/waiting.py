"""A deferred task's way from `defer`, through the polls of its trigger, to the method that takes the event."""

import functools
import math
import pickle
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pkgutil import resolve_name
from typing import Any

from tidewheel.authoring.arguments import seconds
from tidewheel.authoring.callbacks import call_each
from tidewheel.authoring.calling import finish
from tidewheel.authoring.context import Context
from tidewheel.authoring.deferral import triggers, unasked
from tidewheel.authoring.deferral.triggers import BaseTrigger, TriggerEvent, engine_now
from tidewheel.authoring.exceptions import (
    AirflowException,
    AirflowFailException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    Suspend,
    TaskDeferralTimeout,
    TaskDeferred,
)
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.sensors.memory import Memory, recall, store
from tidewheel.authoring.settings import conf
from tidewheel.model.jobs import Suspension

Step = Callable[[Context], Any]
_SHORTEST_SLEEP = 1
_SLOWEST_UNASKED = 60


@dataclass
class _Wait:
    path: str
    arguments: dict[str, Any]
    """`path` and `arguments` are the trigger, as it serializes itself."""
    method: str
    keywords: dict[str, Any]
    began: datetime
    timeout: float | None
    kept: dict[str, bytes] | None
    """For a task that did not ask to be deferred, what it had put on `self`; None for any other."""
    attempts: int | None
    """How many looks an AWS waiter may take in all."""
    polls: int = 0
    slept: list[tuple[str, str]] = field(default_factory=list)

    def trigger(self, context: Context, **changes: Any) -> BaseTrigger:
        trigger: BaseTrigger = resolve_name(self.path)(**self.arguments | changes)
        trigger.task_instance = context["ti"]
        return trigger


class Deferral:
    """Made for each job of a try. If the try is deferred, this polls, and raises `Suspend` until there is an event."""

    def __init__(self, task: BaseOperator, context: Context) -> None:
        self._task, self._context = task, context
        self._wait = recall(context["ti"].job.memo, _Wait)
        self._memory: Memory | None = None
        if self._wait.kept is not None if self._wait else unasked.applies(task):
            unasked.prepare(task)
            self._memory = Memory(task, (self._wait and self._wait.kept) or {})

    def next_step(self) -> Step:
        if self._context["ti"].job.overdue:
            raise AirflowTaskTimeout("The wait was cut short, by the execution_timeout or by a clear, mark or cancel.")
        if self._wait:
            return self._poll(self._wait)
        if getattr(self._task, "start_from_trigger", False) and (
            start := self._task.own_argument("start_trigger_args")
        ):
            trigger = resolve_name(start.trigger_cls)(**(start.trigger_kwargs or {}))
            request = TaskDeferred(
                trigger=trigger, method_name=start.next_method, kwargs=start.next_kwargs, timeout=start.timeout
            )
            return self._poll(self._begin(request))
        return self._task.execute

    def carry_out(self, step: Step) -> Any:
        while True:
            try:
                return finish(step(self._context), self._context)
            except TaskDeferred as request:
                wait = self._begin(request)
            except Exception:
                if self._wait and self._memory:
                    unasked.clean_up(self._task)
                raise
            step = self._poll(wait)

    def on_kill(self) -> None:
        if self._wait and not self._memory:
            finish(self._wait.trigger(self._context).on_kill(), self._context)
        else:
            self._task.on_kill()

    def _begin(self, request: TaskDeferred) -> _Wait:
        path, arguments = request.trigger.serialize()
        self._wait = _Wait(
            path,
            arguments,
            request.method_name,
            request.kwargs or {},
            engine_now(),
            # An operator that did not ask keeps the one limit that it has undeferred: its number of attempts.
            None if self._memory else seconds("timeout", request.timeout),
            self._memory.changes() if self._memory else None,
            arguments.get("waiter_max_attempts") if "waiter_delay" in arguments else None,
        )
        return self._wait

    def _poll(self, wait: _Wait) -> Step:
        from tidewheel.authoring.deferral import polling

        waited = (engine_now() - wait.began).total_seconds()
        if wait.attempts is not None:
            # A new trigger starts counting again, so it is told how many looks are left, and gives up in its own way.
            used = max(wait.polls, int(waited // max(wait.arguments["waiter_delay"], _SHORTEST_SLEEP)))
            wait.arguments["waiter_max_attempts"] = max(wait.attempts - used, int(wait.polls < wait.attempts))
        # An AWS waiter that copies its job's log would start from the top at each poll, so it does so at the last.
        quiet = {name: None for name in ("verbose", "log_group") if wait.attempts and wait.arguments.get(name)}
        trigger = wait.trigger(self._context, **quiet)
        before = repr(trigger.serialize())
        try:
            result = polling.poll(trigger, wait.slept)
        except Exception:
            if self._memory:
                unasked.clean_up(self._task)
            raise
        if isinstance(result, TriggerEvent):
            if quiet:
                call_each([lambda _: polling.poll(wait.trigger(self._context), ())], self._context)
            return self._taking(result, wait)

        name, left = type(trigger).__name__, self._seconds_left(wait)
        if left <= 0:
            raise self._timeout(name)
        wait.polls += 1
        if wait.attempts is None:
            # A trigger that serializes its progress goes on from there, and has no rounds to pass through.
            moved = repr(serialized := trigger.serialize()) != before
            wait.path, wait.arguments = serialized
            wait.slept = [] if moved else polling.remembered(wait.slept, result)
        pause = max(result.seconds, _SHORTEST_SLEEP, min(waited / 10, _SLOWEST_UNASKED) if self._memory else 0)
        if pause > left or isinstance(trigger, triggers.DateTimeTrigger):
            # A sleep that is cut short has not been had; and the time triggers work theirs out afresh.
            pause, wait.slept = min(pause, left), []
        self._task.log.info("Deferred to %s; the next poll is in %.4g s.", name, pause)
        try:
            memo = store(wait)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise AirflowFailException(
                f"{name} cannot be kept for its next poll: {error}. Pass it plain values."
            ) from None
        raise Suspend(Suspension(pause, memo, deferred=True, reason=name))

    def _seconds_left(self, wait: _Wait) -> float:
        limit, began = wait.timeout, wait.began
        if limit is None:
            endless = wait.attempts is not None or wait.path.endswith(".DateTimeTrigger")
            limit = math.inf if endless else conf.getfloat("sensors", "default_timeout")
        elif limit == getattr(self._task, "timeout", None):
            # As in the other modes, a sensor's timeout spans its tries.
            began = self._context["ti"].job.since or began
        return (began - engine_now()) / timedelta(seconds=1) + limit

    def _timeout(self, name: str) -> Exception:
        message = f"The time allowed for the wait has passed, and {name} has not fired."
        if not self._task.is_sensor:
            return TaskDeferralTimeout(message)
        skips = self._task.own_argument("soft_fail") or self._task.own_argument("never_fail")
        return (AirflowSkipException if skips else AirflowSensorTimeout)(message)

    def _taking(self, event: TriggerEvent, wait: _Wait) -> Step:
        if not isinstance(event, triggers.BaseTaskEndEvent):
            if self._memory:
                unasked.receive(self._task, wait.method, event.payload)
            return functools.partial(getattr(self._task, wait.method), **wait.keywords, event=event.payload)
        for key, value in event.xcoms.items():
            self._context["ti"].xcom_push(key, value)
        if isinstance(event, triggers.TaskSkippedEvent):
            raise AirflowSkipException("The trigger says so.")
        if isinstance(event, triggers.TaskFailedEvent):
            raise AirflowException("The trigger reports that the task has failed.")
        return lambda _: None
