"""Sensors and child runs, as the engine sees them."""

from datetime import timedelta

import pytest
from tests.engine.helpers import FAILURE, SUCCESS, die, waits
from tests.simulator.dags import dag
from tests.simulator.kernel import Faults

from tidewheel import limits
from tidewheel.engine.controls import Selection
from tidewheel.errors import BadInput
from tidewheel.model.graph import Node, Retry, Width
from tidewheel.model.jobs import Outcome, Suspension, Watch
from tidewheel.model.states import TaskState
from tidewheel.model.views import TriggerRequest


@pytest.mark.parametrize("first_poke", [die, lambda cluster: (5, FAILURE)], ids=["dies", "raises"])
def test_a_sensors_time_counts_from_before_its_first_poke(cluster, first_poke):
    cluster.script = lambda job, host: first_poke(cluster) if job.try_number == 1 else (5, SUCCESS)
    cluster.upload(dag("d", Node("s", sensor=True, retry=Retry(1, 100))))
    run = cluster.finish("d", cluster.trigger("d"))
    first, second = cluster.jobs
    assert second.since == first.since and first.since - run.started_at < timedelta(seconds=1)


def test_lost_messages_do_not_add_up_against_a_healthy_sensor(cluster):
    cluster.script = lambda job, host: (5, SUCCESS if len(cluster.jobs) == 500 else waits(60))
    cluster.upload(dag("d", Node("s", sensor=True)))
    cluster.kernel.faults = Faults(drop=0.05)
    run = cluster.finish("d", cluster.trigger("d"))
    assert run.state == "success" and {job.try_number for job in cluster.jobs} == {1}
    assert run.ended_at - run.started_at > timedelta(minutes=520), "no message was lost"


def test_a_wait_of_days_ends_on_the_second_and_invokes_nothing_meanwhile(cluster):
    cluster.script = lambda job, host: (5, waits(3 * 86_400) if job.memo is None else SUCCESS)
    cluster.upload(dag("d", Node("s", sensor=True)))
    cluster.trigger("d")
    cluster.run(60)
    writes = []
    cluster.store.observers.append(lambda key, *_: key.partition.startswith("run/") and writes.append(key))
    cluster.run(3 * 86_400 - 300)
    assert not writes
    cluster.run(300)
    first, second = cluster.jobs
    assert timedelta(days=3) <= second.now - first.now < timedelta(days=3, seconds=2)


def parent_of(cluster, conf=dict):
    """As TriggerDagRunOperator with a fixed run id, reset_dag_run and wait_for_completion."""

    def script(job, host):
        if job.run.dag_id == "child":
            return 30_000, SUCCESS
        request = TriggerRequest("child", "fixed", conf=conf(), reset=True)
        child = host.trigger(request) if job.memo is None else host.run("child", "fixed")
        return 5, SUCCESS if child.state.ended else waits(3600, Watch("child", "fixed"))

    cluster.script = script
    cluster.upload(dag("parent"), dag("child"))


def test_a_waiting_parent_wakes_when_its_child_ends(cluster):
    parent_of(cluster)
    parent = cluster.finish("parent", cluster.trigger("parent"))
    assert parent.ended_at - cluster.runs("child")[0].ended_at < timedelta(seconds=2)


def test_a_cleared_parent_resets_its_child_with_the_new_conf_and_waits_for_the_new_outcome(cluster):
    conf = {"v": 1}
    parent_of(cluster, lambda: conf)
    cluster.finish("parent", cluster.trigger("parent", run_id="p"))
    conf = {"v": 2}
    cluster.service.runs.clear("parent", "p", Selection())
    parent = cluster.finish("parent", "p")
    assert [job.conf for job in cluster.jobs if job.run.dag_id == "child"] == [{"v": 1}, {"v": 2}]
    assert parent.ended_at > cluster.runs("child")[0].ended_at


@pytest.mark.parametrize("run_id", ["fixed", None])
def test_a_trigger_whose_replies_are_lost_makes_one_child(cluster, run_id):
    def script(job, host):
        if job.run.dag_id == "parent":
            cluster.kernel.faults = Faults(lose_reply=0.9)
            host.trigger(TriggerRequest("child", run_id))
            cluster.kernel.faults = Faults()
        return 5, SUCCESS

    cluster.script = script
    cluster.upload(dag("parent"), dag("child"))
    assert cluster.finish("parent", cluster.trigger("parent")).state == "success"
    assert [run.triggered_by for run in cluster.runs("child")] == ["parent.only"]


def test_a_dag_that_keeps_triggering_itself_is_stopped_with_an_alert(cluster):
    def script(job, host):
        try:
            host.trigger(TriggerRequest("d"))
        except BadInput as error:
            return 5, Outcome("failed", str(error))
        return 5, SUCCESS

    cluster.script = script
    cluster.upload(dag("d"))
    cluster.trigger("d")
    cluster.run(600)
    assert len(cluster.runs("d")) == limits.TRIGGER_DEPTH
    assert [alert.kind for alert in cluster.alerts] == ["loop", "run_failed"]


@pytest.mark.parametrize("verb", ["clear", "mark", "cancel"])
def test_a_deferred_task_that_is_overruled_stops_its_outside_work(cluster, verb):
    def script(job, host):
        return 5, Outcome("suspended", suspension=Suspension(3600, b"job %d" % job.map_index, deferred=True))

    cluster.script, cluster.ticking, runs = script, False, cluster.service.runs
    cluster.upload(dag("d", Node("glue", width=Width("literal", 300))))
    cluster.trigger("d", run_id="r")
    cluster.run(10)
    {
        "clear": lambda: runs.clear("d", "r", Selection()),
        "mark": lambda: runs.mark("d", "r", Selection(), TaskState.FAILED),
        "cancel": lambda: runs.end("d", "r"),
    }[verb]()
    cluster.run(30)
    assert sorted(job.memo for job in cluster.jobs if job.overdue) == sorted(b"job %d" % n for n in range(300))
    assert not runs.load("d", "r").debts()
