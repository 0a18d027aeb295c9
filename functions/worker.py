"""Serves the work and polls queues. The only function that runs user code, the parsing of DAG files included."""

# ruff: noqa: E402

import dataclasses
import os
import tempfile
from pathlib import Path
from typing import Any

from tidewheel.runner.forks import ForkRunner
from tidewheel.state.deployment import current

# Lambda sets none, and libraries then try to keep their caches in a folder that cannot be made.
os.environ.setdefault("HOME", tempfile.gettempdir())
deployment = current()
# The runner starts a process in the background, which warms up while the slow imports below are made.
runner = ForkRunner(deployment.ports.blobs, deployment.vault, Path(tempfile.gettempdir(), "tidewheel"))

import msgspec
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Publish, Work
from tidewheel.engine.worker import Worker
from tidewheel.functions import batches
from tidewheel.functions.telemetry import logger
from tidewheel.state import burst, fargate

ports = deployment.ports
if burst.VARIABLE in os.environ:
    queue = burst.BurstQueue(ports.queue, deployment.clients, os.environ["AWS_LAMBDA_FUNCTION_NAME"])
    ports = dataclasses.replace(ports, queue=queue)
worker = Worker(Engine(ports), runner, deployment.source, fargate.launcher(deployment.clients))
decode = msgspec.json.Decoder(Work | Publish).decode


def handler(event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse | None:
    deadline = deployment.ports.clock.now() + context.get_remaining_time_in_millis()

    def work(record: SQSRecord) -> None:
        # Before the work, so that an invocation which runs out of memory has said which run it served.
        logger.info(record.body)
        worker.handle(decode(record.body), deadline)

    if "Records" not in event:  # A hint from another worker, in a burst.
        logger.append_keys(request_id=context.aws_request_id)
        logger.info("Invoked directly", hint=event)
        worker.handle(msgspec.convert(event, Work), deadline)
        return None
    return batches.process(event, context, work, deployment)
