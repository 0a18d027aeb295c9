"""Tidewheel as a CDK construct, and what deploys it."""

from typing import TYPE_CHECKING, Any

from tidewheel.infra.options import Kafka, Options, RabbitMq

if TYPE_CHECKING:
    from tidewheel.infra.construct import Tidewheel

__all__ = ["Kafka", "Options", "RabbitMq", "Tidewheel"]


def __getattr__(name: str) -> Any:
    # Importing the CDK starts Node and takes seconds, which the emulator and the bundler have no use for.
    if name == "Tidewheel":
        from tidewheel.infra.construct import Tidewheel

        return Tidewheel
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
