"""Runs each minute: arms the timers of whatever is due soon, and wakes whatever has stalled."""

from typing import Any

from aws_lambda_powertools.utilities.typing import LambdaContext

from tidewheel.engine.core import Engine
from tidewheel.functions.telemetry import count
from tidewheel.state.deployment import current

engine = Engine(current().ports)


def handler(event: dict[str, Any], context: LambdaContext) -> None:
    count("WakesSent", engine.tick())
