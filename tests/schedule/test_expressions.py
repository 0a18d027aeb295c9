"""Checking what users write, and saying it back in words."""

from random import Random

import pytest
from tests.schedule.helpers import at, cron, every, take

from tidewheel.errors import BadInput
from tidewheel.schedule.cron import cautions, firings, normalize
from tidewheel.schedule.spec import Cron, Dates, Once, Period, Schedule
from tidewheel.schedule.words import convention, describe, describe_cron


@pytest.mark.parametrize(
    ("written", "seconds", "canonical"),
    [
        (" 30\t2  * * mon-Fri\r\n", None, "30 2 * * MON-FRI"),
        (" @Daily ", None, "0 0 * * *"),
        ("05 09 01 * *", "last", "05 09 01 * *"),
        ("*/10 * * * * *", None, "*/10 * * * * *"),
        ("* * * * * */10", "last", "*/10 * * * * *"),
        ("0 0 12 * * 0", "first", "0 0 12 * * 0"),
    ],
)
def test_canonical_form(written, seconds, canonical):
    assert normalize(written, seconds) == canonical


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("*/30 * * *", "4 fields: the day-of-week field is missing"),
        ("", "0 fields"),
        ("0 0 12 * * ? 2026", "no year field"),
        ("@once", "not a cron preset"),
        ("0 0 30 2 *", "never fires: the day-of-month field"),
        ("0 0 31 APR,JUN ?", "never fires"),
        ("60 * * * * *", "second field cannot be '60'"),
        ("0 24 * * *", "hour field cannot be '24'. It takes 0-23"),
        ("0 0 32W * *", "day-of-month field"),
        ("0 0 * MON *", "month field"),
        ("0 0 * JAN1 *", "month field"),
        ("0 0 * * 1#6", "day-of-week field"),
        ("1,,2 * * * *", "minute field"),
        ("\N{ARABIC-INDIC DIGIT THREE} * * * *", "minute field"),
        ("*/00 * * * *", "step of 0"),
        ("R * * * *", "random"),
        ("0 H(0-5) * * *", "hour field .* hashed"),
        ("1," * 600 + "1 * * * *", "1000 characters"),
    ],
)
def test_an_error_names_its_cause(expression, message):
    with pytest.raises(BadInput, match=message):
        normalize(expression)


@pytest.mark.parametrize("last_field", ["*/10", "0", "00", "30", "0,30", "5-10"])
def test_six_fields_that_may_be_written_for_airflow_are_refused(last_field):
    with pytest.raises(BadInput, match=r"seconds first.*seconds last.*cron_seconds"):
        normalize(f"30 2 * * * {last_field}")


def test_the_refusal_gives_both_readings():
    with pytest.raises(BadInput, match=r"2 minutes and 30 seconds past on Sunday.*at 02:30 every day"):
        normalize("30 2 * * * 0")


def test_a_misspelt_setting_is_refused():
    with pytest.raises(BadInput, match="'first' or 'last'"):
        normalize("* * * * * *", "end")


def test_any_text_is_refused_clearly_or_fires():
    random, accepted = Random(1), 0
    pieces = [*"*?,-/#LW01257", "31", "MON", "FEB", "<", ">"]
    for _ in range(5000):
        fields = ["0", "0", "*", "*", "*"]
        fields[random.choice([0, 2, 2, 3, 4, 4])] = "".join(random.choices(pieces, k=random.randint(1, 4)))
        try:
            expression = normalize(" ".join(fields))
        except BadInput:
            continue
        accepted += 1
        assert describe_cron(expression) and len(take(2, firings(expression, "UTC", at("2026-01-01")))) == 2
    assert accepted > 200


def test_cautions():
    assert cautions("0 0 * * 5") == cautions("0 0 13 * ?") == []
    [either] = cautions("0 0 */1 * 5")
    assert "every day of the month or on Friday" in either
    [six] = cautions("0 30 2 * * *")
    assert "seconds first: at 02:30 every day" in six
    assert cautions("0 30 2 * * *", "first") == []


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("* * * * *", "Every minute"),
        ("*/15 * * * *", "Every 15 minutes"),
        ("*/25 * * * *", "At minutes 0, 25 and 50 of every hour"),
        ("*/10 * * * * *", "Every 10 seconds"),
        ("30 * * * * *", "At second 30 of every minute"),
        ("30 */20 * * * *", "At second 30 of minutes 0, 20 and 40 of every hour"),
        ("@hourly", "Every hour"),
        ("5 */2 * * *", "Every 2 hours at 5 minutes past"),
        ("0 9-18 * * 1-5", "Every hour from 09:00 to 18:00 on Monday to Friday"),
        ("0 1-23/2 * * *", "Every 2 hours from 01:00 to 23:00"),
        ("0 1-6,12 * * *", "At 01:00 to 06:00 and 12:00 (hourly)"),
        ("*/5 9-17 * * *", "Every 5 minutes from 09:00 to 17:59"),
        ("30 2 * * *", "At 02:30 every day"),
        ("10 30 2 * * *", "At 02:30:10 every day"),
        ("0 7,9 * * 6,7", "At 07:00 and 09:00 on Saturday and Sunday"),
        ("0 0 13 * 5", "At 00:00 on the 13th of the month or on Friday"),
        ("0 0 13 6 5", "At 00:00 on the 13th of June or on Friday in June"),
        ("0 0 */2 * *", "At 00:00 on odd days of the month"),
        ("0 0 22,L * *", "At 00:00 on the 22nd and the last day of the month"),
        ("0 0 LW * *", "At 00:00 on the last weekday of the month"),
        ("0 0 1W * *", "At 00:00 on the weekday nearest the 1st of the month"),
        ("0 0 * * 5L,6#3", "At 00:00 on the last Friday and the third Saturday of the month"),
        ("0 0 * 6-8 *", "At 00:00 on every day of June to August"),
        ("@quarterly", "At 00:00 on the 1st of January, April, July and October"),
    ],
)
def test_cron_in_words(expression, words):
    assert describe_cron(expression) == words


@pytest.mark.parametrize(
    ("schedule", "words"),
    [
        (cron("@daily", "0 12 * * 1", timezone="Asia/Seoul"), "At 00:00 every day; at 12:00 on Monday (Asia/Seoul)"),
        (every(86400), "Every day"),
        (every(5400), "Every 1 hour and 30 minutes"),
        (every(1.5), "Every 1.5 seconds"),
        (every(months=24), "Every 2 years"),
        (Schedule(Once()), "Once"),
        (Schedule(Dates((at("2026-01-01"),))), "On 1 listed date"),
        (Schedule(), "Not scheduled"),
    ],
)
def test_summary(schedule, words):
    assert describe(schedule) == words


def test_the_convention_is_spelt_out():
    assert "interval's start; catchup is on" in convention(cron("@daily", intervals=True, catchup=True))
    assert "no width; catchup is off" in convention(cron("@daily"))
    assert "the 2 hours before" in convention(Schedule(Cron(("0 0 * * *",), False, Period(7200))))
