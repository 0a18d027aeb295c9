"""Handles a batch from SQS so that a message which fails comes back soon, and alone."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from threading import Lock
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine import alerts
from tidewheel.engine.ports import Channel
from tidewheel.engine.timing import MINUTE
from tidewheel.errors import TidewheelError
from tidewheel.functions.telemetry import count, logger
from tidewheel.state.deadletters import RECEIVES, first_id
from tidewheel.state.deployment import Deployment

_ALERT_EVERY = 10 * MINUTE
"""From each instance of a function, since dead letters tend to come by the thousand."""
_alerted = 0
_alerting = Lock()


class NotYet(Exception):
    """Nothing is wrong, but the message should come again."""


class Hopeless(TidewheelError):
    """No further delivery would go better."""


def process(
    event: dict[str, Any], context: LambdaContext, handle: Callable[[SQSRecord], None], deployment: Deployment
) -> PartialItemFailureResponse:
    # The rest of the context is the same on every line, and would double what the log costs.
    logger.append_keys(request_id=context.aws_request_id)
    failed: list[SQSRecord] = []

    def attempt(record: SQSRecord) -> None:
        try:
            handle(record)
        except Exception as error:
            receives = int(record.attributes.approximate_receive_count)
            if not isinstance(error, NotYet):
                failed.append(record)
                logger.exception("A message failed", message_id=record.message_id, receives=receives)
            # If these calls fail too, SQS brings the message back or sets it aside by itself, only later.
            with suppress(TidewheelError):
                if isinstance(error, Hopeless) or receives >= RECEIVES:
                    _bury(record, error, deployment)
                    return
                deployment.dead_letters.postpone(record.raw_event)
            raise

    # An invocation that raises makes Lambda slow the whole queue down, so report even a batch that failed whole.
    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    first, *others = map(SQSRecord, event["Records"])
    # Handling a message is mostly waiting for the table, so the others do not wait for the first.
    with ThreadPoolExecutor(len(event["Records"])) as pool:
        endings: list[Callable[[], None]] = [partial(attempt, first)]
        endings += [pool.submit(attempt, record).result for record in others]
        response = process_partial_response(event, lambda record: endings.pop(0)(), processor)
    count("MessagesFailed", len(failed))
    return response


def _bury(record: SQSRecord, error: Exception, deployment: Deployment) -> None:
    global _alerted
    cause = str(error) if isinstance(error, TidewheelError) else f"{type(error).__name__}: {error}"
    deployment.dead_letters.bury(record.raw_event, cause)
    with _alerting, suppress(TidewheelError):  # The queue's alarm tells of it too.
        if (now := deployment.ports.clock.now()) - _alerted >= _ALERT_EVERY:
            deployment.queue.send([alerts.dead_letter(first_id(record.raw_event), cause).envelope(Channel.ALERTS)])
            _alerted = now
