"""Schedules as the engine keeps them: one run a slot, whatever the tick does."""

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from msgspec.structs import replace
from tests.engine.helpers import SUCCESS, most_at_once, started
from tests.simulator.cluster import Cluster
from tests.simulator.dags import chain, dag
from tests.simulator.kernel import Faults

from tidewheel.model.graph import Node
from tidewheel.schedule.spec import Cron, Every, Period, Schedule

HOUR, DAY = 3600, 86_400
BERLIN = ZoneInfo("Europe/Berlin")
NEW_YEAR = datetime(2026, 1, 1, tzinfo=BERLIN).astimezone(UTC)


def cron(expression, *, intervals=False, **fields):
    return Schedule(Cron((expression,), intervals), **fields)


def dates(cluster, dag_id):
    return [run.logical_date for run in cluster.runs(dag_id)]


def half_past_two():
    """Each day of 2026 in Berlin. The skipped 02:30 is 03:30, and the repeated one is the second."""
    days = (datetime(2026, 1, 1, 2, 30) + timedelta(days=n) for n in range(365))
    return [max(day.replace(tzinfo=BERLIN, fold=fold).astimezone(UTC) for fold in (0, 1)) for day in days]


@pytest.fixture(scope="module")
def year():
    """Ticks come late, twice or not at all. Each month they also stop for up to three days, always at noon."""
    cluster = Cluster(seed=3, start=NEW_YEAR)
    schedule = cron("30 2 * * *", timezone="Europe/Berlin", start=NEW_YEAR, end=NEW_YEAR + timedelta(days=365))
    cluster.upload(dag("all", schedule=replace(schedule, catchup=True)), dag("latest", schedule=schedule))
    cluster.kernel.faults = Faults(miss_tick=0.9, repeat=0.3, delay=0.1)
    cluster.run(12 * HOUR)
    cluster.silent_days = set()
    for day in range(1, 366):
        cluster.ticking = day % 29 >= 1 + day // 29 % 3
        cluster.silent_days |= set() if cluster.ticking else {day}
        cluster.run(DAY)
    return cluster


@pytest.mark.xdist_group("year")
def test_a_year_with_catchup_gives_each_slot_one_run(year):
    assert dates(year, "all") == half_past_two()
    assert {run.state for run in year.runs("all")} == {"success"}
    assert len(started(year, "all")) == 365


@pytest.mark.xdist_group("year")
def test_a_year_without_catchup_runs_only_the_latest_missed_slot(year):
    passed_over = {day for day in year.silent_days if day + 1 in year.silent_days}
    assert len(passed_over) > 10
    assert dates(year, "latest") == [slot for day, slot in enumerate(half_past_two()) if day not in passed_over]


def test_runs_start_on_the_second(cluster):
    cluster.upload(dag("often", schedule=cron("*/10 * * * * *", start=cluster.now)))
    cluster.run(600)
    runs = cluster.runs("often")
    assert len(runs) == 60
    assert all(timedelta() <= run.started_at - run.run_after < timedelta(seconds=1.1) for run in runs)


def test_thirteen_million_runs_due_go_oldest_first_and_starve_nobody(cluster):
    start = datetime(2001, 1, 1, tzinfo=UTC)
    cluster.upload(
        dag("old", schedule=cron("* * * * *", start=start, catchup=True)),
        dag("punctual", schedule=cron("*/2 * * * * *", start=cluster.now + timedelta(seconds=2))),
    )
    view = cluster.service.dags.get("old")
    assert view.paused and view.due_count == (cluster.now - start) // timedelta(minutes=1) + 1 > 13_000_000
    most = most_at_once(cluster, "old")
    cluster.service.dags.unpause("old")
    cluster.run(12)
    done = dates(cluster, "old")
    assert len(done) > 200 and done == [start + timedelta(minutes=n) for n in range(len(done))]
    assert sum(not run.state.ended for run in cluster.runs("old")) <= 17 and most[0] <= 16
    punctual = cluster.runs("punctual")[:-1]
    assert len(punctual) >= 4
    assert all(run.ended_at - run.run_after < timedelta(seconds=2) for run in punctual)


@pytest.mark.parametrize(("skip_missed", "expected"), [(False, 1), (True, 0)])
def test_unpausing_without_catchup_starts_one_run_at_most_and_says_so_first(cluster, skip_missed, expected):
    cluster.upload(dag("d", schedule=cron("* * * * *", start=cluster.now)))
    cluster.run(60)
    cluster.service.dags.pause("d")
    cluster.run(4 * 60)
    assert len(cluster.runs("d")) == 1
    assert cluster.service.dags.unpause("d", skip_missed=skip_missed, dry_run=True).due_count == expected
    cluster.service.dags.unpause("d", skip_missed=skip_missed)
    cluster.run(5)
    assert dates(cluster, "d")[1:] == [cluster.now.replace(second=0)] * expected


def test_taking_over_from_airflow_neither_repeats_nor_misses_a_slot(cluster):
    midnight = cluster.now.replace(hour=0, minute=0, second=0)
    cluster.upload(dag("d", schedule=cron("@hourly", intervals=True, start=midnight - timedelta(9), catchup=True)))
    cluster.service.dags.unpause("d", midnight + timedelta(hours=8))
    cluster.run(5)
    assert [date.hour for date in dates(cluster, "d")] == [9, 10, 11]


def test_pausing_lets_a_run_under_way_finish_and_starts_no_other(cluster):
    cluster.script = lambda job, host: (20_000, SUCCESS)
    cluster.upload(dag("d", *chain(2), schedule=cron("* * * * *", start=cluster.now)))
    cluster.run(120, until=lambda: bool(cluster.jobs))
    cluster.service.dags.pause("d")
    cluster.run(600)
    assert [run.state for run in cluster.runs("d")] == ["success"]


def test_moving_the_start_later_holds_for_a_dag_that_has_run(cluster):
    schedule = cron("@hourly", start=cluster.now, catchup=True)
    cluster.upload(dag("d", schedule=schedule))
    cluster.run(HOUR)
    cluster.upload(dag("d", schedule=replace(schedule, start=cluster.now + timedelta(hours=3))))
    cluster.run(5 * HOUR)
    assert [date.hour for date in dates(cluster, "d")] == [13, 17, 18]


def test_going_from_hourly_to_daily_moves_past_the_date_that_has_run():
    midnight = datetime(2026, 5, 4, tzinfo=UTC)
    cluster = Cluster(start=midnight)
    cluster.upload(dag("d", schedule=cron("@hourly", intervals=True, start=midnight, catchup=True)))
    cluster.run(1.5 * HOUR)
    cluster.upload(dag("d", schedule=cron("@daily", intervals=True, start=midnight, catchup=True)))
    cluster.run(3 * DAY)
    assert dates(cluster, "d") == [midnight + timedelta(days=n) for n in range(3)]


def test_a_manual_run_for_a_slot_stands_in_for_the_scheduled_one(cluster):
    cluster.upload(dag("d", schedule=cron("@hourly", start=cluster.now, catchup=True)))
    cluster.trigger("d", logical_date=cluster.now.replace(hour=13, minute=0, second=0))
    cluster.run(2 * HOUR)
    assert [(run.logical_date.hour, run.run_type) for run in cluster.runs("d")] == [(13, "manual"), (14, "scheduled")]


@pytest.mark.parametrize("catchup", [True, False])
@pytest.mark.parametrize("intervals", [True, False])
def test_a_backfill_of_a_period_meets_every_run_that_it_has_made(cluster, intervals, catchup):
    period, start = timedelta(hours=7), cluster.now.replace(second=0) - timedelta(hours=20)
    schedule = Schedule(Every(Period(7 * HOUR), intervals), start=start, catchup=catchup)
    cluster.upload(dag("d", schedule=schedule, paused_at_creation=False))
    cluster.run(15.5 * HOUR)
    made, backfills = dates(cluster, "d"), cluster.service.backfills
    steps = backfills.steps(backfills.prepare("d", made[0] - period, cluster.now + period))
    expected = [(made[0] - period, "create"), *((date, "keep") for date in made)]
    assert len(made) >= 3 and [(step.logical_date, step.action) for step in steps] == expected


def test_depends_on_past_goes_in_order_with_no_help_from_the_tick(cluster):
    start = cluster.now.replace(second=0) - timedelta(minutes=29)
    schedule = cron("* * * * *", start=start, end=cluster.now, catchup=True)
    cluster.ticking = False
    cluster.upload(dag("d", Node("t", depends_on_past=True), schedule=schedule, paused_at_creation=False))
    cluster.run(10)
    assert [job.run.logical_date for job in cluster.jobs] == [start + timedelta(minutes=n) for n in range(30)]
