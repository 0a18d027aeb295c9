"""Cron expressions as users write them: checking, warnings and firing times."""

import re
from collections.abc import Iterator
from datetime import datetime
from typing import Literal

from tidewheel.errors import BadInput
from tidewheel.schedule.grids import walk
from tidewheel.schedule.instants import instant, moment
from tidewheel.schedule.pattern import parse, split
from tidewheel.schedule.wallclock import CronGrid
from tidewheel.schedule.words import describe_cron


def normalize(expression: str, seconds: Literal["first", "last"] | None = None) -> str:
    """Check an expression or preset, and return it as five fields, or six with seconds first.

    `seconds` says where a six-field expression has its seconds. Without it they are first, and an expression that
    looks written for Airflow, which reads them last, is refused.
    """
    if seconds not in ("first", "last", None):
        raise BadInput(f"[tidewheel] cron_seconds is {seconds!r}. Set it to 'first' or 'last'.")
    fields = split(expression)
    if len(fields) == 6 and seconds == "last":
        fields = _seconds_to_front(fields)
    elif len(fields) == 6 and seconds is None and _looks_like_seconds(fields[5]):
        raise BadInput(
            f"The cron expression {expression.strip()!r} has six fields, and its last field could be the seconds or "
            f"the day of the week. With seconds first, as in Quartz, {_reading(fields)}. With seconds last, as in "
            f"Airflow, {_reading(_seconds_to_front(fields))}. "
            "Set cron_seconds = first or cron_seconds = last under [tidewheel] in airflow.cfg."
        )
    canonical = " ".join(fields)
    parse(canonical)
    return canonical


def cautions(expression: str, seconds: Literal["first", "last"] | None = None) -> list[str]:
    """Warnings about a normalized expression that may not mean what its author thinks.

    `seconds` is as for `normalize`: an author who has said where the seconds are needs no warning about it.
    """
    found = []
    if parse(expression).either_day:
        found.append(
            f"The cron expression {expression!r} restricts both the day of the month and the day of the week. "
            f"It fires when one or the other matches, not only when both do: {_meaning(expression)}."
        )
    if seconds is None and len(split(expression)) == 6:
        found.append(
            f"The cron expression {expression!r} has six fields, read here with seconds first: {_meaning(expression)}. "
            "Airflow reads seconds last; [tidewheel] cron_seconds says which way your files are written."
        )
    return found


def firings(expression: str, timezone: str, after: datetime) -> Iterator[datetime]:
    """The times, in UTC, at which a normalized expression fires in a zone, from just after `after`."""
    return map(moment, walk(CronGrid((expression,), timezone), instant(after) + 1))


def _seconds_to_front(fields: list[str]) -> list[str]:
    return [fields[5], *fields[:5]]


def _looks_like_seconds(field: str) -> bool:
    return "/" in field or not field.strip("0") or any(int(number) > 7 for number in re.findall("[0-9]+", field))


def _reading(fields: list[str]) -> str:
    try:
        return f"it means {_meaning(' '.join(fields))!r}"
    except BadInput:
        return "it is not valid"


def _meaning(expression: str) -> str:
    words = describe_cron(expression)
    return words[0].lower() + words[1:]
