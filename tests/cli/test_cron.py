import json
from datetime import UTC, datetime, timedelta

import pytest
import typer
from typer.testing import CliRunner

from tidewheel.cli.cron import cron
from tidewheel.errors import BadInput


def run(*arguments):
    app = typer.Typer()
    app.command()(cron)
    return CliRunner().invoke(app, list(arguments), env={"COLUMNS": "120"}, catch_exceptions=False)


def test_json_is_a_list_of_times_and_nothing_else():
    result = run("0 30 2 * * *", "--tz", "America/New_York", "--after", "2026-03-07T01:00:00Z", "-n", "2", "--json")
    assert json.loads(result.stdout) == ["2026-03-07T07:30:00+00:00", "2026-03-08T07:30:00+00:00"]


def test_a_time_without_an_offset_is_in_the_zone():
    result = run("@hourly", "--tz", "Asia/Seoul", "--after", "2026-01-01T09:00", "-n", "1", "--json")
    assert json.loads(result.stdout) == ["2026-01-01T01:00:00+00:00"]


def test_the_list_starts_now():
    before = datetime.now(UTC)
    times = [datetime.fromisoformat(time) for time in json.loads(run("@daily", "--json").stdout)]
    assert len(times) == 5
    assert before < times[0] <= datetime.now(UTC) + timedelta(days=1)


@pytest.mark.parametrize(
    ("expression", "after", "notes"),
    [
        ("30 2 * * *", "2026-03-07", ["", "moved from 02:30, which is skipped", ""]),
        ("0 12 * * *", "2026-03-07", ["", "clocks went forward 60 min", ""]),
        ("0 12 * * *", "2026-10-31", ["", "clocks went back 60 min", ""]),
        ("30 1 * * *", "2026-10-31", ["", "the second 01:30", ""]),
        ("@hourly", "2026-11-01", ["the first 01:00", "the second 01:00", ""]),
    ],
)
def test_clock_changes_are_marked(expression, after, notes):
    output = run(expression, "--tz", "America/New_York", "--after", after, "-n", "3").stdout
    rows = [line for line in output.splitlines() if "2026-" in line]
    assert [row.rpartition("2026-")[2][len("03-07 07:30:00") :].strip() for row in rows] == notes


def test_words_warnings_and_both_times_are_shown():
    output = run("0 8 13 * 5", "--tz", "Asia/Seoul", "--after", "2026-01-01").stdout
    assert "At 08:00 on the 13th of the month or on Friday" in output
    assert "restricts both" in output
    assert "Fri 2026-01-02 08:00:00+09:00" in output
    assert "2026-01-01 23:00:00" in output


def test_seconds_can_be_last():
    assert "Every 10 seconds" in run("* * * * * */10", "--seconds", "last").stdout


@pytest.mark.parametrize("arguments", [["* * *"], ["@daily", "--tz", "Mars"], ["@daily", "--after", "soon"]])
def test_bad_input_is_refused(arguments):
    with pytest.raises(BadInput):
        run(*arguments)


def test_a_count_below_one_is_bad_usage():
    assert run("@daily", "-n", "0").exit_code == 2
