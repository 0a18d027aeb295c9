"""Each DAG in tests/cases/dags gives what real Airflow gave, through the runner that `tidewheel run` uses."""

import json
from datetime import UTC, datetime
from pathlib import Path

import pytest

from tidewheel.local import oneshot
from tidewheel.model.jobs import RETURN_VALUE
from tidewheel.model.views import TriggerRequest

CASES = sorted((Path(__file__).parents[1] / "cases" / "dags").glob("*.py"))


@pytest.mark.parametrize("case", CASES, ids=lambda path: path.stem)
def test_states_values_and_edges(case, monkeypatch):
    recorded = json.loads(case.with_suffix(".json").read_text())
    for name, value in recorded["env"].items():
        monkeypatch.setenv(name, value)
    with oneshot.load(case, skip_waits=True) as bench:
        assert bench.errors == []
        graph = bench.choose(None)
        run = bench.run(TriggerRequest(graph.profile.dag_id, None, datetime(2024, 6, 15, tzinfo=UTC), recorded["conf"]))
        tasks = bench.service.runs.tasks(run.dag_id, run.run_id)
        rows = bench.service.runs.xcoms(run.dag_id, run.run_id, key=RETURN_VALUE)
    values = {(row.task_id, row.map_index): json.loads(row.value) for row in rows}
    assert {(t.task_id, t.map_index): (t.state, values.get((t.task_id, t.map_index))) for t in tasks} == {
        (t["task_id"], t["map_index"]): (t["state"], t["return_value"]) for t in recorded["tasks"]
    }
    assert run.state == recorded["state"]
    edges = [[graph.nodes[up].task_id, node.task_id] for node in graph.nodes for up in node.upstream]
    assert sorted(edges) == sorted(recorded["edges"])
