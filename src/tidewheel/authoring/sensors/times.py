"""Sensors that wait for a time. Each sleeps straight through to it, whatever its `poke_interval`."""

import math
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta
from enum import IntEnum
from typing import Any

from tidewheel.authoring import dates, scope
from tidewheel.authoring.arguments import listed
from tidewheel.authoring.context import Context
from tidewheel.authoring.deferral.triggers import engine_now
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.sensors.base import BaseSensorOperator


class _MomentSensor(BaseSensorOperator):
    deferrable = False

    def __init__(
        self,
        *,
        deferrable: bool = False,
        start_from_trigger: bool = False,
        end_from_trigger: bool = False,
        trigger_kwargs: object = None,
        **kwargs: Any,
    ) -> None:
        """The last three choose between Airflow's workers and its triggerer, and have no bearing on the result."""
        super().__init__(**kwargs)
        if deferrable or self.deferrable:
            # On Airflow, only the undeferred forms heed `timeout`.
            self.deferrable, self.timeout = True, math.inf

    def moment(self, context: Context) -> datetime:
        raise NotImplementedError

    def poke(self, context: Context) -> bool:
        return engine_now() >= self.moment(context)

    def wait_reason(self, context: Context) -> str:
        return self.moment(context).isoformat()

    def wait_seconds(self, context: Context, pokes: int, remaining: float) -> float:
        until = (dates.plain_utc(self.moment(context)) - engine_now()).total_seconds()
        # Airflow looks at its timeout only after a poke, so a moment before the next one is still met.
        return until if until <= remaining + self.poke_interval else remaining

    def cautions(self) -> Iterator[str]:
        return BaseOperator.cautions(self)


def _began(context: Context) -> datetime:
    began: datetime = context["ti"].job.since or engine_now()
    return began


class DateTimeSensor(_MomentSensor):
    template_fields: Sequence[str] = ("target_time",)

    def __init__(self, *, target_time: str | datetime, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time

    def moment(self, context: Context) -> datetime:
        moment = dates.aware("target_time", self.target_time or "")
        assert moment
        return moment


class TimeSensor(_MomentSensor):
    """Waits for a time of day in the DAG's zone, on the day that the wait begins."""

    def __init__(self, *, target_time: time, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.target_time = target_time
        if not isinstance(target_time, time):
            scope.refuse(self.get_dag(), f"target_time is {target_time!r}. Pass a time of day, such as time(6, 30).")

    def moment(self, context: Context) -> datetime:
        zone = self.target_time.tzinfo or self.dag.zone
        return datetime.combine(_began(context).astimezone(zone).date(), self.target_time, zone)


class TimeDeltaSensor(_MomentSensor):
    """Waits until `delta` after the end of the run's data interval."""

    def __init__(self, *, delta: timedelta, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.delta = delta

    def moment(self, context: Context) -> datetime:
        view = context["dag_run"].view
        end: datetime = view.interval_end or view.run_after
        return end + self.delta


class WaitSensor(_MomentSensor):
    """Waits for a timedelta, or a number of minutes."""

    template_fields: Sequence[str] = ("time_to_wait",)
    deferrable = True

    def __init__(self, time_to_wait: timedelta | int | str, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.time_to_wait = time_to_wait

    def moment(self, context: Context) -> datetime:
        wait = self.time_to_wait
        return _began(context) + (wait if isinstance(wait, timedelta) else timedelta(minutes=int(wait)))


class DateTimeSensorAsync(DateTimeSensor):
    deferrable = True


class TimeSensorAsync(TimeSensor):
    deferrable = True


class TimeDeltaSensorAsync(TimeDeltaSensor):
    deferrable = True


WeekDay = IntEnum("WeekDay", "MONDAY TUESDAY WEDNESDAY THURSDAY FRIDAY SATURDAY SUNDAY")


def week_days(task: BaseOperator, given: Any) -> set[int]:
    days = set()
    for day in listed(list(given) if isinstance(given, dict) else given):
        name = str(getattr(day, "name", day)).upper()
        if name in WeekDay.__members__:
            days.add(WeekDay[name].value)
        else:
            scope.refuse(task.get_dag(), f"{day!r} is not a day of the week. Use its English name, such as 'Monday'.")
    return days


class DayOfWeekSensor(_MomentSensor):
    """Waits until it is one of these days in UTC; or passes only if the run's logical date is one."""

    def __init__(
        self,
        *,
        week_day: str | Iterable[str],
        use_task_logical_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self.use_task_logical_date = use_task_logical_date or use_task_execution_day
        self._days = week_days(self, week_day)

    def moment(self, context: Context) -> datetime:
        today = engine_now().replace(hour=0, minute=0, second=0, microsecond=0)
        if not self.use_task_logical_date:
            return today + timedelta(days=min((day - today.isoweekday()) % 7 for day in self._days))
        view = context["dag_run"].view
        return today if (view.logical_date or view.run_after).isoweekday() in self._days else today.replace(9999, 1, 1)

    def wait_reason(self, context: Context) -> str:
        return " or ".join(WeekDay(day).name.title() for day in sorted(self._days))
