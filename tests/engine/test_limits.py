"""max_active_runs, max_active_tasks and pools. The tick is off, so nothing here waits for one."""

from datetime import timedelta
from itertools import pairwise

import pytest
from tests.engine.helpers import FAILURE, SUCCESS, most_at_once, started
from tests.simulator.dags import chain, dag, fan

from tidewheel.engine.controls import Selection
from tidewheel.model.graph import Node
from tidewheel.model.views import TriggerRequest
from tidewheel.schedule.spec import Cron, Schedule


@pytest.fixture(autouse=True)
def slow_tasks_and_no_tick(cluster):
    cluster.ticking = False
    cluster.script = lambda job, host: (10_000, SUCCESS)


def run_states(cluster, dag_id):
    return sorted(run.state.value for run in cluster.runs(dag_id))


def test_runs_that_another_dag_starts_queue_behind_the_limit(cluster):
    def script(job, host):
        for number in range(5 if job.run.dag_id == "parent" else 0):
            host.trigger(TriggerRequest("child", f"r{number}"))
        return 10_000, SUCCESS

    cluster.script = script
    cluster.upload(dag("parent"), dag("child", max_active_runs=2))
    cluster.trigger("parent")
    cluster.run(5)
    assert run_states(cluster, "child") == ["queued"] * 3 + ["running"] * 2
    cluster.run(30)
    assert run_states(cluster, "child") == ["success"] * 5


def test_cleared_runs_queue_like_new_ones(cluster):
    cluster.upload(dag("d", max_active_runs=2))
    most, ids = most_at_once(cluster, "d"), [cluster.trigger("d") for _ in range(5)]
    cluster.run(35)
    for run_id in ids:
        cluster.service.runs.clear("d", run_id, Selection())
    assert run_states(cluster, "d") == ["queued"] * 3 + ["running"] * 2
    cluster.run(35)
    assert run_states(cluster, "d") == ["success"] * 5 and most == [2] and len(started(cluster)) == 10


@pytest.mark.parametrize("limit", [1, 3])
@pytest.mark.parametrize("remedy", ["clear", "backfill"])
def test_runs_that_wait_for_a_failed_past_make_way_when_it_is_run_again(cluster, remedy, limit):
    first = cluster.now.replace(hour=0, minute=0, second=0) - timedelta(5)
    schedule = Schedule(Cron(("0 0 * * *",), False), start=first, catchup=True)
    nodes = Node("free"), Node("ordered", upstream=(0,), depends_on_past=True)
    cluster.script = lambda job, host: (100, FAILURE if job.task_id == "ordered" else SUCCESS)
    most = most_at_once(cluster, "d")
    cluster.upload(dag("d", *nodes, schedule=schedule, max_active_runs=limit, paused_at_creation=False))
    cluster.run(30)
    assert run_states(cluster, "d") == ["failed"] + ["running"] * limit

    cluster.script = lambda job, host: (100, SUCCESS)
    if remedy == "clear":
        cluster.service.runs.clear("d", cluster.runs("d")[0].run_id, Selection())
    else:
        cluster.service.backfills.begin(cluster.service.backfills.prepare("d", first, first, "failed"))
    cluster.run(30)
    assert run_states(cluster, "d") == ["success"] * 6 and most == [limit]
    days = [(job.run.logical_date - first).days for job in cluster.jobs if job.task_id == "ordered"]
    assert days == [0, 0, 1, 2, 3, 4, 5] and started(cluster).count("free") == 7


def test_wait_for_downstream_holds_a_task_until_those_just_below_it_are_done_in_the_run_before(cluster):
    cluster.upload(dag("d", Node("a", wait_for_downstream=True), Node("b", upstream=(0,)), Node("c", upstream=(1,))))
    ids = [cluster.trigger("d", logical_date=cluster.now - timedelta(days)) for days in (2, 1)]
    cluster.run(65)
    (_, b, c), (a, _, _) = (cluster.service.runs.tasks("d", run_id) for run_id in ids)
    assert b.ended_at <= a.started_at < c.ended_at


def test_a_run_that_ends_admits_the_next_at_once_and_the_oldest_first(cluster):
    cluster.upload(dag("d", max_active_runs=1))
    for days in (9, 1, 3, 2):
        cluster.trigger("d", logical_date=cluster.now - timedelta(days))
    cluster.run(45)
    for earlier, later in pairwise(cluster.runs("d")):
        assert timedelta() <= later.started_at - earlier.ended_at < timedelta(milliseconds=100)


def test_raising_max_active_runs_lets_the_queue_in_at_once(cluster):
    cluster.upload(dag("d", max_active_runs=1))
    for _ in range(4):
        cluster.trigger("d")
    cluster.upload(dag("d", max_active_runs=3))
    assert run_states(cluster, "d") == ["queued"] + ["running"] * 3


def test_max_active_tasks_is_reached_and_not_passed(cluster):
    cluster.upload(dag("d", *fan(9), max_active_tasks=3))
    run = cluster.finish("d", cluster.trigger("d"))
    assert timedelta(seconds=50) < run.ended_at - run.started_at < timedelta(seconds=51)


def test_a_pool_serves_dags_by_priority(cluster):
    cluster.service.pools.set("db", 0)
    weights = {"low": 1, "high": 9, "middle": 5}
    cluster.upload(*(dag(name, Node(name, pool="db", priority=weight)) for name, weight in weights.items()))
    for name in weights:
        cluster.trigger(name)
    cluster.run(60)
    assert not cluster.jobs and cluster.service.pools.get("db").waiting
    cluster.service.pools.set("db", 1)
    cluster.run(31)
    assert started(cluster) == ["high", "middle", "low"]
    assert cluster.service.pools.get("db").used == 0


def test_a_task_takes_as_many_slots_as_it_asks_for(cluster):
    cluster.service.pools.set("db", 5)
    cluster.upload(dag("d", *(Node(f"t{n}", pool="db", pool_slots=2) for n in range(4))))
    cluster.trigger("d")
    cluster.run(5)
    assert len(cluster.jobs) == 2 and cluster.service.pools.get("db").used == 4


def test_cancelling_a_run_stops_its_task_and_frees_its_slot(cluster):
    cluster.script = lambda job, host: (600_000 if job.run.run_id == "first" else 5, SUCCESS)
    cluster.service.pools.set("db", 1)
    cluster.upload(dag("d", Node("t", pool="db")))
    cluster.trigger("d", run_id="first")
    cluster.run(1)
    cluster.trigger("d", run_id="second")
    cluster.service.runs.end("d", "first")
    assert cluster.finish("d", "second", within=15).state == "success"


def test_dagrun_timeout_fails_the_run_and_skips_what_is_left(cluster):
    cluster.upload(dag("d", *chain(4), timeout=15))
    run = cluster.finish("d", cluster.trigger("d"), within=20)
    assert run.state == "failed" and "dagrun_timeout of 15 s" in run.reason
    assert list(cluster.states("d", run.run_id).values()) == ["success", "skipped", "skipped", "skipped"]
