"""Serves users' own queues, topics and streams. The stack has this function only if it has one of those.

An event that cannot be stored now is passed to the events queue, which has retries and dead letters. So the source is
held up only while that queue is down too, and then by a failure of the whole batch, which every source repeats.
"""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine import inbox
from tidewheel.engine.core import Engine
from tidewheel.engine.timing import SECOND
from tidewheel.errors import Unavailable
from tidewheel.functions import payloads
from tidewheel.functions.telemetry import count, logger
from tidewheel.state.deployment import current

engine = Engine(current().ports)
_RESERVE = 10 * SECOND
"""For passing on the rest of a batch that is too much for one invocation."""


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    logger.append_keys(request_id=context.aws_request_id)
    events, left, accepted, reachable = payloads.events_in(event), [], 0, True
    for each in events:
        if not reachable or context.get_remaining_time_in_millis() < _RESERVE:
            left.append(each)
            continue
        try:
            if engine.accept(each):
                accepted += 1
            elif payloads.is_only_copy(each):
                left.append(each)
        except Exception as error:
            logger.exception("An event could not be stored", kind=each.kind, subject=each.subject)
            reachable = not isinstance(error, Unavailable)
            left.append(each)
    inbox.relay(engine.world, left)
    logger.info("Ingested", events=len(events), accepted=accepted, relayed=len(left))
    count("EventsAccepted", accepted)
