"""Backfills."""

from datetime import datetime
from typing import Any

from flask import Blueprint, Response

from tidewheel.api.listing import Field, Listing
from tidewheel.api.wire import Body, Invalid, Row, body, in_utc, parameter, refuse, reply, service
from tidewheel.engine.backfills import Backfill, Reprocess
from tidewheel.errors import BadInput
from tidewheel.service.backfills import BackfillView

routes = Blueprint("backfills", __name__, url_prefix="/backfills")
_MOST_PREVIEWED = 1000


class Create(Body):
    dag_id: str
    from_date: datetime
    to_date: datetime
    dag_run_conf: dict[str, Any] | None = None
    reprocess_behavior: Reprocess | None = None
    max_active_runs: int = 10
    run_backwards: bool = False
    run_on_latest_version: bool | None = None

    def prepare(self) -> Backfill:
        refuse(self, "run_backwards")
        if self.run_on_latest_version is False and self.reprocess_behavior not in (None, "none"):
            raise Invalid("A backfill reruns on the newest code. Leave this out.", "body", "run_on_latest_version")
        first, last = in_utc(self.from_date), in_utc(self.to_date)
        reprocess = self.reprocess_behavior or "none"
        return service().backfills.prepare(self.dag_id, first, last, reprocess, self.max_active_runs)


@routes.get("")
def list_backfills() -> Response:
    if (dag_id := parameter("dag_id", str)) is None:
        raise Invalid("Name the DAG with dag_id.", "query", "dag_id")
    fields: dict[str, Field[BackfillView]] = {"id": Field(int, lambda view: int(view.backfill_id))}
    found = reversed(service().backfills.of(dag_id, 1000))
    return Listing(fields, "dag_id").answer("backfills", found, lambda page: map(_row, page))


@routes.post("")
def create() -> Response:
    sent = body(Create)
    return reply(_row(service().backfills.begin(sent.prepare(), sent.dag_run_conf)))


@routes.post("/dry_run")
def dry_run() -> Response:
    backfill = body(Create).prepare()
    if backfill.total > _MOST_PREVIEWED:
        raise BadInput(f"That is {backfill.total:,} dates. A dry run lists up to {_MOST_PREVIEWED:,}.")
    steps = service().backfills.steps(backfill)
    dates = [{"logical_date": step.logical_date} for step in steps if step.action != "keep"]
    return reply({"backfills": dates, "total_entries": len(dates)})


@routes.get("/<int:backfill_id>")
def get_backfill(backfill_id: int) -> Response:
    return reply(_row(service().backfills.find(str(backfill_id))))


@routes.put("/<int:backfill_id>/cancel")
def cancel(backfill_id: int) -> Response:
    backfills = service().backfills
    view = backfills.find(str(backfill_id))
    return reply(_row(backfills.cancel(view.dag_id, view.backfill_id)))


def _row(view: BackfillView) -> Row:
    return {
        "id": int(view.backfill_id),
        "dag_id": view.dag_id,
        "dag_display_name": view.dag_id,
        "from_date": view.first,
        "to_date": view.last,
        "dag_run_conf": None,
        "is_paused": view.state == "cancelled",
        "reprocess_behavior": view.reprocess,
        "max_active_runs": view.max_active_runs,
        "created_at": view.created_at,
        "updated_at": view.ended_at or view.created_at,
        "completed_at": view.ended_at,
    }
