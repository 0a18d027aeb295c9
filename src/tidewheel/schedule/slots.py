"""Which runs a schedule makes, and how each is dated. Datetimes come in aware and go out in UTC."""

from collections.abc import Iterator
from datetime import datetime

from msgspec.structs import replace

from tidewheel.schedule.grids import Grid, ListGrid, at_or_before, periodic, shift, walk
from tidewheel.schedule.instants import BEGINNING, NEVER, SECOND, instant, moment
from tidewheel.schedule.spec import Cron, Dates, Every, Once, Period, Schedule, Slot, Timetable
from tidewheel.schedule.wallclock import CronGrid

_PROMPT = 300 * SECOND
"""How long after the first slot of a period a caller is taken to have been waiting for that slot."""


def next_slot(schedule: Schedule, last: Slot | None, now: datetime) -> Slot | None:
    """The run after `last`, due or not, or None when there will be no more. Its logical date is later than `last`'s."""
    return next(upcoming(schedule, last, now), None)


def upcoming(schedule: Schedule, last: Slot | None, now: datetime) -> Iterator[Slot]:
    """The runs that are due, then those to come."""
    grid, first = _resume(schedule, last, instant(now))
    return _slots(schedule.timetable, grid, first, _end(schedule))


def due_count(schedule: Schedule, last: Slot | None, now: datetime) -> int:
    """How many of the upcoming runs are due."""
    grid, first = _resume(schedule, last, instant(now))
    return _count(grid, first, min(_latest_due(schedule.timetable, grid, instant(now)), _end(schedule)))


def slots_between(schedule: Schedule, first: datetime, last: datetime) -> Iterator[Slot]:
    """The slots with logical dates from `first` to `last`, both included, whatever the catchup, start and end."""
    return _slots(schedule.timetable, _grid(schedule), instant(first), instant(last))


def count_between(schedule: Schedule, first: datetime, last: datetime) -> int:
    """How many slots `slots_between` gives."""
    return _count(_grid(schedule), instant(first), instant(last))


def latest_due(schedule: Schedule, now: datetime) -> datetime | None:
    """The latest logical date that `slots_between` could give for a run whose time has come."""
    point = _latest_due(schedule.timetable, _grid(schedule), instant(now))
    return moment(point) if point > BEGINNING else None


def in_step_with_runs(schedule: Schedule, last: Slot | None, now: datetime) -> Schedule:
    """The schedule for which `slots_between` gives the dates that runs get. A period need not count from its start."""
    every = schedule.timetable
    if not isinstance(every, Every) or not (last or every.intervals):
        return schedule
    run = next_slot(schedule, last, now) or last
    if run is None or count_between(schedule, run.logical_date, run.logical_date):
        return schedule
    return replace(schedule, start=run.logical_date)


def manual_slot(schedule: Schedule, at: datetime) -> Slot:
    """The dates of a run started by hand, with the data interval that Airflow infers."""
    start = end = point = instant(at)
    match schedule.timetable:
        case Cron(intervals=True):
            grid = _grid(schedule)
            end = at_or_before(grid, point)
            start = grid.before(end)
        case Every(intervals=True, period=width) | Every(lookback=width) | Cron(lookback=width):
            start = shift(point, width, -1)
        case Dates(restrict_manual=True, dates=dates) if dates:
            start = end = max(at_or_before(_grid(schedule), point), instant(dates[0]))
    return Slot(moment(point), moment(start), moment(end), moment(point))


def slot_at_or_before(schedule: Schedule, logical_date: datetime) -> Slot:
    """A value for `last` after which the schedule goes on with its first slot later than `logical_date`."""
    point, timetable = instant(logical_date), schedule.timetable
    start = None if schedule.start is None or schedule.start_moves else instant(schedule.start)
    if isinstance(timetable, Cron | Every):
        # Unless it catches up from a fixed start, a period has the rhythm of its last run, which is the date given.
        from_start = start is not None and (schedule.catchup or point < start)
        grid = _grid(schedule, None if from_start else point)
        return _slot(timetable, grid, at_or_before(grid, point))
    at = moment(point)
    if isinstance(timetable, Once) and start is not None and point < start:
        return Slot(at, at, at, run_after=moment(start))
    return Slot(at, at, at, at)


def neighbours(schedule: Schedule, logical_date: datetime) -> tuple[datetime | None, datetime | None]:
    """The firings just before and just after a date. A period is measured from that date."""
    if isinstance(schedule.timetable, Once):
        return None, None
    point = instant(logical_date)
    grid = _grid(schedule, point)
    before, after = grid.before(point), grid.after(point)
    return moment(before) if before > BEGINNING else None, moment(after) if after < NEVER else None


def _grid(schedule: Schedule, anchor: int | None = None) -> Grid:
    """The schedule's logical dates. A period runs through `anchor`, by default the start date."""
    match schedule.timetable:
        case Cron(expressions=expressions):
            return CronGrid(expressions, schedule.timezone)
        case Every(period=period):
            if anchor is None:
                anchor = instant(schedule.start) if schedule.start else 0
            return periodic(anchor, period)
        case Dates(dates=dates):
            return ListGrid(sorted(set(map(instant, dates))))
        case Once() if schedule.start:
            return ListGrid([instant(schedule.start)])
        case _:
            return ListGrid([])


def _resume(schedule: Schedule, last: Slot | None, now: int) -> tuple[Grid, int]:
    """The grid that the schedule goes on along, and the earliest logical date that its next run may have."""
    timetable = schedule.timetable
    # A start date that follows the clock would overtake the runs still owed, so it bounds only the first.
    start = None if schedule.start is None or (last and schedule.start_moves) else instant(schedule.start)
    if isinstance(timetable, Once):
        # No real run waits beyond its interval: such a `last` is from slot_at_or_before, and the run is still to come.
        owed = last is None or last.run_after > last.interval_end
        return ListGrid([_whole_second(now) if start is None else start] if owed else []), BEGINNING

    catchup = schedule.catchup and (start is not None or last is not None)
    grid = _grid(schedule, _anchor(timetable, start, last, now, catchup) if isinstance(timetable, Every) else None)
    first = BEGINNING if start is None else start
    if last is not None:
        covered = instant(last.interval_end)
        # After an edit the last interval may end between two firings. Overlapping it loses no data; a gap would.
        onward = at_or_before(grid, covered) if _has_intervals(timetable) else covered + 1
        first = max(first, onward, instant(last.logical_date) + 1)
    if not catchup:
        first = max(first, _latest_due(timetable, grid, now))
    return grid, first


def _anchor(every: Every, start: int | None, last: Slot | None, now: int, catchup: bool) -> int:
    """An instant that a period's grid runs through."""
    period = every.period
    if last is not None:
        covered = instant(last.interval_end)
        if start is not None and start > covered:
            return start
        same_convention = instant(last.interval_start) == shift(covered, every.lookback, -1)
        if catchup or every.intervals or same_convention or now < shift(covered, period, 1):
            return covered
        # Runs dated another way leave no rhythm to keep, so the schedule begins afresh.
        return _whole_second(now)
    if start is not None:
        first_due = shift(start, period, 1) if every.intervals else start
        if catchup or now < min(first_due + _PROMPT, shift(first_due, period, 1)):
            return start
    # Joining late without catchup, Airflow dates a run now, or counts intervals from 1970 (months, from the start).
    if not every.intervals:
        return _whole_second(now)
    if period.months:
        return _whole_second(now) if start is None else start
    latest = _latest_due(every, periodic(0, period), now)
    return latest if start is None else max(latest, start)


def _latest_due(timetable: Timetable | None, grid: Grid, now: int) -> int:
    """The logical date of the latest slot whose time has come."""
    fired = at_or_before(grid, now)
    return grid.before(fired) if _has_intervals(timetable) else fired


def _slots(timetable: Timetable | None, grid: Grid, first: int, last: int) -> Iterator[Slot]:
    return (_slot(timetable, grid, point) for point in walk(grid, first, last))


def _slot(timetable: Timetable | None, grid: Grid, point: int) -> Slot:
    logical_date = moment(point)
    if _has_intervals(timetable):
        end = moment(grid.after(point))
        return Slot(logical_date, logical_date, end, end)
    lookback = timetable.lookback if isinstance(timetable, Cron | Every) else Period()
    return Slot(logical_date, moment(shift(point, lookback, -1)), logical_date, logical_date)


def _count(grid: Grid, first: int, last: int) -> int:
    first, last = max(first, BEGINNING + 1), min(last, NEVER - 1)
    return grid.count(first, last) if first <= last else 0


def _has_intervals(timetable: Timetable | None) -> bool:
    return isinstance(timetable, Cron | Every) and timetable.intervals


def _end(schedule: Schedule) -> int:
    return NEVER if schedule.end is None else instant(schedule.end)


def _whole_second(point: int) -> int:
    return point - point % SECOND
