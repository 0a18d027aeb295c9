"""Serves the HTTP API for webhooks. The stack has this function only with the `webhooks` option."""

import json
from base64 import b64decode
from typing import Any

from aws_lambda_powertools.utilities.data_classes import APIGatewayProxyEventV2
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine.world import World
from tidewheel.functions.telemetry import count, logger
from tidewheel.service.webhooks import Webhooks
from tidewheel.state.deployment import current

deployment = current()
webhooks = Webhooks(World(deployment.ports), deployment.vault)


def handler(event: dict[str, Any], context: LambdaContext) -> dict[str, Any]:
    logger.append_keys(request_id=context.aws_request_id)
    request = APIGatewayProxyEventV2(event)
    name, text = request.path_parameters["name"], request.body or ""
    status, answer = webhooks.receive(
        name, request.headers, b64decode(text) if request.is_base64_encoded else text.encode()
    )
    logger.info("Called", hook=name[:100], status=status, caller=request.request_context.http.source_ip)
    count("EventsAccepted", int("dags" in answer))
    return {"statusCode": int(status), "headers": {"content-type": "application/json"}, "body": json.dumps(answer)}
