"""What a task instance leaves behind: its log and its XComs."""

import sys

import msgspec
from flask import Blueprint, Response, request

from tidewheel.api import instances
from tidewheel.api.listing import Field, Listing
from tidewheel.api.wire import Row, only_parameters, parameter, reply, service, shown_xcom
from tidewheel.engine.run import Run
from tidewheel.errors import NotFound
from tidewheel.limits import MB
from tidewheel.model.views import XComRow

routes = Blueprint("outputs", __name__, url_prefix=f"{instances.routes.url_prefix}/<task_id>")
_LINES = "application/x-ndjson"
_LOG_PAGE = MB // 4
"""Even a page of empty lines, each wrapped as an event, then fits in what a Lambda may answer with."""


@routes.get("/logs/<int:try_number>")
def get_log(dag_id: str, run_id: str, task_id: str, try_number: int) -> Response:
    only_parameters(["map_index", "token", "full_content"])
    map_index, after = parameter("map_index", int, -1), parameter("token", str, "")
    size = sys.maxsize if parameter("full_content", bool) else _LOG_PAGE
    page = service().tasks.log(dag_id, run_id, task_id, map_index, try_number or None, after, size=size)
    events = [{"event": line} for line in page.text.removesuffix("\n").split("\n")] if page.text else []
    token = None if page.complete else page.cursor or ":0"
    if request.accept_mimetypes.best_match(["application/json", _LINES]) == _LINES:
        headers = {"Airflow-Continuation-Token": token} if token else {}
        return Response(msgspec.json.Encoder().encode_lines(events), headers=headers, mimetype=_LINES)
    return reply({"content": events, "continuation_token": token})


@routes.get("/xcomEntries")
def list_xcoms(dag_id: str, run_id: str, task_id: str) -> Response:
    fields: dict[str, Field[XComRow]] = {
        "xcom_key": Field(str, lambda row: row.key),
        "key": Field(str, lambda row: row.key),
        "task_id": Field(str, lambda row: row.task_id),
        "map_index": Field(int, lambda row: row.map_index),
    }
    run = service().runs.load(dag_id, run_id)
    found = service().runs.xcoms(dag_id, run_id, None if task_id == "~" else task_id)
    return Listing(fields).answer("xcom_entries", found, lambda page: (_xcom(run, row) for row in page))


@routes.get("/xcomEntries/<path:key>")
def get_xcom(dag_id: str, run_id: str, task_id: str, key: str) -> Response:
    only_parameters(["map_index", "deserialize", "stringify", "reveal"])
    run = service().runs.load(dag_id, run_id)
    found = service().tasks.xcoms(run, task_id, parameter("map_index", int, -1), key)
    if not found:
        raise NotFound(f"{task_id} has no XCom {key!r} in the run {run_id}.")
    value = shown_xcom(found[0])
    return reply(_xcom(run, found[0]) | {"value": str(value) if parameter("stringify", bool) else value})


def _xcom(run: Run, row: XComRow) -> Row:
    return {
        "key": row.key,
        "timestamp": row.written_at,
        "dag_id": run.dag_id,
        "dag_display_name": run.dag_id,
        "run_id": run.run_id,
        "task_id": row.task_id,
        "task_display_name": row.task_id,
        "map_index": row.map_index,
        "logical_date": run.logical_date,
        "run_after": run.head.slot.run_after,
    }
