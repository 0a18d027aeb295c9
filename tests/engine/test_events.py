"""Each event reaches exactly one run of each DAG that listens."""

import pytest
from tests.engine.helpers import SUCCESS
from tests.simulator.cluster import Cluster
from tests.simulator.dags import dag
from tests.simulator.kernel import Faults

from tidewheel import limits
from tidewheel.engine.core import Engine
from tidewheel.model.events import AssetCondition, Event, Listener
from tidewheel.model.graph import Node


def dropped(number):
    return Event(f"e{number}", "file", f"in/{number}", {"number": number})


def updated(uri, number):
    return Event(f"{uri}{number}", "asset", uri, {"number": number})


def send(cluster, event, after=0):
    cluster.kernel.after(after, lambda: cluster.insist(lambda engine: engine.accept(event)))


def batches(cluster, dag_id="d"):
    confs = (cluster.service.runs.conf(dag_id, run.run_id) for run in cluster.runs(dag_id))
    return [[event["number"] for event in conf["events"]] for conf in confs]


def test_ten_thousand_events_repeated_and_shuffled_with_crashes_appear_once_each():
    cluster = Cluster(seed=4)
    cluster.upload(dag("d", listeners=(Listener("file", "in/*", window=60, max_events=700),)))
    rng = cluster.kernel.rng
    for number in range(10_000):
        for _ in range(rng.choice([1, 1, 2, 3])):
            send(cluster, dropped(number), rng.randrange(1800_000))
    cluster.kernel.faults = Faults(kill=0.002, lose_reply=0.02, throttle=0.01, drop=0.1, repeat=0.2, delay=0.1)
    cluster.run(1900)
    cluster.kernel.faults = Faults()
    cluster.run(3600)
    found = batches(cluster)
    assert sorted(number for batch in found for number in batch) == list(range(10_000))
    assert len(found) < 60 and max(map(len, found)) <= 700


def test_a_window_counts_from_its_first_event_and_a_later_one_opens_the_next(cluster):
    cluster.upload(dag("d", listeners=(Listener("file", "in/*", window=300),)))
    for number, second in enumerate([0, 100, 299, 301, 590, 700]):
        send(cluster, dropped(number), second * 1000)
    cluster.run(1100)
    assert batches(cluster) == [[0, 1, 2], [3, 4], [5]]


def test_a_full_window_closes_early(cluster):
    cluster.upload(dag("d", listeners=(Listener("file", "in/*", window=300, max_events=2),)))
    for number in range(5):
        send(cluster, dropped(number), number * 1000)
    cluster.run(10)
    assert batches(cluster) == [[0, 1], [2, 3]]


def test_events_wait_for_a_paused_dag(cluster):
    cluster.upload(dag("d", listeners=(Listener("file", "in/*"),), paused_at_creation=True))
    for number in range(3):
        send(cluster, dropped(number), number * 1000)
    cluster.run(86_400)
    assert not cluster.runs("d")
    cluster.service.dags.unpause("d")
    cluster.run(2)
    assert batches(cluster) == [[0], [1], [2]]


@pytest.mark.parametrize("seed", range(10))
def test_updates_of_an_asset_at_one_moment_reach_one_run_of_each_consumer_at_once(seed):
    cluster = Cluster(seed)
    consumers = [dag(name, assets=AssetCondition("all", ("x",))) for name in ("a", "b")]
    cluster.upload(dag("producer", *(Node(f"t{n}", outlets=("x",)) for n in range(4))), *consumers)
    cluster.ticking = False
    cluster.trigger("producer")
    cluster.run(2)
    for name in ("a", "b"):
        sources = [event["source_task_id"] for j in cluster.jobs if j.run.dag_id == name for event in j.conf["events"]]
        assert sorted(sources) == ["t0", "t1", "t2", "t3"]


@pytest.mark.parametrize("moment", range(0, 60, 3))
def test_an_update_that_comes_as_a_run_is_made_starts_none_by_itself(cluster, moment):
    cluster.upload(dag("d", assets=AssetCondition("all", ("x", "y"))))
    send(cluster, updated("x", 0))
    send(cluster, updated("y", 1), 1000)
    send(cluster, updated("x", 2), 1000 + moment)
    cluster.run(600)
    assert len(batches(cluster)) == 1
    send(cluster, updated("x", 3))
    send(cluster, updated("y", 4), 1000)
    cluster.run(5)
    assert sorted(sum(batches(cluster), [])) == [0, 1, 2, 3, 4]  # noqa: RUF017


def test_two_dags_that_feed_each_other_are_stopped_with_an_alert(cluster):
    cluster.script = lambda job, host: (1, SUCCESS)
    pairs = ("ping", "x", "y"), ("pong", "y", "x")
    cluster.upload(*(dag(name, Node("t", outlets=(b,)), assets=AssetCondition("all", (a,))) for name, a, b in pairs))
    Engine(cluster.ports()).accept(updated("x", 0))
    cluster.run(600)
    assert len(cluster.jobs) == limits.TRIGGER_DEPTH
    assert [alert.kind for alert in cluster.alerts] == ["loop"] and cluster.service.dags.get("ping").paused
