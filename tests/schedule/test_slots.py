"""Slots in particular situations, among them faults that users of other schedulers have reported."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pendulum
import pytest
from msgspec.structs import replace
from tests.schedule.helpers import at, cron, every, interval, point, take

from tidewheel.schedule.cron import firings
from tidewheel.schedule.slots import (
    count_between,
    due_count,
    manual_slot,
    neighbours,
    next_slot,
    slot_at_or_before,
    slots_between,
    upcoming,
)
from tidewheel.schedule.spec import Cron, Dates, Every, Once, Period, Schedule, Slot


def local_times(times, zone):
    return [time.astimezone(ZoneInfo(zone)).strftime("%H:%M") for time in times]


def test_a_list_of_hours_keeps_local_time_after_the_spring_change():
    zone = "America/Los_Angeles"
    assert local_times(take(6, firings("0 7,9 * * *", zone, at("2020-03-07T08:00"))), zone) == ["07:00", "09:00"] * 3


def test_walking_back_over_a_change_mirrors_walking_forwards():
    schedule = cron("0 6 * * *", timezone="America/New_York")
    forwards = [slot.logical_date for slot in slots_between(schedule, at("2024-03-08"), at("2024-03-12"))]
    assert local_times(forwards, schedule.timezone) == ["06:00"] * 4
    assert [neighbours(schedule, time)[0] for time in [*forwards[1:], at("2024-03-12")]] == forwards


def test_a_run_planned_before_summer_time_ends_is_the_run_planned_on_the_day():
    schedule = cron("30 1 * * *", timezone="Europe/London")
    times = ["2022-10-29T12:00", "2022-10-30T00:29", "2022-10-30T00:45", "2022-10-30T01:10", "2022-10-30T12:00"]
    assert {next_slot(schedule, point("2022-10-29T00:30"), at(now)) for now in times} == {point("2022-10-30T01:30")}


def test_a_skipped_time_is_found_from_every_minute_before_it():
    asked = [at("2026-03-07T07:30") + timedelta(minutes=minute) for minute in range(24 * 60)]
    assert {next(firings("30 2 * * *", "America/New_York", time)) for time in asked} == {at("2026-03-08T07:30")}


def test_an_hourly_schedule_fires_25_times_on_the_long_day():
    schedule = cron("0 * * * *", timezone="America/Chicago")
    slots = slots_between(schedule, at("2019-11-03T00:00-05:00"), at("2019-11-03T23:59-06:00"))
    times = local_times([slot.logical_date for slot in slots], schedule.timezone)
    assert (len(times), times.count("01:00")) == (25, 2)


def test_unpausing_without_catchup_starts_one_run_or_can_wait_for_the_next():
    minutely = cron("* * * * *", start="2026-01-01")
    assert due_count(minutely, point("2026-01-05T10:00"), at("2026-01-05T10:04:30")) == 1
    weekly, monday = cron("45 20 * * 5", start="2025-01-01"), at("2025-02-24")
    assert next_slot(weekly, point("2025-02-07T20:45"), monday) == point("2025-02-21T20:45")
    assert next_slot(weekly, slot_at_or_before(weekly, monday), monday) == point("2025-02-28T20:45")


@pytest.mark.parametrize("intervals", [True, False])
def test_a_period_restarts_at_a_start_date_moved_later(intervals):
    schedule = every(86400, intervals=intervals, start="2026-03-01T06:00", catchup=True)
    assert next_slot(schedule, point("2026-01-05"), at("2026-03-09")).logical_date == at("2026-03-01T06:00")


def test_a_start_date_that_follows_the_clock_loses_no_run():
    schedule = cron("@daily", start="2026-01-09", start_moves=True, catchup=True)
    assert next_slot(schedule, None, at("2026-01-10")) == point("2026-01-09")
    assert next_slot(schedule, point("2026-01-02"), at("2026-01-10")) == point("2026-01-03")


@pytest.mark.parametrize("schedule", [cron("@daily", intervals=True), every(86400, intervals=True)])
def test_a_change_to_intervals_does_not_repeat_the_last_logical_date(schedule):
    assert next_slot(schedule, point("2026-01-05"), at("2026-01-06")) == interval("2026-01-06", "2026-01-07")


def test_a_change_of_zone_overlaps_the_last_interval_rather_than_leave_a_gap():
    schedule = cron("@daily", intervals=True, timezone="Asia/Seoul", catchup=True)
    following = next_slot(schedule, interval("2026-01-04", "2026-01-05"), at("2026-01-09"))
    assert following == interval("2026-01-04T15:00", "2026-01-05T15:00")


def test_a_period_without_catchup_keeps_its_rhythm_when_asked_late():
    schedule = every(3600, start="2026-01-01T01:17")
    assert next_slot(schedule, None, at("2026-01-01T01:17:40")) == point("2026-01-01T01:17")
    assert next_slot(schedule, point("2026-01-01T01:17"), at("2026-01-01T02:17:05")) == point("2026-01-01T02:17")
    assert next_slot(schedule, point("2026-01-01T01:17"), at("2026-01-03T09:50")) == point("2026-01-03T09:17")


def test_the_first_interval_of_a_period_is_made_until_a_later_one_is_complete():
    schedule = every(21_600, intervals=True, start="2026-01-01T01:17")
    assert next_slot(schedule, None, at("2026-01-01T11:59")) == interval("2026-01-01T01:17", "2026-01-01T07:17")
    assert next_slot(schedule, None, at("2026-01-01T12:00")) == interval("2026-01-01T06:00", "2026-01-01T12:00")


def test_taking_over_a_period_without_catchup_keeps_the_rhythm_of_the_last_run():
    schedule = every(21_600, intervals=True, start="2026-01-01T01:17")
    last = slot_at_or_before(schedule, at("2026-02-01T06:00"))
    assert next_slot(schedule, last, at("2026-02-01T13:00")) == interval("2026-02-01T12:00", "2026-02-01T18:00")


def test_months_are_added_one_after_another():
    schedule = every(months=1, start="2026-01-31", catchup=True)
    assert take(3, upcoming(schedule, None, at("2026-06-01"))) == [
        point(f"2026-{d}") for d in ("01-31", "02-28", "03-28")
    ]
    assert due_count(schedule, None, at("2026-06-01")) == 5


def test_with_no_start_date_catchup_begins_at_the_latest_slot():
    schedule = cron("@daily", catchup=True)
    assert next_slot(schedule, None, at("2026-01-09T12:00")) == point("2026-01-09")
    assert due_count(schedule, point("2026-01-05"), at("2026-01-09T12:00")) == 4


def test_once():
    schedule, now = Schedule(Once(), start=at("2026-01-05")), at("2026-02-01")
    assert next_slot(schedule, slot_at_or_before(schedule, at("2026-01-04")), now) == point("2026-01-05")
    assert next_slot(schedule, slot_at_or_before(schedule, at("2026-01-05")), now) is None
    assert next_slot(schedule, point("2026-01-01"), now) is None, "a later start date does not run it again"
    assert list(upcoming(Schedule(Once()), None, now)) == [point("2026-02-01")]
    assert next_slot(replace(schedule, end=at("2026-01-04")), None, now) is None


def test_listed_dates():
    dates = tuple(map(at, ["2026-01-01", "2026-01-05", "2026-01-05", "2026-01-09", "2026-03-01"]))
    schedule, now = Schedule(Dates(dates), start=at("2026-01-02"), catchup=True), at("2026-02-01")
    assert list(upcoming(schedule, None, now)) == [point("2026-01-05"), point("2026-01-09"), point("2026-03-01")]
    assert due_count(schedule, None, now) == 2
    assert next_slot(replace(schedule, catchup=False), None, now) == point("2026-01-09")
    assert next_slot(schedule, point("2026-03-01"), now) is None


@pytest.mark.parametrize(
    ("timetable", "start", "end"),
    [
        (None, "2024-06-15", "2024-06-15"),
        (Once(), "2024-06-15", "2024-06-15"),
        (Cron(("30 6 * * *",), True), "2024-06-13T21:30", "2024-06-14T21:30"),
        (Cron(("0 9 * * *",), True), "2024-06-14", "2024-06-15"),
        (Cron(("30 6 * * *",), False), "2024-06-15", "2024-06-15"),
        (Cron(("30 6 * * *",), False, Period(3600)), "2024-06-14T23:00", "2024-06-15"),
        (Every(Period(months=1), True), "2024-05-15", "2024-06-15"),
        (Every(Period(60), False), "2024-06-15", "2024-06-15"),
        (Dates((at("2024-06-01"), at("2024-07-01"))), "2024-06-15", "2024-06-15"),
        (Dates((at("2024-06-01"), at("2024-07-01")), True), "2024-06-01", "2024-06-01"),
        (Dates((at("2024-07-01"),), True), "2024-07-01", "2024-07-01"),
    ],
)
def test_the_interval_of_a_manual_run(timetable, start, end):
    now = at("2024-06-15")
    assert manual_slot(Schedule(timetable, "Asia/Seoul"), now) == Slot(now, at(start), at(end), now)


def test_a_lookback_widens_the_interval_and_leaves_the_date():
    slot = next_slot(Schedule(Cron(("0 0 * * *",), False, Period(7200))), None, at("2026-01-05T01:00"))
    assert slot == replace(point("2026-01-05"), interval_start=at("2026-01-04T22:00"))


def test_neighbours_of_a_period_and_of_no_schedule():
    assert neighbours(every(86400, start="2020-01-01T05:00"), at("2024-06-15")) == (at("2024-06-14"), at("2024-06-16"))
    assert neighbours(Schedule(), at("2024-06-15")) == (None, None)


@pytest.mark.parametrize(
    ("schedule", "per_minute"),
    [
        (every(60), 1),
        (cron("* * * * *"), 1),
        (cron("* * * * *", timezone="Australia/Lord_Howe"), 1),
        (cron("* * * * * *", timezone="America/New_York"), 60),
        (cron("*/2 * * * *", "*/3 * * * *", "1-59/2 * * * *", timezone="Europe/Dublin"), 1),
    ],
)
def test_millions_of_due_runs_are_counted(schedule, per_minute):
    start, now = at("2001-01-01"), at("2026-01-01")
    minutes = (now - start) // timedelta(minutes=1)
    assert due_count(replace(schedule, start=start, catchup=True), None, now) == minutes * per_minute + 1


@pytest.mark.parametrize("schedule", [cron("@yearly", timezone="Asia/Tokyo"), every(86400 * 365), every(months=240)])
def test_the_ends_of_the_calendar_end_the_walk(schedule):
    earliest, latest = datetime.min.replace(tzinfo=UTC), datetime.max.replace(tzinfo=UTC)
    for first, last in [(at("9960-01-01"), latest), (earliest, at("0040-01-01"))]:
        assert len(list(slots_between(schedule, first, last))) == count_between(schedule, first, last) > 0
    assert count_between(schedule, latest, earliest) == 0


def test_any_aware_datetime_gives_plain_utc():
    second_pass = pendulum.datetime(2026, 11, 1, 1, 30, 0, 1, tz="America/New_York", fold=1)
    date = manual_slot(Schedule(), second_pass).logical_date
    assert (type(date), date.tzinfo, date) == (datetime, UTC, at("2026-11-01T06:30:00.000001"))


def test_importing_the_package_leaves_croniter_unloaded():
    code = "import sys, tidewheel.schedule.slots, tidewheel.schedule.cron; sys.exit('croniter' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0
