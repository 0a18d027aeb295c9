"""Clearing and marking. As on Airflow, a clear is a dry run unless the request says otherwise."""

from collections.abc import Iterable
from datetime import datetime
from itertools import islice
from typing import Literal

from flask import Blueprint, Response, request

from tidewheel.api import instances, runs
from tidewheel.api.instances import Instance
from tidewheel.api.wire import Body, Invalid, body, in_utc, parameter, refuse, reply, service
from tidewheel.engine.controls import Selection
from tidewheel.engine.run import Run
from tidewheel.errors import BadInput, NotFound
from tidewheel.model.states import TaskState

routes = Blueprint("clearing", __name__, url_prefix="/dags/<dag_id>")
MOST_RUNS = 200
"""What one request can change well within the 30 s that API Gateway allows."""
_INSTANCES = "/dagRuns/<run_id>/taskInstances"


class Reach(Body):
    include_upstream: bool = False
    include_downstream: bool = False
    include_past: bool = False
    include_future: bool = False
    note: str | None = None


class ClearTasks(Reach):
    dry_run: bool = True
    only_failed: bool = True
    only_running: bool = False
    prevent_running_task: bool = False
    reset_dag_runs: bool = True
    run_on_latest_version: bool | None = None
    dag_run_id: str | None = None
    start_date: datetime | None = None
    end_date: datetime | None = None
    task_ids: list[str | tuple[str, int]] | None = None


class ClearRun(Body):
    dry_run: bool = True
    only_failed: bool = False
    only_new: bool = False
    run_on_latest_version: bool | None = None
    note: str | None = None


class Mark(Reach, kw_only=True):
    new_state: Literal["success", "failed", "skipped"]


@routes.post("/clearTaskInstances")
def clear_tasks(dag_id: str) -> Response:
    sent = body(ClearTasks)
    refuse(sent, "only_running", "prevent_running_task", "note")
    if not sent.reset_dag_runs:
        raise Invalid("A clear always reopens the run. Leave reset_dag_runs out.", "body", "reset_dag_runs")
    if sent.dag_run_id is None:
        earliest, latest = (date and in_utc(date) for date in (sent.start_date, sent.end_date))
        chosen = _few(runs.among(service().dags.entry(dag_id).profile.dag_id, earliest, latest))
    else:
        chosen = _around(dag_id, sent.dag_run_id, sent)
    for task_id in _named(sent):
        if chosen and not any(task_id in run.layout.index for run in chosen):
            raise NotFound(f"{dag_id} has no task {task_id!r} in those runs.")
    found: list[Instance] = []
    for run in chosen:
        picked = _selection(run, sent)
        found += [(run, task) for task in service().runs.select(dag_id, run.run_id, picked)]
        if not sent.dry_run and found and found[-1][0] is run:
            service().runs.clear(dag_id, run.run_id, picked, newest=bool(sent.run_on_latest_version))
            run.refresh()
    return _collection(found)


@routes.post("/dagRuns/<run_id>/clear")
def clear_run(dag_id: str, run_id: str) -> Response:
    sent, all_runs = body(ClearRun), service().runs
    refuse(sent, "only_new", "note")
    selection = Selection(only_failed=sent.only_failed)
    if sent.dry_run:
        run = all_runs.load(dag_id, run_id)
        return _collection([(run, task) for task in all_runs.select(dag_id, run_id, selection)])
    all_runs.clear(dag_id, run_id, selection, newest=bool(sent.run_on_latest_version))
    return runs.get_run(dag_id, run_id)


@routes.patch(f"{_INSTANCES}/<task_id>")
@routes.patch(f"{_INSTANCES}/<task_id>/dry_run")
@routes.patch(f"{_INSTANCES}{instances.MAPPED}")
@routes.patch(f"{_INSTANCES}{instances.MAPPED}/dry_run")
def mark(dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> Response:
    sent = body(Mark)
    refuse(sent, "note")
    index = parameter("map_index", int) if map_index is None else map_index
    selection = Selection(
        (task_id,), None if index is None else (index,), sent.include_upstream, sent.include_downstream
    )
    dry_run = str(request.url_rule).endswith("/dry_run")
    found: list[Instance] = []
    for run in _around(dag_id, run_id, sent):
        if task_id in run.layout.index or run.run_id == run_id:
            found += [(run, task) for task in service().runs.select(dag_id, run.run_id, selection)]
            if not dry_run:
                service().runs.mark(dag_id, run.run_id, selection, TaskState(sent.new_state))
                run.refresh()
    if not found:
        raise NotFound(f"{task_id} has no map index {index} in the run {run_id}.")
    return _collection(found)


def _named(sent: ClearTasks) -> dict[str, tuple[int, ...]]:
    """Each task that is named, with the map indexes that it is limited to, if it is."""
    named: dict[str, tuple[int, ...]] = {}
    for task_id, index in (each for each in sent.task_ids or () if not isinstance(each, str)):
        named[task_id] = (*named.get(task_id, ()), index)
    return named | {each: () for each in sent.task_ids or () if isinstance(each, str)}


def _selection(run: Run, sent: ClearTasks) -> Selection:
    named = _named(sent)
    return Selection(
        None if sent.task_ids is None else tuple(task_id for task_id in named if task_id in run.layout.index),
        upstream=sent.include_upstream,
        downstream=sent.include_downstream,
        only_failed=sent.only_failed,
        indexes_of={task_id: indexes for task_id, indexes in named.items() if indexes},
    )


def _around(dag_id: str, run_id: str, reach: Reach) -> list[Run]:
    run = service().runs.load(dag_id, run_id)
    if not (reach.include_past or reach.include_future):
        return [run]
    date = run.head.slot.logical_date
    return _few(runs.among(dag_id, None if reach.include_past else date, None if reach.include_future else date))


def _few(among: Iterable[Run]) -> list[Run]:
    chosen = list(islice(among, MOST_RUNS + 1))
    if len(chosen) > MOST_RUNS:
        raise BadInput(f"That reaches more than {MOST_RUNS} runs. Narrow it by date, or use a backfill.")
    return chosen


def _collection(found: list[Instance]) -> Response:
    rows = list(instances.rows(found))
    return reply({"task_instances": rows, "total_entries": len(rows)})
