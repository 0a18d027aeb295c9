"""Serves the events queue: uploads, dropped files, users' messages and the engine's timers. Runs no user code."""

from functools import cache
from typing import Any

from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Wake
from tidewheel.functions import batches, sources
from tidewheel.functions.telemetry import count, logger
from tidewheel.model.events import Event
from tidewheel.state.deployment import current

deployment = current()
engine = Engine(deployment.ports)


def handler(event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse:
    # Every change in the batch was made before it arrived, so one request that succeeds covers them all.
    request_publish = cache(engine.request_publish)
    accepted = 0

    def route(record: SQSRecord) -> None:
        nonlocal accepted
        for meaning in sources.read(record, deployment.resources):
            match meaning:
                case Wake():
                    engine.wake(meaning)
                case Event():
                    engine.accept(meaning)
                    accepted += 1
                case sources.DagsChanged():
                    request_publish()

    response = batches.process(event, context, route, deployment.queue)
    logger.info("Routed", messages=len(event["Records"]), accepted=accepted)
    count("EventsAccepted", accepted)
    return response
