"""When wall-clock patterns fire in a zone.

The unit of work is one UTC day, held as an integer whose bit `s` is set when something fires in second `s`. Walking
forwards, walking backwards and counting all read the same bits, so they cannot disagree, whenever they are asked; and
firings that coincide, from two expressions or from a skipped time moved onto a real one, are one bit.
"""

from collections import Counter
from datetime import date
from functools import lru_cache
from typing import NamedTuple

from tidewheel.schedule.instants import BEGINNING, EPOCH, NEVER, SECOND, moment
from tidewheel.schedule.pattern import Pattern, parse
from tidewheel.schedule.zones import zone

_DAY = 86_400
_FIRST_DAY = BEGINNING // SECOND // _DAY
_LAST_DAY = NEVER // SECOND // _DAY
_EPOCH_ORDINAL = EPOCH.toordinal()


class _Span(NamedTuple):
    """Seconds `start` to `stop` of a UTC day stand for the wall times `offset` seconds later."""

    start: int
    stop: int
    offset: int


class _Reading(NamedTuple):
    """All that decides when one pattern fires in one UTC day. Most days share theirs with many others."""

    pattern: Pattern
    spans: tuple[_Span, ...]
    dates: tuple[bool, bool, bool]
    """Whether the date before, this date and the date after match."""


class CronGrid:
    """The instants at which any of some cron expressions fires."""

    def __init__(self, expressions: tuple[str, ...], timezone: str) -> None:
        self._patterns = tuple(map(parse, expressions))
        self._timezone = timezone

    def after(self, instant: int) -> int:
        day, second = divmod(max(instant, BEGINNING) // SECOND + 1, _DAY)
        while day < _LAST_DAY:
            if later := _firings(self._readings(day)) >> second:
                return (day * _DAY + second + (later & -later).bit_length() - 1) * SECOND
            # A wall date reaches into the UTC days on either side of it.
            day, second = max(day + 1, min(_nearest_date(each, day, 1) for each in self._patterns) - 1), 0
        return NEVER

    def before(self, instant: int) -> int:
        day, second = divmod((min(instant, NEVER) - 1) // SECOND, _DAY)
        while day >= _FIRST_DAY:
            if earlier := _firings(self._readings(day)) & _bits(0, second + 1):
                return (day * _DAY + earlier.bit_length() - 1) * SECOND
            day, second = min(day - 1, max(_nearest_date(each, day, -1) for each in self._patterns) + 1), _DAY - 1
        return BEGINNING

    def count(self, first: int, last: int) -> int:
        first_day, start = divmod(-(-first // SECOND), _DAY)
        last_day, end = divmod(last // SECOND, _DAY)
        if (first_day, start) > (last_day, end):
            return 0
        days = Counter(map(self._readings, range(first_day, last_day + 1)))
        too_early = _firings(self._readings(first_day)) & _bits(0, start)
        too_late = _firings(self._readings(last_day)) >> end + 1
        whole_days = sum(_firings(readings).bit_count() * times for readings, times in days.items())
        return whole_days - too_early.bit_count() - too_late.bit_count()

    def _readings(self, day: int) -> tuple[_Reading, ...]:
        real, fixed = _spans(self._timezone, day)
        return tuple(
            _Reading(
                each,
                real if each.every_hour else fixed,
                (_matches(each, day - 1), _matches(each, day), _matches(each, day + 1)),
            )
            for each in self._patterns
        )


def _bits(start: int, stop: int) -> int:
    return (1 << stop) - (1 << start)


@lru_cache(maxsize=1024)
def _firings(readings: tuple[_Reading, ...]) -> int:
    """The bits of a UTC day. Each result takes up to 11 KB, hence the modest cache."""
    fired = 0
    for pattern, spans, dates in readings:
        minute = sum(1 << second for second in pattern.seconds.values)
        hour = sum(minute << 60 * each for each in pattern.minutes.values)
        day = sum(hour << 3600 * each for each in pattern.hours.values)
        three_days = sum(day << _DAY * index for index, matches in enumerate(dates) if matches)
        for start, stop, offset in spans:
            fired |= (three_days >> _DAY + offset) & _bits(start, stop)
    return fired


@lru_cache(maxsize=4096)
def _matches(pattern: Pattern, day: int) -> bool:
    wall = date.fromordinal(day + _EPOCH_ORDINAL)
    return wall.day in pattern.days_in(wall.year, wall.month)


@lru_cache(maxsize=4096)
def _nearest_date(pattern: Pattern, day: int, direction: int) -> int:
    """The first matching date from `day` onwards (direction 1) or backwards (-1), as days since 1970."""
    origin = date.fromordinal(day + _EPOCH_ORDINAL)
    months = origin.year * 12 + origin.month - 1
    while date.min.year <= months // 12 <= date.max.year:
        year, month = months // 12, months % 12 + 1
        for each in pattern.days_in(year, month)[::direction]:
            found = date(year, month, each).toordinal() - _EPOCH_ORDINAL
            if (found - day) * direction >= 0:
                return found
        months += direction
    return _LAST_DAY + 1 if direction > 0 else _FIRST_DAY - 2


@lru_cache(maxsize=4096)
def _spans(timezone: str, day: int) -> tuple[tuple[_Span, ...], tuple[_Span, ...]]:
    """How to read a UTC day as wall times: for patterns that follow real time, and for those that name hours."""
    midnight = day * _DAY
    # A change on a neighbouring day matters too, since what it skips or repeats can be as long as a day.
    start, offset = -_DAY, _offset(timezone, midnight - _DAY)
    real, fixed = [], []
    for change in (_change(timezone, each) for each in (day - 1, day, day + 1)):
        if change is None:
            continue
        at, jump = change - midnight, _offset(timezone, change) - offset
        real.append(_Span(start, at, offset))
        # Forwards, the old offset runs on through the skipped times, which so fire later by the gap. Backwards, it
        # stops short of the first pass through the repeated times, which so fire on the second.
        fixed.append(_Span(start, at + jump, offset))
        start, offset = at, offset + jump
    rest = _Span(start, _DAY, offset)
    return _within_day([*real, rest]), _within_day([*fixed, rest])


def _within_day(spans: list[_Span]) -> tuple[_Span, ...]:
    clipped = [_Span(max(start, 0), min(stop, _DAY), offset) for start, stop, offset in spans]
    return tuple(span for span in clipped if span.start < span.stop)


@lru_cache(maxsize=1024)
def _change(timezone: str, day: int) -> int | None:
    """The second at which the zone's offset changes during a UTC day, its closing midnight included."""
    low, high = day * _DAY, (day + 1) * _DAY
    old = _offset(timezone, low)
    if _offset(timezone, high) == old:
        return None
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if _offset(timezone, middle) == old else (low, middle)
    return high


@lru_cache(maxsize=1024)
def _offset(timezone: str, second: int) -> int:
    offset = moment(second * SECOND).astimezone(zone(timezone)).utcoffset()
    return int(offset.total_seconds()) if offset else 0
