"""What the console changes, beyond what it asks of the REST API. Each can be previewed first."""

from datetime import datetime
from typing import Any, Literal

from flask import Blueprint, Response

from tidewheel.api.wire import Body, body, in_utc, reply, service
from tidewheel.engine.backfills import Reprocess
from tidewheel.engine.controls import Selection
from tidewheel.model.states import TaskState
from tidewheel.ui.overview import dead_letters

routes = Blueprint("actions", __name__, url_prefix="/ui")
_LISTED = 200


class Previewable(Body):
    preview: bool = False


class Control(Previewable):
    selection: Selection = Selection()
    newest: bool = False
    state: TaskState = TaskState.SUCCESS


class Unpause(Previewable):
    skip_missed: bool = False


class NewBackfill(Previewable, kw_only=True):
    first: datetime
    last: datetime
    reprocess: Reprocess = "none"
    max_active_runs: int = 10
    conf: dict[str, Any] | None = None


class Letters(Body):
    ids: list[str]


@routes.post("/dags/<dag_id>/runs/<run_id>/<any(clear, mark):verb>")
def control(dag_id: str, run_id: str, verb: Literal["clear", "mark"]) -> Response:
    sent, runs = body(Control), service().runs
    if sent.preview:
        found = [
            task
            for task in runs.select(dag_id, run_id, sent.selection)
            if verb == "clear" or task.state is not sent.state
        ]
        return reply({"count": len(found), "tasks": found[:_LISTED]})
    if verb == "clear":
        return reply({"count": len(runs.clear(dag_id, run_id, sent.selection, newest=sent.newest))})
    return reply({"count": len(runs.mark(dag_id, run_id, sent.selection, sent.state))})


@routes.post("/dags/<dag_id>/unpause")
def unpause(dag_id: str) -> Response:
    sent = body(Unpause)
    return reply(service().dags.unpause(dag_id, skip_missed=sent.skip_missed, dry_run=sent.preview))


@routes.post("/dags/<dag_id>/backfills")
def backfill(dag_id: str) -> Response:
    sent, backfills = body(NewBackfill), service().backfills
    prepared = backfills.prepare(dag_id, in_utc(sent.first), in_utc(sent.last), sent.reprocess, sent.max_active_runs)
    return reply({"total": prepared.total} if sent.preview else backfills.begin(prepared, sent.conf))


@routes.post("/dead-letters/<any(redrive, discard):verb>")
def settle_letters(verb: Literal["redrive", "discard"]) -> Response:
    settle = dead_letters().redrive if verb == "redrive" else dead_letters().discard
    return reply({"count": len(settle(body(Letters).ids))})
