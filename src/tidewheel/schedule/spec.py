"""A DAG's schedule as plain data."""

from datetime import datetime

from msgspec import Struct


class Slot(Struct, frozen=True, array_like=True):
    """The dates of one run, all in UTC."""

    logical_date: datetime
    interval_start: datetime
    interval_end: datetime
    run_after: datetime


class Period(Struct, frozen=True, omit_defaults=True):
    """A length of time: a timedelta, or a relativedelta when it has months."""

    seconds: float = 0
    months: int = 0


class Cron(Struct, frozen=True, omit_defaults=True, tag="cron"):
    """Fires whenever one of the expressions matches. Each has five fields, or six with seconds first."""

    expressions: tuple[str, ...]
    intervals: bool
    """True: a run covers the time since the previous firing, as in Airflow 2. False: it is dated when it fires."""
    lookback: Period = Period()
    """The width of the data interval when `intervals` is false."""


class Every(Struct, frozen=True, omit_defaults=True, tag="every"):
    """Fires once a period. `intervals` and `lookback` are as for `Cron`."""

    period: Period
    intervals: bool
    lookback: Period = Period()


class Once(Struct, frozen=True, tag="once"):
    """Fires at the start date."""


class Dates(Struct, frozen=True, omit_defaults=True, tag="dates"):
    """Fires at each of these instants, which are in order."""

    dates: tuple[datetime, ...]
    restrict_manual: bool = False
    """Whether a manual run takes its data interval from the latest date before it."""


Timetable = Cron | Every | Once | Dates


class Schedule(Struct, frozen=True, omit_defaults=True):
    """Everything that decides when a DAG runs by the clock."""

    timetable: Timetable | None = None
    timezone: str = "UTC"
    """An IANA name, or a fixed offset such as `+05:30`."""
    start: datetime | None = None
    end: datetime | None = None
    catchup: bool = False
    start_moves: bool = False
    """Whether `start` was computed from the clock, as `days_ago` does, and so differs at every load."""
