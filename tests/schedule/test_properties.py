"""Seeded comparisons with a brute-force calendar, and of each way of asking with every other."""

from bisect import bisect_left, bisect_right
from datetime import timedelta
from itertools import pairwise
from random import Random

import pytest
from msgspec.structs import replace
from tests.schedule import almanac
from tests.schedule.helpers import at, cron, every, take

from tidewheel.schedule.cron import firings
from tidewheel.schedule.slots import (
    count_between,
    due_count,
    neighbours,
    next_slot,
    slot_at_or_before,
    slots_between,
    upcoming,
)
from tidewheel.schedule.spec import Dates, Schedule

MICROSECOND = timedelta(microseconds=1)
MONTHLY = every(months=1).timetable.period
CHANGES = [
    ("UTC", "2024-02-29"),
    ("America/New_York", "2026-03-08"),
    ("America/New_York", "2026-11-01"),
    ("Australia/Lord_Howe", "2026-04-05"),  # By half an hour.
    ("Australia/Lord_Howe", "2026-10-04"),
    ("America/Santiago", "2026-04-05"),  # At midnight.
    ("America/Santiago", "2026-09-06"),
    ("Pacific/Apia", "2011-12-30"),  # A day skipped.
    ("Pacific/Kwajalein", "1969-09-30"),  # 23 hours repeated.
    ("Africa/Casablanca", "2024-03-10"),  # Backwards, for Ramadan.
    ("Africa/Casablanca", "2024-04-14"),
    ("Europe/Dublin", "2026-03-29"),  # Winter is the exception here.
    ("Europe/Dublin", "2026-10-25"),
    ("Antarctica/Troll", "2026-10-25"),  # By two hours, repeating times from before UTC midnight.
    ("Africa/Cairo", "2026-04-24"),
    ("Asia/Amman", "2020-03-27"),
    ("Europe/Chisinau", "2020-03-29"),  # Exactly at UTC midnight.
    ("Africa/Monrovia", "1972-01-07"),  # From an offset with seconds.
    ("Pacific/Chatham", "2026-09-27"),
]


def random_field(random, low, high):
    def term():
        first, last, step = random.randint(low, high), random.randint(low, high), random.randint(2, high)
        return random.choice(
            [first, first, f"{first}-{last}", f"{first}-{last}/{step}", f"{first}/{step}", f"*/{step}"]
        )

    return ",".join(str(term()) for _ in range(random.choice([1, 1, 2, 3])))


def random_times(random):
    """An expression for every day or most days, often at the hours when clocks change."""
    hour = random.choice(["*", "0-23", "0", "1", "2", "23", "1-3", "22-2", "*/2", random_field(random, 0, 23)])
    second = random.choice(["", "", "", "10,40 "])
    return f"{second}{random_field(random, 0, 59)} {hour} * * {random.choice(['*', '*', '0-4', '1-6', '5-3'])}"


def logical_dates(slots):
    return [slot.logical_date for slot in slots]


@pytest.mark.parametrize(("zone", "day"), CHANGES)
def test_every_way_of_asking_agrees_with_the_calendar_around_a_clock_change(zone, day):
    random = Random(zone + day)
    first, last = at(day) - timedelta(3), at(day) + timedelta(3)
    for _ in range(8):
        expressions = [random_times(random) for _ in range(random.choice([1, 1, 2]))]
        schedule = cron(*expressions, timezone=zone)
        expected = sorted({time for each in expressions for time in almanac.firings(each, zone, first, last)})

        assert logical_dates(slots_between(schedule, first, last)) == expected, expressions
        assert [neighbours(schedule, time)[0] for time in expected[1:]] == expected[:-1], expressions
        for _ in range(30):
            asked = expected[0] + (expected[-1] - expected[0]) * random.uniform(0.001, 0.999)
            index = bisect_left(expected, asked)
            assert neighbours(schedule, asked) == (expected[index - 1], expected[index]), (expressions, asked)
            low, high = sorted(random.choice([asked, *random.sample(expected, 2)]) for _ in range(2))
            count = bisect_right(expected, high) - bisect_left(expected, low)
            assert count_between(schedule, low, high) == count, (expressions, low, high)


DATES = ["L", "LW", "1W", "15W", "28W", "30W", "31W", "1W,15W", "15W,L", "1,LW", "28-3", "29-2/2", "31", "*/10", "9-9"]
WEEKDAYS = ["L", "5L", "L5", "7L", "0L", "friL", "6#3", "7#1", "0#5", "Mon#5", "1-5#1", "5-5#2", "1#1,5", "5,5#3"]
WEEKDAYS += [
    "1#1,5L",
    "7",
    "0-7",
    "7-0",
    "7-7",
    "5-7",
    "7-2",
    "1-7/2",
    "0-7/3",
    "FRI-MON",
    "6-2/2",
    "*/2",
    "1/2",
    "sat",
]
DAY_FIELDS = [f"{each} * ?" for each in DATES] + [f"? * {each}" for each in WEEKDAYS]
DAY_FIELDS += ["15W * 1", "13 * 5#2", "L nov-FEB 5L", "30 2 1", "*/1 * 5", "15 * 0-7", "29 2 *", "1 10-3/2 *"]


@pytest.mark.parametrize("fields", DAY_FIELDS)
def test_day_fields_agree_with_the_calendar(fields):
    # Eleven years hold most shapes of month; these include a century that is not a leap year.
    first, last = at("2094-01-01"), at("2105-01-01")
    schedule = cron(f"0 0 {fields}")
    expected = almanac.firings(f"0 0 {fields}", "UTC", first, last)
    assert logical_dates(slots_between(schedule, first, last)) == expected
    assert neighbours(schedule, expected[-1])[0] == expected[-2]


def test_random_lists_ranges_and_steps_agree_with_the_calendar():
    random = Random(3)
    first, last = at("2024-01-01"), at("2025-01-01")
    for _ in range(60):
        dates, months, weekdays = random_field(random, 1, 31), random_field(random, 1, 12), random_field(random, 0, 6)
        expression = "0 0 " + random.choice([f"{dates} * *", f"* {months} {weekdays}", f"{dates} {months} {weekdays}"])
        expected = almanac.firings(expression, "UTC", first + MICROSECOND, last)
        assert take(len(expected), firings(expression, "UTC", first)) == expected, expression
        assert count_between(cron(expression), first + MICROSECOND, last) == len(expected), expression


def random_schedule(random):
    start = f"2026-03-0{random.randint(1, 9)}T{random.randint(10, 23)}:17"
    common = {"start": start, "intervals": random.random() < 0.5, "catchup": random.random() < 0.7}
    common["end"] = random.choice([None, None, at("2026-03-12")])
    kind = random.random()
    if kind < 0.6:
        expression = random.choice(["30 2 * * *", "0 * * * *", "0 */5 * * 1-5", "@weekly", "15,45 1-3 * * *"])
        return cron(expression, timezone=random.choice(CHANGES)[0], **common)
    if kind < 0.9:
        return every(random.choice([3600, 5000.5, 86400]), **common)
    return every(months=1, **common)


def test_counting_listing_and_asking_one_at_a_time_agree():
    random = Random(4)
    for _ in range(200):
        schedule, now = random_schedule(random), at("2026-03-01") + timedelta(days=random.uniform(0, 15))
        last = random.choice([None, next_slot(random_schedule(random), None, at("2026-03-05"))])
        count = due_count(schedule, last, now)
        listed = take(count + 2, upcoming(schedule, last, now))

        assert [slot.run_after <= now for slot in listed] == ([True] * count + [False] * 2)[: len(listed)]
        assert count <= len(listed) and (schedule.catchup or count <= 1)
        for slot in listed:
            assert next_slot(schedule, last, now) == slot
            assert last is None or slot.logical_date > last.logical_date
            assert schedule.start <= slot.logical_date <= (schedule.end or slot.logical_date)
            last = slot


def test_a_backfill_resumes_from_any_of_its_slots():
    random = Random(5)
    for _ in range(60):
        schedule, first = random_schedule(random), at("2026-02-25")
        last = first + timedelta(days=400 if getattr(schedule.timetable, "period", None) == MONTHLY else 14)
        slots = list(slots_between(schedule, first, last))
        assert count_between(schedule, first, last) == len(slots)
        index = random.randrange(len(slots))
        assert list(slots_between(schedule, slots[index].logical_date + MICROSECOND, last)) == slots[index + 1 :]


def test_taking_over_goes_on_with_the_first_slot_after_the_date():
    random = Random(6)
    listed = Schedule(Dates((at("2026-03-03"), at("2026-03-09"), at("2026-04-01"))), start=at("2026-03-01"))
    for schedule in [listed] * 10 + [random_schedule(random) for _ in range(200)]:
        schedule = replace(schedule, catchup=True, end=None)
        slots = list(slots_between(schedule, schedule.start, at("2026-04-20")))
        date = random.choice([slots[0].logical_date, at("2026-02-25") + timedelta(days=random.uniform(0, 20))])
        expected = next(slot for slot in slots if slot.logical_date > date)
        assert next_slot(schedule, slot_at_or_before(schedule, date), at("2026-06-01")) == expected


@pytest.mark.parametrize("catchup", [True, False])
@pytest.mark.parametrize("intervals", [True, False])
@pytest.mark.parametrize("timetable", ["30 2 * * *", "30 1 * * *", "0 * * * *", 21_600])
def test_a_year_of_late_repeated_and_missing_ticks(timetable, intervals, catchup):
    build = every if isinstance(timetable, int) else cron
    schedule = build(timetable, intervals=intervals, catchup=catchup, start="2026-01-01T01:17", timezone="US/Eastern")
    slots = list(slots_between(schedule, schedule.start, at("2027-01-05")))
    assert not intervals or all(one.interval_end == following.interval_start for one, following in pairwise(slots))
    due_times = [slot.run_after for slot in slots]
    random, last, made = Random(7), None, 0
    now = due_times[0] + timedelta(seconds=3)
    while now < at("2027-01-01"):
        started = []
        while (slot := next_slot(schedule, last, now)).run_after <= now:
            started.append(last := slot)
        missed = slots[made : bisect_right(due_times, now)]
        assert started == (missed if catchup else missed[-1:])
        made += len(missed)
        now += timedelta(seconds=random.choice([0, 61, 3599, 3607, 7 * 3600, 60 * 3600]))
    assert made > 360
