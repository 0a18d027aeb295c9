"""Looking at dead letters, sending them again and throwing them away."""

from collections.abc import Collection
from datetime import datetime
from typing import Any

import msgspec
from msgspec import Struct

from tidewheel.engine import inbox, keys
from tidewheel.engine.messages import Publish, Relay, Wake, Work
from tidewheel.engine.ports import Key
from tidewheel.engine.world import World
from tidewheel.errors import NotFound, TidewheelError
from tidewheel.model.deadletters import DeadLetter, DeadLetterQueues, Verdict
from tidewheel.model.events import body_of

_UNKNOWN = "Not recorded: the function crashed, ran out of time or memory, or was throttled. Its log may say which."


class DeadLetterView(Struct, frozen=True):
    id: str
    queue: str
    at: datetime
    about: str
    cause: str
    body: Any


class DeadLetters:
    def __init__(self, world: World, queues: DeadLetterQueues) -> None:
        self._world, self._queues = world, queues

    def all(self, limit: int | None = None) -> list[DeadLetterView]:
        """The oldest first. SQS keeps no order, so a limit leaves out any."""
        return self._sift(None, "keep", limit)[:limit]

    def get(self, letter_id: str) -> DeadLetterView:
        return self._sift([letter_id], "keep")[0]

    def redrive(self, ids: Collection[str] | None) -> list[DeadLetterView]:
        """An event keeps its identity, so a DAG that got it before it failed does not get it again."""
        return self._sift(ids, "redrive")

    def discard(self, ids: Collection[str] | None) -> list[DeadLetterView]:
        return self._sift(ids, "discard")

    def _sift(self, ids: Collection[str] | None, verdict: Verdict, limit: int | None = None) -> list[DeadLetterView]:
        """None selects all."""
        found: list[DeadLetter] = []
        enough = len({*ids}) if ids else limit

        def judge(letter: DeadLetter) -> Verdict:
            if enough is not None and len(found) >= enough:
                return "stop"
            if ids is not None and letter.id not in ids:
                return "keep"
            found.append(letter)
            return verdict

        self._queues.sift(judge)
        if missing := sorted({*(ids or ())} - {letter.id for letter in found}):
            others = " The others are done." if found else ""
            raise NotFound(f"There is no dead letter {', '.join(missing)}, or someone else is reading it.{others}")
        return [self._view(letter) for letter in sorted(found, key=lambda letter: letter.at)]

    def _view(self, letter: DeadLetter) -> DeadLetterView:
        about, body = self._explain(body_of(letter.body.encode())["body"])
        return DeadLetterView(letter.id, letter.queue, letter.at, about, letter.cause or _UNKNOWN, body)

    def _explain(self, body: Any) -> tuple[str, Any]:
        match body:
            case {"Records": [{"s3": {"bucket": {"name": bucket}, "object": {"key": key}}}]} | {
                "detail": {"bucket": {"name": bucket}, "object": {"key": key}}
            }:
                return f"file s3://{bucket}/{key}", body
        try:
            match message := msgspec.convert(body, Work | Wake | Publish | Relay):
                case Work():
                    return f"run {message.run_id} of {message.dag_id}", body
                case Wake():
                    item = Key(message.partition, message.sort)
                    return f"timer of {keys.kind(item)} {keys.subject(item)}".strip(), body
                case Relay():
                    event = inbox.relayed(self._world, message)
                    return f"{event.kind} {event.subject}", event.data
            return "upload to the DAG folder", body
        except (msgspec.MsgspecError, TidewheelError):
            return "message", body
