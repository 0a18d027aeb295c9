"""All that a user can read of what is stored, as plain data."""

import hashlib

import msgspec

from tidewheel.service.core import Service


def contents(ports):
    service = Service(ports)
    found = {"pools": service.pools.all(), "errors": service.dags.import_errors()}
    for dag in service.dags.all(retired=True):
        found[dag.dag_id] = {
            "paused": dag.paused,
            "graph": service.dags.graph(dag.dag_id),
            "backfills": service.backfills.of(dag.dag_id),
            "changes": service.audit.of(dag.dag_id),
            "runs": [_run(service, run) for run in service.runs.of(dag.dag_id)],
        }
    return msgspec.json.decode(msgspec.json.encode(found))


def _run(service, run):
    ids = run.dag_id, run.run_id
    tasks = service.runs.tasks(*ids)
    return {
        "run": run,
        "conf": service.runs.conf(*ids),
        "code": _digest(msgspec.json.encode(service.code.of(*ids)).decode()),
        "tasks": tasks,
        "values": [(row.task_id, row.map_index, row.key, _digest(row.value)) for row in service.runs.xcoms(*ids)],
        "logs": [_digest(service.tasks.log(*ids, task.task_id, task.map_index).text) for task in tasks],
    }


def _digest(text):
    return text if len(text) < 200 else hashlib.sha256(text.encode()).hexdigest()


def holds(now, then):
    """A later release may add fields, but must keep each that there was."""
    if isinstance(then, dict):
        return isinstance(now, dict) and all(name in now and holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return isinstance(now, list) and len(now) == len(then) and all(map(holds, now, then))
    return now == then
