"""Task instances and their tries."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import groupby
from uuid import NAMESPACE_URL, uuid5

from flask import Blueprint, Response

from tidewheel.api import runs
from tidewheel.api.listing import Field, Listing
from tidewheel.api.wire import Row, parameter, reply, seconds, service
from tidewheel.engine.run import Run
from tidewheel.errors import NotFound
from tidewheel.model.graph import Node
from tidewheel.model.states import TaskState
from tidewheel.model.views import TaskView

routes = Blueprint("instances", __name__, url_prefix="/dags/<dag_id>/dagRuns/<run_id>/taskInstances")
MAPPED = "/<task_id>/<int(signed=True):map_index>"
Instance = tuple[Run, TaskView]


def _node(pair: Instance) -> Node:
    run, task = pair
    return run.layout.nodes[run.layout.index[task.task_id]]


_FIELDS: dict[str, Field[Instance]] = {
    "id": Field(int, lambda pair: 0),
    "dag_id": Field(str, lambda pair: pair[0].dag_id),
    "run_id": Field(str, lambda pair: pair[0].run_id),
    "task_id": Field(str, lambda pair: pair[1].task_id),
    "task_display_name": Field(str, lambda pair: pair[1].task_id),
    "map_index": Field(int, lambda pair: pair[1].map_index),
    "state": Field(str, lambda pair: pair[1].state),
    "try_number": Field(int, lambda pair: pair[1].tries),
    "operator": Field(str, lambda pair: _node(pair).operator),
    "pool": Field(str, lambda pair: _node(pair).pool or "default_pool"),
    "logical_date": Field(datetime, lambda pair: pair[0].logical_date),
    "run_after": Field(datetime, lambda pair: pair[0].head.slot.run_after),
    "start_date": Field(datetime, lambda pair: pair[1].started_at),
    "end_date": Field(datetime, lambda pair: pair[1].ended_at),
    "duration": Field(float, lambda pair: seconds(pair[1].started_at, pair[1].ended_at)),
}


@routes.get("")
@routes.get("/<task_id>/listMapped")
def list_instances(dag_id: str, run_id: str, task_id: str | None = None) -> Response:
    listing, tasks = Listing(_FIELDS), service().tasks
    if runs.ANY in (dag_id, run_id):
        among = runs.among(dag_id, *listing.bounds("logical_date"))
        chosen: Iterable[Run] = (run for run in among if run_id in (runs.ANY, run.run_id))
    else:
        chosen = [run := service().runs.load(dag_id, run_id)]
        if task_id is not None and task_id not in run.layout.index:
            raise NotFound(f"The run {run_id} of {dag_id} has no task {task_id!r}.")
    # Times take a read for each instance, so they are fetched for the page alone unless the choice turns on them.
    timed = listing.uses("start_date", "end_date", "duration")
    found = ((run, task) for run in chosen for task in tasks.of(run, task_id, details=timed))
    return listing.answer("task_instances", found, rows, in_order=run_id == runs.ANY and not listing.order)


@routes.get("/<task_id>")
@routes.get(MAPPED)
def get_instance(dag_id: str, run_id: str, task_id: str, map_index: int = -1) -> Response:
    detail = service().tasks.get(dag_id, run_id, task_id, map_index)
    return reply(_row((service().runs.load(dag_id, run_id), detail.task)) | {"rendered_fields": detail.rendered})


@routes.get("/<task_id>/tries")
@routes.get(f"{MAPPED}/tries")
def list_tries(dag_id: str, run_id: str, task_id: str, map_index: int | None = None) -> Response:
    tries = _tries(dag_id, run_id, task_id, map_index)
    return reply({"task_instances": tries, "total_entries": len(tries)})


@routes.get("/<task_id>/tries/<int:number>")
@routes.get(f"{MAPPED}/tries/<int:number>")
def get_try(dag_id: str, run_id: str, task_id: str, number: int, map_index: int | None = None) -> Response:
    tries = _tries(dag_id, run_id, task_id, map_index)
    if not 0 < number <= len(tries):
        raise NotFound(f"{task_id} has had {len(tries)} tries in the run {run_id}, so there is no try {number}.")
    return reply(tries[number - 1])


def rows(instances: Iterable[Instance]) -> Iterator[Row]:
    for run, pairs in groupby(instances, lambda pair: pair[0]):
        yield from (_row((run, task)) for task in service().tasks.detailed(run, [task for _, task in pairs]))


def _tries(dag_id: str, run_id: str, task_id: str, map_index: int | None) -> list[Row]:
    index = parameter("map_index", int, -1) if map_index is None else map_index
    run = service().runs.load(dag_id, run_id)
    return [_row((run, task)) for task in service().tasks.tries(dag_id, run_id, task_id, index)]


def _row(pair: Instance) -> Row:
    (run, task), node = pair, _node(pair)
    return {
        "id": uuid5(NAMESPACE_URL, f"{run.dag_id}/{run.run_id}/{task.task_id}/{task.map_index}/{task.tries}"),
        "dag_id": run.dag_id,
        "dag_display_name": run.dag_id,
        "dag_run_id": run.run_id,
        "task_id": task.task_id,
        "task_display_name": task.task_id,
        "map_index": task.map_index,
        "rendered_map_index": None if task.map_index < 0 else str(task.map_index),
        "state": None if task.state is TaskState.NONE else task.state,
        "try_number": task.tries,
        "max_tries": task.max_tries,
        "logical_date": run.logical_date,
        "run_after": run.head.slot.run_after,
        "start_date": task.started_at,
        "end_date": task.ended_at,
        "duration": seconds(task.started_at, task.ended_at),
        "operator": node.operator,
        "operator_name": node.operator,
        "pool": node.pool or "default_pool",
        "pool_slots": node.pool_slots,
        "priority_weight": node.priority,
        "queue": node.queue,
        "executor_config": "{}",
        "note": task.error,
    }
