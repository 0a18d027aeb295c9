"""Cron by brute force, one calendar day at a time. It shares no code with the product and does not use croniter."""

from calendar import monthrange
from datetime import UTC, datetime, time, timedelta
from itertools import product
from zoneinfo import ZoneInfo

MONTHS = ["JAN", "FEB", "MAR", "APR", "MAY", "JUN", "JUL", "AUG", "SEP", "OCT", "NOV", "DEC"]
WEEKDAYS = ["SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT"]


def numbers(field, low, high):
    """Count round the dial from each range's first value to its last."""
    found = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        first, _, last = (f"{low}-{high}" if span in "*?" else span).partition("-")
        dial = [int(first)]
        while dial[-1] != int(last or (high if step else first)):
            dial.append(dial[-1] + 1 if dial[-1] < high else low)
        found.update(dial[:: int(step or 1)])
    return sorted(found)


def on_date(term, day):
    length = monthrange(day.year, day.month)[1]
    if term == "L":
        return day.day == length
    if term.endswith("W"):
        wanted = length if term == "LW" else min(int(term[:-1]), length)
        working = [each for each in range(1, length + 1) if day.replace(day=each).weekday() < 5]
        return day.day == min(working, key=lambda each: abs(each - wanted))
    return day.day in numbers(term, 1, 31)


def on_weekday(term, day):
    weekday = day.isoweekday() % 7
    if term == "L":
        return weekday == 6
    if "L" in term:
        return weekday == int(term.strip("L")) % 7 and (day + timedelta(7)).month != day.month
    if "#" in term:
        which, nth = term.split("#")
        return on_weekday(which, day) and (day.day + 6) // 7 == int(nth)
    span, slash, step = term.partition("/")
    return weekday in numbers(("*" if span == "0-7" else span.replace("7", "0")) + slash + step, 0, 6)


def fires_on(expression, day):
    expression = expression.upper()
    for number, name in [*enumerate(MONTHS, 1), *enumerate(WEEKDAYS)]:
        expression = expression.replace(name, str(number))
    dates, months, weekdays = expression.split()[-3:]
    either_or_both = all if dates in "*?" or weekdays in "*?" else any
    return day.month in numbers(months, 1, 12) and either_or_both(
        [any(on_date(term, day) for term in dates.split(",")), any(on_weekday(t, day) for t in weekdays.split(","))]
    )


def firings(expression, zone_name, first, last):
    """Every firing from `first` to `last`, both included."""
    zone = ZoneInfo(zone_name)
    second, minute, hour = ["0", *expression.split()][-6:-3]
    hours = numbers(hour, 0, 23)
    times = [time(*parts) for parts in product(hours, numbers(minute, 0, 59), numbers(second, 0, 59))]
    days = [first.date() + timedelta(offset) for offset in range(-2, (last - first).days + 4)]
    found = set()
    for day, clock in product([day for day in days if fires_on(expression, day)], times):
        wall = datetime.combine(day, clock)
        both = [wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)]
        if len(hours) == 24:
            found.update(each for each in both if each.astimezone(zone).replace(tzinfo=None) == wall)
        else:
            found.add(max(both))
    return sorted(each for each in found if first <= each <= last)
