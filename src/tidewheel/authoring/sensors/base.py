"""BaseSensorOperator. Each job makes one poke, in every mode, and the engine does the waiting."""

import random
import time
from collections.abc import Iterator
from datetime import timedelta
from typing import Any, NamedTuple, TypeVar

from tidewheel.authoring import dates, scope
from tidewheel.authoring.arguments import NOTSET, duration
from tidewheel.authoring.context import Context
from tidewheel.authoring.exceptions import (
    AirflowFailException,
    AirflowRescheduleException,
    AirflowSensorTimeout,
    AirflowSkipException,
    AirflowTaskTimeout,
    Suspend,
)
from tidewheel.authoring.logs import PACKAGE, print_error
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.operators.branch import SkipMixin
from tidewheel.authoring.sensors.memory import Memory, recall, store
from tidewheel.authoring.settings import conf
from tidewheel.model.jobs import Job, Suspension, Watch

T = TypeVar("T")
_BUSY_INTERVAL = 30


class PokeReturnValue:
    def __init__(self, is_done: bool, xcom_value: Any = None) -> None:
        self.is_done = is_done
        self.xcom_value = xcom_value

    def __bool__(self) -> bool:
        return bool(self.is_done)


class _Memo(NamedTuple):
    pokes: int
    kept: dict[str, bytes]


class BaseSensorOperator(BaseOperator, SkipMixin):
    """Subclass it and define `poke`."""

    is_sensor = True

    def __init__(
        self,
        *,
        poke_interval: timedelta | float = 60,
        timeout: timedelta | float = NOTSET,
        soft_fail: bool = False,
        mode: str = "poke",
        exponential_backoff: bool = False,
        max_wait: timedelta | float | None = None,
        silent_fail: bool = False,
        never_fail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.poke_interval = self._seconds("poke_interval", poke_interval)
        self.timeout = self._seconds(
            "timeout", conf.getfloat("sensors", "default_timeout") if timeout is NOTSET else timeout
        )
        self.soft_fail, self.silent_fail, self.never_fail = soft_fail, silent_fail, never_fail
        self.mode = mode
        self.exponential_backoff = exponential_backoff
        self.max_wait = duration("max_wait", max_wait)
        if mode not in ("poke", "reschedule"):
            scope.refuse(self.get_dag(), f"A sensor has no mode {mode!r}. Use 'poke' or 'reschedule'.")

    def _seconds(self, name: str, value: object) -> float:
        number = value.total_seconds() if isinstance(value, timedelta) else value
        if isinstance(number, int | float) and number >= 0:
            return number
        scope.refuse(self.get_dag(), f"{name} is {value!r}. Pass a timedelta, or seconds that are not negative.")
        return 60

    @property
    def reschedule(self) -> bool:
        return self.mode == "reschedule"

    def poke(self, context: Context) -> bool | PokeReturnValue:
        raise NotImplementedError(f"{self.task_type} must define poke(self, context).")

    def wait_reason(self, context: Context) -> str:
        """After a poke that was false: what the sensor waits for, in a phrase. The timeout's message has it too."""
        return ""

    def wait_watches(self, context: Context) -> tuple[Watch, ...]:
        """After a poke that was false: the changes that bring the next poke forward."""
        return ()

    def wait_seconds(self, context: Context, pokes: int, remaining: float) -> float:
        """After a poke that was false: how long until the next."""
        if not self.exponential_backoff:
            return self.poke_interval
        ti = context["ti"]
        least = max(int(self.poke_interval * 2.0 ** min(pokes - 2, 40)), 1)
        # Seeded, so that sensors which began together drift apart, and yet a run can be repeated.
        jitter = random.Random(f"{ti.key}{pokes}").randrange(least)
        return min(least + jitter, remaining, self.max_wait.total_seconds() if self.max_wait else remaining)

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        if self.poke_interval < _BUSY_INTERVAL:
            yield (
                f"A poke_interval of {self.poke_interval:g} s loads what is polled, and each poke is an invocation. "
                f"Use {_BUSY_INTERVAL} s or more."
            )
        if not self.reschedule:
            yield from repeated_methods(self)

    def execute(self, context: Context) -> Any:
        job: Job = context["ti"].job
        began, now = time.monotonic(), job.now or dates.utcnow()
        memo = recall(job.memo, _Memo) or _Memo(0, {})
        # As on Airflow, a sensor that reschedules starts each poke afresh.
        memory = None if self.reschedule else Memory(self, memo.kept)
        if result := self._poke_once(context):
            return result.xcom_value if isinstance(result, PokeReturnValue) else None

        waited = (now - (job.since or now)).total_seconds() + time.monotonic() - began
        reason = self.wait_reason(context)
        if waited >= self.timeout:
            message = f"The sensor's timeout of {self.timeout:g} s has passed" + (
                f", waiting for {reason}." if reason else "."
            )
            raise (AirflowSkipException if self.soft_fail or self.never_fail else AirflowSensorTimeout)(message)
        seconds = self.wait_seconds(context, memo.pokes + 1, self.timeout - waited)
        self.log.info("Waiting%s; the next poke is in %g s.", f" for {reason}" if reason else "", seconds)
        data = store(_Memo(memo.pokes + 1, memory.changes() if memory else {}))
        raise Suspend(Suspension(seconds, data, reason=reason, watches=self.wait_watches(context)))

    def _poke_once(self, context: Context) -> bool | PokeReturnValue:
        try:
            return self.poke(context)
        except (AirflowSkipException, AirflowRescheduleException):
            raise
        except (AirflowSensorTimeout, AirflowTaskTimeout, AirflowFailException) as error:
            if self.soft_fail or self.never_fail:
                raise AirflowSkipException(str(error)) from error
            raise
        except Exception as error:
            if not (self.silent_fail or self.never_fail):
                raise
            print_error(error)
            if self.silent_fail:
                return False
            raise AirflowSkipException(f"The poke failed, and never_fail is set: {error}") from error


def repeated_methods(task: BaseOperator) -> Iterator[str]:
    for name in ("pre_execute", "execute"):
        code = getattr(getattr(type(task), name), "__code__", None)
        if code and not code.co_filename.startswith(PACKAGE) and "/airflow/providers/" not in code.co_filename:
            yield f"{task.task_type}.{name} runs again for each poke. Move what must happen once to an earlier task."


def poke_mode_only(cls: T) -> T:
    """Marks a sensor that keeps state on `self`, which reschedule mode would lose."""
    cls.reschedule = property(lambda _: False)  # type: ignore[attr-defined]
    return cls
