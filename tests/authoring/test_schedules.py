"""What a DAG file says of its schedule becomes the runs that its author meant."""

from datetime import UTC, datetime
from itertools import islice

import pytest

from tidewheel.schedule.slots import upcoming

NOW = datetime(2026, 3, 10, 12, tzinfo=UTC)
IMPORTS = """
import pendulum
from dateutil.relativedelta import relativedelta
from airflow.timetables.assets import AssetOrTimeSchedule
from airflow.timetables.events import EventsTimetable
from airflow.timetables.interval import CronDataIntervalTimetable, DeltaDataIntervalTimetable
from airflow.timetables.trigger import CronTriggerTimetable, DeltaTriggerTimetable, MultipleCronTriggerTimetable
START, TOKYO = datetime(2026, 1, 31), pendulum.datetime(2026, 1, 31, tz="Asia/Tokyo")
"""


def first_runs(parsed):
    """The logical date of each of the first two, and when it starts."""
    assert parsed.errors == ()
    slots = islice(upcoming(parsed.graphs[0].profile.schedule, None, NOW), 2)
    return ", ".join(f"{slot.logical_date:%m-%d %H} at {slot.run_after:%m-%d %H}" for slot in slots)


@pytest.mark.parametrize(
    ("schedule", "runs"),
    [
        ("relativedelta(months=1)", "01-31 00 at 02-28 00, 02-28 00 at 03-28 00"),
        ("'@once'", "01-31 00 at 01-31 00"),
        ("CronTriggerTimetable('0 12 * * *', timezone='Asia/Tokyo')", "01-31 03 at 01-31 03, 02-01 03 at 02-01 03"),
        ("CronDataIntervalTimetable('0 12 * * *', 'Asia/Tokyo')", "01-31 03 at 02-01 03, 02-01 03 at 02-02 03"),
        ("DeltaTriggerTimetable(timedelta(hours=5))", "01-31 00 at 01-31 00, 01-31 05 at 01-31 05"),
        ("DeltaDataIntervalTimetable(timedelta(hours=5))", "01-31 00 at 01-31 05, 01-31 05 at 01-31 10"),
        (
            "MultipleCronTriggerTimetable('0 4 * * *', '0 4,9 * * *', timezone='UTC')",
            "01-31 04 at 01-31 04, 01-31 09 at 01-31 09",
        ),
        ("EventsTimetable([datetime(2026, 2, 9), START, START])", "01-31 00 at 01-31 00, 02-09 00 at 02-09 00"),
        (
            "AssetOrTimeSchedule(timetable=CronTriggerTimetable('0 1 * * *', timezone='UTC'), assets=[Asset('x')])",
            "01-31 01 at 01-31 01, 02-01 01 at 02-01 01",
        ),
    ],
)
def test_timetables(parse, schedule, runs):
    parsed = parse(f"{IMPORTS}d = DAG('d', schedule={schedule}, start_date=START, catchup=True)")
    assert first_runs(parsed) == runs
    assert bool(parsed.graphs[0].profile.assets) == ("Asset" in schedule)


@pytest.mark.parametrize(
    ("dates", "default", "hour"),
    [
        ("start_date=START", "utc", "12"),
        ("start_date=START", "America/New_York", "17"),
        ("start_date=TOKYO", "America/New_York", "03"),
        ("default_args={'start_date': TOKYO}", "America/New_York", "03"),
    ],
)
def test_the_zone_is_the_start_dates_or_else_the_default(parse, monkeypatch, dates, default, hour):
    monkeypatch.setenv("AIRFLOW__CORE__DEFAULT_TIMEZONE", default)
    parsed = parse(f"{IMPORTS}d = DAG('d', schedule='0 12 * * *', catchup=True, {dates})")
    assert first_runs(parsed).startswith(f"01-31 {hour} at 02-01 {hour}")


def test_catchup_may_be_set_as_an_attribute(parse):
    parsed = parse(f"{IMPORTS}d = DAG('d', schedule='@daily', start_date=START, catchup=True)\nd.catchup = False")
    assert first_runs(parsed).startswith("03-09 00 at 03-10 00")
