"""Every kind of timetable as a grid: an ordered set of instants that can be searched and counted."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from typing import Protocol

from tidewheel.schedule.instants import BEGINNING, NEVER, SECOND, instant, moment
from tidewheel.schedule.spec import Period


class Grid(Protocol):
    def after(self, instant: int) -> int:
        """The first point later than `instant`, or NEVER."""

    def before(self, instant: int) -> int:
        """The last point earlier than `instant`, or BEGINNING."""

    def count(self, first: int, last: int) -> int:
        """How many points lie from `first` to `last`, both included, where BEGINNING < first <= last < NEVER."""


def at_or_before(grid: Grid, instant: int) -> int:
    return grid.before(instant + 1)


def walk(grid: Grid, first: int, last: int = NEVER) -> Iterator[int]:
    """The points from `first` to `last`, both included."""
    point = grid.after(max(first - 1, BEGINNING))
    while point <= last and point < NEVER:
        yield point
        point = grid.after(point)


def shift(point: int, period: Period, direction: int) -> int:
    """One period later (direction 1) or earlier (-1). Months are counted in UTC, as Airflow counts them."""
    if period.months:
        from dateutil.relativedelta import relativedelta

        try:
            point = instant(moment(point) + relativedelta(months=direction * period.months))
        except ValueError:
            return NEVER if direction > 0 else BEGINNING
    return _clamp(point + direction * round(period.seconds * SECOND))


def _clamp(point: int) -> int:
    return max(BEGINNING, min(point, NEVER))


def periodic(anchor: int, period: Period) -> Grid:
    """The instants a whole number of periods from `anchor`."""
    return _MonthGrid(anchor, period) if period.months else _EvenGrid(anchor, round(period.seconds * SECOND))


class _EvenGrid:
    def __init__(self, anchor: int, step: int) -> None:
        self._anchor = anchor
        self._step = step

    def after(self, instant: int) -> int:
        return _clamp(instant + self._step - (instant - self._anchor) % self._step)

    def before(self, instant: int) -> int:
        return _clamp(instant - 1 - (instant - 1 - self._anchor) % self._step)

    def count(self, first: int, last: int) -> int:
        return (last - self._anchor) // self._step - (first - 1 - self._anchor) // self._step


class _MonthGrid:
    """Each point is a period from its neighbour, as in Airflow: 31 January, 28 February, 28 March."""

    def __init__(self, anchor: int, period: Period) -> None:
        self._period = period
        self._points = [anchor]

    def after(self, instant: int) -> int:
        return self._covering(instant, instant).after(instant)

    def before(self, instant: int) -> int:
        return self._covering(instant, instant).before(instant)

    def count(self, first: int, last: int) -> int:
        return self._covering(first, last).count(first, last)

    def _covering(self, first: int, last: int) -> Grid:
        points = self._points
        while points[0] >= first and points[0] > BEGINNING:
            points.insert(0, shift(points[0], self._period, -1))
        while points[-1] <= last and points[-1] < NEVER:
            points.append(shift(points[-1], self._period, 1))
        return ListGrid(points)


class ListGrid:
    """Points given outright, in order and each once."""

    def __init__(self, points: list[int]) -> None:
        self._points = points

    def after(self, instant: int) -> int:
        index = bisect_right(self._points, instant)
        return self._points[index] if index < len(self._points) else NEVER

    def before(self, instant: int) -> int:
        index = bisect_left(self._points, instant)
        return self._points[index - 1] if index else BEGINNING

    def count(self, first: int, last: int) -> int:
        return bisect_right(self._points, last) - bisect_left(self._points, first)
