"""The recorded cases: firing times from calendar arithmetic, and due runs from Airflow 2.11.2 and 3.3.2."""

import pytest
from tests.schedule.helpers import at, interval, point, rows, take

from tidewheel.errors import BadInput
from tidewheel.schedule.cron import firings, normalize
from tidewheel.schedule.slots import due_count, next_slot, upcoming
from tidewheel.schedule.spec import Cron, Every, Once, Period, Schedule, Slot

# Where Airflow is at fault: the runs that are due, then the one after.
CORRECTED = {
    ("start-moved-later", 3): [point(f"2026-03-0{day}") for day in (1, 2, 3, 4)],
    ("hourly-to-daily", 2): [interval("2026-05-05", "2026-05-06"), interval("2026-05-06", "2026-05-07")],
    ("dst-gap-fixed-nocatchup", 2): [
        interval("2026-03-07T07:30", "2026-03-08T07:30"),
        interval("2026-03-08T07:30", "2026-03-09T06:30"),
    ],
}


@pytest.mark.parametrize("row", rows("cron.jsonl"), ids=lambda row: row["id"])
def test_firings(row):
    if row.get("error"):
        with pytest.raises(BadInput):
            normalize(row["cron"])
    else:
        assert take(6, firings(normalize(row["cron"]), row["tz"], at(row["after"]))) == list(map(at, row["next"]))


def schedule_of(row, version):
    match row["schedule"]:
        case None:
            timetable = None
        case "@once":
            timetable = Once()
        case int(seconds):
            timetable = Every(Period(seconds), intervals=version == 2)
        case expression:
            timetable = Cron((normalize(expression),), intervals=version == 2)
    catchup = version == 2 if row["catchup"] is None else row["catchup"]
    return Schedule(timetable, row["tz"], at(row["start_date"]), at(row["end_date"]), catchup)


@pytest.mark.parametrize("version", [2, 3])
@pytest.mark.parametrize("row", rows("catchup.jsonl"), ids=lambda row: row["id"])
def test_due_runs(row, version):
    schedule, now = schedule_of(row, version), at(row["now"])
    last = row["last_run"] and interval(*row["last_run"].values())
    recorded = [*row[f"airflow{version}"], row[f"airflow{version}_then"]]
    expected = CORRECTED.get((row["id"], version)) or [
        run and Slot(**{name: at(time) for name, time in run.items()}) for run in recorded
    ]

    assert take(len(expected), upcoming(schedule, last, now)) == [slot for slot in expected if slot]
    assert min(due_count(schedule, last, now), 5) == len(expected) - 1
    for slot in expected:
        last = next_slot(schedule, last, now)
        assert last == slot


def test_only_rows_that_note_a_fault_are_corrected():
    faulty = {row["id"] for row in rows("catchup.jsonl") if "do not copy" in row.get("note", "")}
    assert faulty == {name for name, _ in CORRECTED}
