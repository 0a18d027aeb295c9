"""Schedules in plain English."""

from collections.abc import Callable, Sequence
from itertools import groupby, pairwise

from tidewheel.schedule.pattern import MONTHS, WEEKDAYS, Pattern, parse
from tidewheel.schedule.spec import Cron, Dates, Every, Once, Period, Schedule

_MOST_TIMES_LISTED = 6
_NTH = ("first", "second", "third", "fourth", "fifth")


def describe_cron(expression: str) -> str:
    """A normalized expression in words, such as "At 02:30 on Monday to Friday"."""
    return _capital(_cron(expression))


def describe(schedule: Schedule) -> str:
    """A short summary for lists."""
    match schedule.timetable:
        case Cron(expressions=expressions):
            return _capital("; ".join(map(_cron, expressions))) + f" ({schedule.timezone})"
        case Every(period=period):
            length = _length(period)
            return f"Every {length if ' and ' in length else length.removeprefix('1 ')}"
        case Once():
            return "Once"
        case Dates(dates=dates):
            return f"On {_quantity(len(dates), 'listed date')}"
        case None:
            return "Not scheduled"


def convention(schedule: Schedule) -> str:
    """A sentence on how runs are dated and whether missed ones are made up."""
    match schedule.timetable:
        case None:
            return "Runs start only when triggered."
        case Once():
            return "The one run is dated at the start date, and starts even if that has passed."
        case Cron(intervals=True) | Every(intervals=True):
            dating = "Each run starts when its data interval ends and is dated at the interval's start"
        case Cron(lookback=lookback) | Every(lookback=lookback) if lookback != Period():
            dating = f"Each run is dated when it fires, and its data interval is the {_length(lookback)} before"
        case _:
            dating = "Each run is dated when it fires, and its data interval has no width"
    if schedule.catchup:
        return f"{dating}; catchup is on, so every missed run is made."
    return f"{dating}; catchup is off, so only the latest missed run is made."


def _cron(expression: str) -> str:
    pattern = parse(expression)
    times, days = _clock_times(pattern), _days(pattern)
    if times:
        return f"at {times} {days or 'every day'}"
    return f"{_recurring_times(pattern)} {days}".rstrip()


def _clock_times(pattern: Pattern) -> str:
    """The times of day in full, if they are few."""
    hours, minutes, seconds = pattern.hours.values, pattern.minutes.values, pattern.seconds.values
    if len(hours) * len(minutes) * len(seconds) > _MOST_TIMES_LISTED:
        return ""
    width = 5 if seconds == (0,) else 8
    return _join([f"{h:02}:{m:02}:{s:02}"[:width] for h in hours for m in minutes for s in seconds])


def _recurring_times(pattern: Pattern) -> str:
    hours, minutes, seconds = pattern.hours.values, pattern.minutes.values, pattern.seconds.values
    if len(minutes) == len(seconds) == 1:
        return _hourly(hours, minutes[0], seconds[0])
    words = _within(minutes, "minute")
    if seconds != (0,):
        second_words = _within(seconds, "second")
        if len(minutes) == 60:
            words = second_words if second_words.startswith("every") else f"{second_words} of every minute"
        else:
            words = f"{second_words} of {_numbered(minutes, 'minute')}"
    if not pattern.every_hour:
        return f"{words} " + _join([f"from {run[0]:02}:00 to {run[-1]:02}:59" for run in _runs(hours)])
    recurs = len(minutes) == 60 or (seconds == (0,) and _step(minutes, 60))
    return words if recurs else f"{words} of every hour"


def _hourly(hours: Sequence[int], minute: int, second: int) -> str:
    past = f":{minute:02}" + (f":{second:02}" if second else "")
    if step := _step(hours, 24):
        offset = _join([_quantity(count, unit) for count, unit in ((minute, "minute"), (second, "second")) if count])
        return _every(step, "hour") + (f" at {offset} past" if offset else "")
    gaps = {later - earlier for earlier, later in pairwise(hours)}
    if len(gaps) == 1:
        return f"{_every(gaps.pop(), 'hour')} from {hours[0]:02}{past} to {hours[-1]:02}{past}"
    ranges = _ranges(hours, lambda hour: f"{hour:02}{past}")
    return f"at {ranges}" + (" (hourly)" if " to " in ranges else "")


def _within(values: Sequence[int], unit: str) -> str:
    """Minutes within an hour, or seconds within a minute."""
    step = _step(values, 60)
    return _every(step, unit) if step else f"at {_numbered(values, unit)}"


def _step(values: Sequence[int], cycle: int) -> int | None:
    """The gap between values that start at 0 and stay evenly spaced into the next cycle, which `*/7` does not."""
    step = cycle // len(values)
    return step if len(values) > 1 and cycle % step == 0 and list(values) == list(range(0, cycle, step)) else None


def _days(pattern: Pattern) -> str:
    """The dates in words, or nothing for every day."""
    days, weekdays = pattern.days, pattern.weekdays
    all_months = len(pattern.months.values) == 12
    months = "the month" if all_months else _ranges(pattern.months.values, lambda month: MONTHS[month - 1])
    in_months = "" if all_months else f" in {months}"
    if not days.restricted and not weekdays.restricted:
        return "" if all_months else f"on every day of {months}"

    dates = [_dates(days.values)] if days.values else []
    by_date = f"on {_join([*dates, *map(_special_date, days.specials)])} of {months}"
    # Monday first, so that a weekend reads "Saturday and Sunday".
    plain = _ranges(sorted(day or 7 for day in weekdays.values), _weekday)
    specials = _join(list(map(_special_weekday, weekdays.specials)))
    by_weekday = "on " + _join(
        [*([plain + in_months] if plain else []), *([f"{specials} of {months}"] if specials else [])]
    )
    if pattern.either_day:
        return f"{by_date} or {by_weekday}"
    return by_date if days.restricted else by_weekday


def _dates(days: Sequence[int]) -> str:
    named = {range(1, 32): "every day", range(1, 32, 2): "odd days", range(2, 32, 2): "even days"}
    return next((name for each, name in named.items() if list(each) == list(days)), f"the {_ranges(days, _ordinal)}")


def _special_date(term: str) -> str:
    named = {"L": "the last day", "LW": "the last weekday"}
    return named.get(term) or f"the weekday nearest the {_ordinal(int(term[:-1]))}"


def _special_weekday(term: str) -> str:
    if term.endswith("L"):
        return f"the last {_weekday(int(term[0]))}"
    days, nth = term.split("#")
    return f"the {_NTH[int(nth) - 1]} " + " to ".join(_weekday(int(day)) for day in days.split("-"))


def _length(period: Period) -> str:
    years, months = divmod(period.months, 12)
    minutes, seconds = divmod(period.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = {"year": years, "month": months, "day": days, "hour": hours, "minute": minutes, "second": seconds}
    return _join([_quantity(count, unit) for unit, count in parts.items() if count])


def _runs(values: Sequence[int]) -> list[list[int]]:
    """Ordered values, grouped where they are consecutive."""
    return [[value for _, value in run] for _, run in groupby(enumerate(values), lambda pair: pair[1] - pair[0])]


def _ranges(values: Sequence[int], name: Callable[[int], str]) -> str:
    parts: list[str] = []
    for run in _runs(values):
        parts += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return _join(parts)


def _numbered(values: Sequence[int], unit: str) -> str:
    return f"{unit}{'s' * (len(values) > 1)} {_ranges(values, str)}"


def _every(step: int, unit: str) -> str:
    return f"every {unit}" if step == 1 else f"every {step} {unit}s"


def _quantity(count: float, unit: str) -> str:
    return f"{count:.8g} {unit}{'s' * (count != 1)}"


def _weekday(number: int) -> str:
    return WEEKDAYS[number % 7]


def _ordinal(day: int) -> str:
    return str(day) + ("th" if 11 <= day <= 13 else {1: "st", 2: "nd", 3: "rd"}.get(day % 10, "th"))


def _join(parts: Sequence[str]) -> str:
    return f"{', '.join(parts[:-1])} and {parts[-1]}" if len(parts) > 1 else "".join(parts)


def _capital(text: str) -> str:
    return text[:1].upper() + text[1:]
