"""A crash before, and after, every single port call of a small DAG's life."""

from datetime import timedelta
from itertools import count

import pytest
from tests.simulator.dags import chain, fan
from tests.simulator.kernel import Faults
from tests.simulator.scenario import Scenario

from tidewheel.model.graph import Container, Node, Retry, Width
from tidewheel.schedule.spec import Dates, Schedule

RETRY = Retry(2, 1)


def one_run(*nodes, runs=1, **fields):
    def feature(scenario):
        scenario.add("small", *nodes, **fields)
        scenario.start_runs("small", runs)

    return feature


def one_slot(scenario):
    scenario.slots = [scenario.cluster.now + timedelta(seconds=5)]
    scenario.add("scheduled", Node("t", "plain"), schedule=Schedule(Dates(tuple(scenario.slots)), catchup=True))


FEATURES = {
    "chain": one_run(*chain(3, retry=RETRY)),
    "fan-out": one_run(*fan(3, retry=RETRY)),
    "mapping": one_run(Node("list", "list"), Node("each", upstream=(0,), width=Width("literal", 2))),
    "sensor": one_run(Node("wait", "sensor", sensor=True, retry=RETRY)),
    "callbacks": one_run(Node("t", callbacks=("success", "failure")), callbacks=("success", "failure")),
    "limits": one_run(Node("t", pool="narrow", retry=RETRY), runs=2, max_active_runs=1),
    "container": one_run(Node("t", container=Container(), retry=RETRY)),
    "schedule": one_slot,
    "files": lambda scenario: scenario.files(most=2),
    "assets": lambda scenario: scenario.assets(most=1),
    "child run": lambda scenario: scenario.family(most=1),
}


@pytest.mark.parametrize("name", FEATURES)
def test_a_crash_at_any_call_breaks_no_promise(name):
    for point in count():
        scenario = Scenario(seed=1, faults=Faults(), storm=10_000)
        scenario.cluster.kernel.crash_at = point
        scenario.play([FEATURES[name]])
        if not scenario.cluster.kernel.crashed:
            break
    assert point > 60
