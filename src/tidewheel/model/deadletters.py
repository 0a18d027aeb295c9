"""Messages that kept failing, and were set aside."""

from collections.abc import Callable
from datetime import datetime
from typing import Literal, Protocol

from msgspec import Struct

Verdict = Literal["keep", "redrive", "discard", "stop"]
"""`stop` keeps the letter, and says that no more need be shown."""


class DeadLetter(Struct, frozen=True):
    id: str
    queue: str
    at: datetime
    cause: str | None
    """None if the handler never got to say: it crashed, ran out of time or memory, or was throttled."""
    body: str


class DeadLetterQueues(Protocol):
    def sift(self, judge: Callable[[DeadLetter], Verdict]) -> None:
        """Show each dead letter to `judge` once, even one that dies again meanwhile, and do as it says."""
