"""What the console shows across DAGs: the banner, the list and the activity."""

from datetime import timedelta
from typing import Literal

from flask import Blueprint, Response, current_app
from msgspec.structs import replace

from tidewheel.api.listing import Count
from tidewheel.api.wire import parameter, reply, service, shown
from tidewheel.engine.catalog import Entry
from tidewheel.engine.run import Run
from tidewheel.engine.timing import as_date
from tidewheel.service.deadletters import DeadLetters

routes = Blueprint("overview", __name__, url_prefix="/ui")
_PAGE = 25
_RECENT_RUNS = 12
_FAILURES_FOR = timedelta(days=7)


def dead_letters() -> DeadLetters:
    return DeadLetters(service().world, current_app.config["DEAD_LETTERS"])


@routes.get("/status")
def status() -> Response:
    tick = service().last_tick()
    return reply({"target": current_app.config["TARGET"], "last_tick": tick, "silent": service().is_silent(tick)})


@routes.get("/dags")
def list_dags() -> Response:
    dags, words = service().dags, parameter("q", str, "").lower().split()
    show = parameter("show", Literal["all", "failed", "live", "paused", "retired"], "all")
    every = dags.entries(retired=True)
    entries = [entry for entry in every if entry.retired == (show == "retired") and _matches(entry, words)]
    if show == "failed":
        order = {run.dag_id: place for place, run in enumerate(_failing())}
        entries = sorted(
            (each for each in entries if each.profile.dag_id in order), key=lambda e: order[e.profile.dag_id]
        )
    elif show in ("live", "paused"):
        entries = [
            each for each, paused in zip(entries, dags.paused(entries), strict=True) if paused == (show == "paused")
        ]
    offset = parameter("offset", Count, 0)
    views = dags.views(entries[offset : offset + _PAGE])
    recent = service().runs.recent([view.dag_id for view in views], _RECENT_RUNS)
    return reply(
        {
            "dags": [{"dag": view, "runs": runs} for view, runs in zip(views, recent, strict=True)],
            "paging": {"offset": offset, "size": _PAGE, "total": len(entries)},
            "known": len(every),
            "errors": dags.import_errors(),
        }
    )


@routes.get("/activity")
def activity() -> Response:
    failing = _failing()
    failures = service().activity.failures(failing[:_PAGE])
    return reply({"failures": failures, "failing": len(failing), "under_way": service().activity.under_way()})


@routes.get("/dead-letters")
def list_dead_letters() -> Response:
    return reply([replace(letter, body=shown(letter.body)) for letter in dead_letters().all()])


def _failing() -> list[Run]:
    return service().activity.failing(as_date(service().world.now()) - _FAILURES_FOR)


def _matches(entry: Entry, words: list[str]) -> bool:
    profile = entry.profile
    text = " ".join((profile.dag_id, profile.file, *profile.tags, *profile.owners)).lower()
    return all(word in text for word in words)
