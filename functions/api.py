"""Serves the REST API. IAM has let the caller in before a request gets here, and says who it is."""

from functools import lru_cache
from typing import Any

from apig_wsgi import make_lambda_handler
from aws_lambda_powertools.utilities.typing import LambdaContext
from flask import Flask, Response, request

from tidewheel.api import app as api
from tidewheel.api.wire import Backend, reply
from tidewheel.functions.telemetry import logger
from tidewheel.limits import MB
from tidewheel.service.core import Service
from tidewheel.state.deployment import current

_LARGEST_REPLY = 4 * MB
"""Lambda takes 6 MB, and wrapping the body as a JSON string makes it longer."""

deployment = current()
app = Flask(__name__, static_folder=None)


def _caller() -> str | None:
    authorizer = request.environ["apig_wsgi.request_context"].get("authorizer") or {}
    caller: str | None = authorizer.get("iam", {}).get("userArn")
    return caller


@lru_cache(maxsize=8)
def _backend(caller: str | None) -> Backend:
    return Backend(Service(deployment.ports, caller), deployment.vault)


@app.after_request
def _finish(response: Response) -> Response:
    if (size := response.content_length or 0) > _LARGEST_REPLY:
        advice = "Ask for less at a time, or call the API that `tidewheel ui` serves."
        response = reply({"detail": f"The answer is {size:,} bytes, too long for Lambda. {advice}"}, 413)
    logger.info("Called", caller=_caller(), method=request.method, path=request.path, status=response.status_code)
    return response


api.install(app, lambda: _backend(_caller()))
_serve = make_lambda_handler(app, non_binary_content_type_prefixes=["application/"])


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    logger.append_keys(request_id=context.aws_request_id)
    return _serve(event, context)
