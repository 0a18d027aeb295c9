"""Puts the routes together, and answers errors in Airflow's shapes. Whoever serves it decides who may call."""

import logging
from collections.abc import Callable
from importlib.metadata import version

from flask import Blueprint, Flask, Response, g, request
from werkzeug.exceptions import HTTPException

from tidewheel import limits
from tidewheel.api import backfills, clearing, dags, instances, outputs, runs, variables
from tidewheel.api.wire import Backend, Invalid, Row, backend, reply
from tidewheel.errors import BadInput, Conflict, NotFound, TidewheelError, Unavailable

logger = logging.getLogger(__name__)
routes = Blueprint("api", __name__, url_prefix="/api/v2")
for subject in (dags, runs, instances, outputs, clearing, backfills, variables):
    routes.register_blueprint(subject.routes)

_STATUSES = ((NotFound, 404), (Conflict, 409), (BadInput, 400), (Unavailable, 503), (TidewheelError, 500))
_LONGEST_NAME = 4 * limits.ID_LENGTH


def install(app: Flask, backend_for_request: Callable[[], Backend]) -> None:
    app.config["MAX_CONTENT_LENGTH"] = 2 * limits.CONF_BYTES
    app.register_blueprint(routes)
    app.register_error_handler(Exception, _explain)

    @app.before_request
    def attach() -> None:
        if sum(len(str(part).encode()) for part in (request.view_args or {}).values()) > _LONGEST_NAME:
            raise NotFound("Nothing has a name as long as that.")
        g.backend = backend_for_request()


@routes.get("/version")
def get_version() -> Response:
    return reply({"version": f"3.0.0+tidewheel.{version('tidewheel')}", "git_version": None})


@routes.get("/monitor/health")
def health() -> Response:
    service = backend().service
    tick = service.last_tick()
    scheduler: Row = {"status": "unhealthy" if service.is_silent(tick) else "healthy"}
    return reply(
        {
            "metadatabase": {"status": "healthy"},
            "scheduler": scheduler | {"latest_scheduler_heartbeat": tick},
            "triggerer": scheduler | {"latest_triggerer_heartbeat": tick},
            "dag_processor": None,
        }
    )


def _explain(error: Exception) -> Response:
    if isinstance(error, Invalid):
        return reply({"detail": [{"loc": error.place, "msg": str(error), "type": "value_error"}]}, 422)
    if isinstance(error, TidewheelError):
        return reply({"detail": str(error)}, next(status for kind, status in _STATUSES if isinstance(error, kind)))
    if isinstance(error, HTTPException):
        unknown = f"Tidewheel has no {request.method} {request.path}. docs/api.md lists what it has."
        return reply({"detail": unknown if error.code in (404, 405) else error.description}, error.code or 500)
    logger.error("Could not answer %s %r", request.method, request.path, exc_info=error)
    return reply({"detail": "Tidewheel failed to answer. The server's log has the cause."}, 500)
