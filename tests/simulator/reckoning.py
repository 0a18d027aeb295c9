"""What must hold once faults have stopped and all is quiet."""

import json
from collections import Counter

from tests.simulator.dags import partition_of

from tidewheel.engine import catalog, keys


def reckon(scenario):
    cluster, runs = scenario.cluster, scenario.auditor.runs
    assert all(run.state.ended and not run.debts() for run in runs.values())
    assert all(keys.run(*ids) in runs for ids in scenario.triggered), "a triggered run is missing"
    for dag_id in scenario.graphs:
        listed = sorted(run.run_id for run in cluster.runs(dag_id))
        assert listed == sorted(run.run_id for run in runs.values() if run.dag_id == dag_id), "the history differs"
    assert catalog.live(cluster.service.world).revisions == {name: rev for name, (rev, _) in cluster.files.items()}
    if "scheduled" in scenario.graphs:
        assert [run.logical_date for run in cluster.runs("scheduled")] == scenario.slots, "not one run a slot"
    for dag_id in {"files-a", "files-b"} & scenario.graphs.keys():
        batches = [run.conf["events"] for run in runs.values() if run.dag_id == dag_id]
        assert sorted(event["number"] for batch in batches for event in batch) == scenario.events, (
            "not one run an event"
        )
        listener = scenario.graphs[dag_id].profile.listeners[0]
        assert max(map(len, batches)) <= (listener.max_events or 99 if listener.window else 1)
    if "consumer" in scenario.graphs:
        _assets(scenario)
    _tasks(scenario)


def _assets(scenario):
    runs, condition = scenario.auditor.runs.values(), scenario.graphs["consumer"].profile.assets
    produced = Counter(
        (run.run_id, uri)
        for run in runs
        if run.dag_id == "producer"
        for uri, state in scenario.cluster.states("producer", run.run_id).items()
        if state == "success"
    )
    batches = [run.conf["events"] for run in runs if run.dag_id == "consumer"]
    consumed = Counter((event["source_run_id"], event["uri"]) for batch in batches for event in batch)
    assert not consumed - produced, "an asset event was doubled or invented"
    key_of = partition_of if scenario.graphs["consumer"].profile.mappers else lambda run_id: None
    left = Counter(key for key, _ in {(key_of(run_id), uri) for run_id, uri in produced - consumed})
    assert max(left.values(), default=0) <= (condition.needs == "all"), "asset events were left waiting"
    assert all(len({key_of(event["source_run_id"]) for event in batch}) == 1 for batch in batches), "partitions mixed"
    assert condition.needs == "any" or all({event["uri"] for event in batch} == {"x", "y"} for batch in batches)


def _tasks(scenario):
    cluster = scenario.cluster
    called = {
        (keys.run(job.run.dag_id, job.run.run_id), job.task_id, job.map_index, job.callback.name)
        for job in cluster.jobs
        if job.callback
    }
    given_up = any("stopped 3 times" in alert.text for alert in cluster.alerts)
    assert given_up or not set(scenario.auditor.endings) - called, "a callback was never called"
    for run in scenario.auditor.runs.values():
        if run.state == "failed" and not run.epoch:
            assert any(a.kind == "run_failed" and run.run_id in a.text for a in cluster.alerts), "no alert"
        tries = {(t.task_id, t.map_index): t.tries for t in cluster.service.runs.tasks(run.dag_id, run.run_id)}
        for row in cluster.service.runs.xcoms(run.dag_id, run.run_id, key="try"):
            assert json.loads(row.value)[2] == tries[row.task_id, row.map_index], "a stale try's value is visible"


def reckon_expiry(scenario, protected):
    """Each run is either whole or gone without a trace, and those that were not to expire are whole."""
    cluster, real = scenario.cluster, scenario.cluster.store.real
    for key, run in scenario.auditor.runs.items():
        attempts = keys.attempts(run.dag_id, run.run_id)
        listed = run.run_id in [each.run_id for each in cluster.runs(run.dag_id)]
        if item := real.get(key):
            assert listed and "doomed" not in item, "a run is half deleted"
            for task in cluster.service.runs.tasks(run.dag_id, run.run_id):
                assert task.ended_at or task.state != "success" or run.epoch, "a run that stays has lost a result"
        else:
            assert key not in protected, "a run was deleted too soon"
            assert not listed and not real.query(attempts, None, None), "a deleted run left items"
            assert not any(name.startswith(keys.folder(attempts)) for name in cluster.blobs.data)
