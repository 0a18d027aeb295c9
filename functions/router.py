"""Serves the events queue: uploads, dropped files, users' messages and the engine's timers. Runs no user code."""

from functools import cache
from threading import Lock
from typing import Any

from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine import inbox, keys, publishing
from tidewheel.engine.core import Engine
from tidewheel.engine.messages import Relay, Wake
from tidewheel.errors import BadInput
from tidewheel.functions import batches, payloads, sources
from tidewheel.functions.telemetry import count, logger
from tidewheel.model.events import Event
from tidewheel.state.deadletters import RECEIVES
from tidewheel.state.deployment import current

deployment = current()
engine = Engine(deployment.ports)


def handler(event: dict[str, Any], context: LambdaContext) -> PartialItemFailureResponse:
    heard: list[bool] = []
    turns: dict[Wake | sources.DagsChanged, Lock] = {}

    # Every hint in the batch was sent before it arrived, so acting on one covers all that say the same.
    @cache
    def act(hint: Wake | sources.DagsChanged) -> None:
        engine.wake(hint) if isinstance(hint, Wake) else engine.request_publish()

    def route(record: SQSRecord) -> None:
        receives = int(record.attributes.approximate_receive_count)
        for meaning in sources.read(record, deployment):
            match meaning:
                case Event():
                    heard.append(_accept(meaning, receives))
                case Relay():
                    heard.append(_accept(inbox.relayed(engine.world, meaning), receives))
                case _:
                    with turns.setdefault(meaning, Lock()):
                        act(meaning)

    response = batches.process(event, context, route, deployment)
    logger.info("Routed", messages=len(event["Records"]), accepted=sum(heard))
    count("EventsAccepted", sum(heard))
    return response


def _accept(event: Event, receives: int) -> bool:
    """Whether a DAG listens."""
    # Read first, so that a publication which ends in between is not missed by both looks.
    loading = receives == 1 or not publishing.is_served(engine.world.get(keys.CATALOG))
    try:
        if engine.accept(event):
            return True
    except BadInput as refusal:
        raise batches.Hopeless(str(refusal)) from refusal
    # Its DAG may have been uploaded a moment before it, and S3 tells of uploads in no particular order.
    if loading and receives < RECEIVES:
        raise batches.NotYet
    if payloads.is_only_copy(event):
        raise batches.Hopeless(f"No DAG listens with OnMessage({event.subject!r}).")
    logger.info("No DAG listens", kind=event.kind, subject=event.subject)
    return False
