"""DAGs, their tasks and source, and the files that do not load."""

import zlib
from datetime import timedelta
from functools import cache

from flask import Blueprint, Response, request

from tidewheel.api.listing import Field, Listing
from tidewheel.api.wire import Body, Row, body, only_parameters, parameter, reply, service
from tidewheel.engine.catalog import Entry
from tidewheel.engine.layout import Layout
from tidewheel.engine.timing import as_date
from tidewheel.errors import NotFound
from tidewheel.model.graph import Problem
from tidewheel.schedule.spec import Cron, Every
from tidewheel.service.views import DagView

routes = Blueprint("dags", __name__)
BUNDLE = "dags-folder"


class DagPatch(Body):
    is_paused: bool


@routes.get("/dags")
def list_dags() -> Response:
    dags = service().dags
    entries = dags.entries(retired=not parameter("exclude_stale", bool, True))
    if parameter("tags_match_mode", str) == "all":
        entries = [entry for entry in entries if set(request.args.getlist("tags")) <= set(entry.profile.tags)]

    @cache
    def paused() -> dict[str, bool]:
        return dict(zip((entry.profile.dag_id for entry in entries), dags.paused(entries), strict=True))

    fields: dict[str, Field[Entry]] = {
        "dag_id": Field(str, lambda entry: entry.profile.dag_id),
        "dag_display_name": Field(str, lambda entry: entry.profile.dag_id),
        "tags": Field(str, lambda entry: entry.profile.tags),
        "owners": Field(str, lambda entry: entry.profile.owners),
        "paused": Field(bool, lambda entry: paused()[entry.profile.dag_id]),
        "has_import_errors": Field(bool, lambda entry: entry.outdated),
        "has_asset_schedule": Field(bool, lambda entry: entry.profile.assets is not None),
    }
    listing = Listing(fields, "exclude_stale", "tags_match_mode")
    return listing.answer("dags", entries, lambda page: map(_dag, page, dags.views(page)))


@routes.get("/dags/<dag_id>")
def get_dag(dag_id: str) -> Response:
    dags = service().dags
    return reply(_dag(dags.entry(dag_id), dags.get(dag_id)))


@routes.patch("/dags/<dag_id>")
def patch_dag(dag_id: str) -> Response:
    dags = service().dags
    if body(DagPatch).is_paused:
        dags.pause(dag_id)
    else:
        dags.unpause(dag_id)
    return get_dag(dag_id)


@routes.get("/dags/<dag_id>/details")
def get_details(dag_id: str) -> Response:
    dags = service().dags
    entry = dags.entry(dag_id)
    graph, schedule = dags.layout(entry).graph, entry.profile.schedule
    details = {
        "catchup": schedule.catchup,
        "concurrency": graph.max_active_tasks,
        "dag_run_timeout": timedelta(seconds=graph.timeout) if graph.timeout else None,
        "doc_md": graph.doc,
        "start_date": schedule.start,
        "end_date": schedule.end,
        "timezone": schedule.timezone,
        "is_paused_upon_creation": entry.profile.paused_at_creation,
        "last_parsed": as_date(entry.loaded_at),
        "params": {
            name: {
                "value": "***" if schema.get("concealed") else schema.get("default"),
                "description": schema.get("description"),
            }
            | {
                "schema": {
                    key: value for key, value in schema.items() if key not in ("default", "concealed", "description")
                }
            }
            for name, schema in graph.params.items()
        },
        "render_template_as_native_obj": False,
    }
    return reply(_dag(entry, dags.get(dag_id)) | details)


@routes.get("/dags/<dag_id>/tasks")
def list_tasks(dag_id: str) -> Response:
    layout = _layout(dag_id)
    order = parameter("order_by", str, "task_id")
    only_parameters(["order_by"] if order.lstrip("-") == "task_id" else [])
    tasks = [_task(layout, task_id) for task_id in sorted(layout.index, reverse=order.startswith("-"))]
    return reply({"tasks": tasks, "total_entries": len(tasks)})


@routes.get("/dags/<dag_id>/tasks/<task_id>")
def get_task(dag_id: str, task_id: str) -> Response:
    layout = _layout(dag_id)
    if task_id not in layout.index:
        raise NotFound(f"{dag_id} has no task {task_id!r}.")
    return reply(_task(layout, task_id))


@routes.get("/dagSources/<dag_id>")
def get_source(dag_id: str) -> Response:
    only_parameters([])
    text = service().code.of(dag_id).text
    return reply({"content": text, "dag_id": dag_id, "dag_display_name": dag_id, "version_number": None})


@routes.get("/importErrors")
def list_import_errors() -> Response:
    fields: dict[str, Field[Problem]] = {
        "id": Field(int, _error_id),
        "filename": Field(str, lambda problem: problem.file),
    }
    return Listing(fields).answer("import_errors", service().dags.import_errors(), _errors)


@routes.get("/importErrors/<int:error_id>")
def get_import_error(error_id: int) -> Response:
    found = [problem for problem in service().dags.import_errors() if _error_id(problem) == error_id]
    if not found:
        raise NotFound(f"There is no import error {error_id}. It may have been fixed.")
    return reply(_errors(found)[0])


def _layout(dag_id: str) -> Layout:
    dags = service().dags
    return dags.layout(dags.entry(dag_id))


def _dag(entry: Entry, view: DagView) -> Row:
    dag_id, timetable = view.dag_id, entry.profile.schedule.timetable
    graph = service().dags.layout(entry).graph
    interval = view.next_interval or (None, None)
    summary = ", ".join(timetable.expressions) if isinstance(timetable, Cron) else timetable and view.schedule
    return {
        "dag_id": dag_id,
        "dag_display_name": dag_id,
        "description": view.description,
        "is_paused": view.paused,
        "is_stale": view.retired,
        "is_backfillable": timetable is not None,
        "has_import_errors": view.outdated,
        "has_task_concurrency_limits": any(node.max_active_per_dag or node.max_active_per_run for node in graph.nodes),
        "bundle_name": BUNDLE,
        "bundle_version": entry.version.code.bundle,
        "fileloc": view.file,
        "relative_fileloc": view.file,
        "file_token": dag_id,
        "last_parsed_time": as_date(entry.loaded_at),
        "last_parse_duration": None,
        "last_expired": None,
        "max_active_runs": view.max_active_runs,
        "max_active_tasks": graph.max_active_tasks,
        "max_consecutive_failed_dag_runs": entry.profile.max_consecutive_failures,
        "next_dagrun_logical_date": view.next_logical_date,
        "next_dagrun_data_interval_start": interval[0],
        "next_dagrun_data_interval_end": interval[1],
        "next_dagrun_run_after": view.next_run,
        "owners": view.owners,
        "tags": [{"name": tag, "dag_id": dag_id, "dag_display_name": dag_id} for tag in view.tags],
        "timetable_summary": summary,
        "timetable_description": view.schedule,
        "timetable_periodic": isinstance(timetable, Cron | Every),
        "timetable_partitioned": False,
    }


def _task(layout: Layout, task_id: str) -> Row:
    number = layout.index[task_id]
    node = layout.nodes[number]
    return {
        "task_id": task_id,
        "task_display_name": task_id,
        "operator_name": node.operator,
        "doc_md": node.doc,
        "start_date": node.start,
        "end_date": node.end,
        "trigger_rule": node.rule,
        "depends_on_past": node.depends_on_past,
        "wait_for_downstream": node.wait_for_downstream,
        "downstream_task_ids": sorted(layout.nodes[below].task_id for below in layout.downstream[number]),
        "is_mapped": node.width is not None,
        "pool": node.pool or "default_pool",
        "pool_slots": node.pool_slots,
        "priority_weight": node.priority,
        "queue": node.queue,
        "retries": node.retry.retries,
        "retry_delay": _time_delta(node.retry.delay),
        "retry_exponential_backoff": node.retry.backoff,
        "execution_timeout": None if node.timeout is None else _time_delta(node.timeout),
        "extra_links": [],
    }


def _time_delta(seconds: float) -> Row:
    delta = timedelta(seconds=seconds)
    return {"__type": "TimeDelta", "days": delta.days, "seconds": delta.seconds, "microseconds": delta.microseconds}


def _error_id(problem: Problem) -> int:
    return zlib.crc32(repr(problem).encode()) >> 1


def _errors(problems: list[Problem]) -> list[Row]:
    loaded_at = service().dags.loaded_at()
    return [
        {
            "import_error_id": _error_id(problem),
            "filename": problem.file,
            "bundle_name": BUNDLE,
            "stack_trace": f"Line {problem.line}: {problem.message}" if problem.line else problem.message,
            "timestamp": loaded_at,
        }
        for problem in problems
    ]
