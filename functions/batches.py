"""Handles a batch from SQS so that a message which fails comes back soon, and alone."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from aws_lambda_powertools.utilities.batch import BatchProcessor, EventType, process_partial_response
from aws_lambda_powertools.utilities.batch.types import PartialItemFailureResponse
from aws_lambda_powertools.utilities.data_classes.sqs_event import SQSRecord
from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.errors import TidewheelError
from tidewheel.functions.telemetry import count, logger
from tidewheel.state.queue import SqsQueue

_LONGEST_PAUSE = 900


def process(
    event: dict[str, Any], context: LambdaContext, handle: Callable[[SQSRecord], None], queue: SqsQueue
) -> PartialItemFailureResponse:
    # The rest of the context is the same on every line, and would double what the log costs.
    logger.append_keys(request_id=context.aws_request_id)

    def attempt(record: SQSRecord) -> None:
        try:
            handle(record)
        except Exception:
            receives = int(record.attributes.approximate_receive_count)
            logger.exception("A message failed", message_id=record.message_id, receives=receives)
            # Left alone it stays hidden for longer than the function's timeout, which is also all that a failure
            # of this call costs.
            with suppress(TidewheelError):
                queue.redeliver(record.event_source_arn, record.receipt_handle, min(2**receives, _LONGEST_PAUSE))
            raise

    # An invocation that raises makes Lambda slow the whole queue down, so report even a batch that failed whole.
    processor = BatchProcessor(EventType.SQS, raise_on_entire_batch_failure=False)
    response = process_partial_response(event, attempt, processor)
    count("MessagesFailed", len(response["batchItemFailures"]))
    return response
