from datetime import UTC, timedelta, timezone
from zoneinfo import ZoneInfo

import pendulum
import pytest
from dateutil import tz

from tidewheel.errors import BadInput
from tidewheel.schedule.zones import zone, zone_name


@pytest.mark.parametrize(
    ("given", "name"),
    [
        (UTC, "UTC"),
        (pendulum.UTC, "UTC"),
        (tz.tzutc(), "UTC"),
        (ZoneInfo("Asia/Seoul"), "Asia/Seoul"),
        (pendulum.timezone("America/Argentina/Salta"), "America/Argentina/Salta"),
        (tz.gettz("Europe/Berlin"), "Europe/Berlin"),
        (timezone(timedelta(hours=9), "KST"), "+09:00"),
        (pendulum.fixed_timezone(19800), "+05:30"),
        (tz.tzoffset(None, -1800), "-00:30"),
    ],
)
def test_a_zone_survives_being_named(given, name):
    assert zone_name(given) == name
    summer = pendulum.naive(2026, 7, 1)
    assert zone(name).utcoffset(summer) == given.utcoffset(summer)


@pytest.mark.parametrize("given", [tz.tzlocal(), tz.tzstr("EST5EDT,M3.2.0,M11.1.0"), timezone(timedelta(seconds=5))])
def test_a_zone_without_a_portable_name_is_refused(given):
    with pytest.raises(BadInput, match="zone"):
        zone_name(given)


def test_letter_case_does_not_matter():
    assert zone("america/new york") is ZoneInfo("America/New_York")


@pytest.mark.parametrize(("name", "meant"), [("Europe/Berln", "Europe/Berlin"), ("Seoul", "Asia/Seoul")])
def test_a_near_miss_gets_a_suggestion(name, meant):
    with pytest.raises(BadInput, match=f"Did you mean '{meant}'"):
        zone(name)


@pytest.mark.parametrize("name", ["", "localtime", "Europe", "../UTC", "+25:00", "zone.tab", "a\0b", "x" * 5000])
def test_other_names_are_refused(name):
    with pytest.raises(BadInput, match="Unknown time zone"):
        zone(name)
