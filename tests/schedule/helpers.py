"""Shorthand for building schedules and reading the recorded cases."""

import json
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from tidewheel.schedule.cron import normalize
from tidewheel.schedule.spec import Cron, Every, Period, Schedule, Slot


def rows(name):
    lines = (Path(__file__).parents[1] / "cases" / name).read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def at(text):
    """An ISO time, in UTC unless it has an offset."""
    if text is None:
        return None
    parsed = datetime.fromisoformat(text)
    return parsed.astimezone(UTC) if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def take(count, items):
    return list(islice(items, count))


def cron(*expressions, intervals=False, start=None, **rest):
    return Schedule(Cron(tuple(map(normalize, expressions)), intervals), start=at(start), **rest)


def every(seconds=0, months=0, intervals=False, start=None, **rest):
    return Schedule(Every(Period(seconds, months), intervals), start=at(start), **rest)


def interval(start, end):
    return Slot(at(start), at(start), at(end), at(end))


def point(time):
    return interval(time, time)
