"""Who changed what. A DAG's record outlives its runs; a run keeps a copy of its own lines, to read in one query."""

from collections.abc import Callable
from datetime import datetime
from functools import cached_property
from typing import Literal

from msgspec import Struct

from tidewheel.engine import keys
from tidewheel.engine.ports import Key
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World, pack, unpack

Action = Literal["trigger", "clear", "mark", "cancel", "pause", "unpause", "backfill", "cancel_backfill"]
Actor = str | Callable[[], str] | None
"""A function where finding the name takes a request, which those who only read should not wait for."""
_PREFIX = "!/"
"""No task id starts so, which lets a run's lines lie among its attempts and be deleted with them."""


class Change(Struct, frozen=True):
    at: datetime
    by: str | None
    action: Action
    dag_id: str
    run_id: str | None = None
    detail: str = ""


class Audit:
    def __init__(self, world: World, actor: Actor) -> None:
        self._world, self._actor = world, actor

    @cached_property
    def actor(self) -> str | None:
        return self._actor() if callable(self._actor) else self._actor

    def record(self, action: Action, dag_id: str, run_id: str | None = None, detail: str = "") -> None:
        world, now = self._world, self._world.now()
        fields = {"change": pack(Change(as_date(now), self.actor, action, dag_id, run_id, detail))}
        sort = f"{_PREFIX}{now:015}{world.token()}"
        for partition in dict.fromkeys((_partition(dag_id, None), _partition(dag_id, run_id))):
            world.write(Key(partition, sort), {}, fields)

    def of(self, dag_id: str, run_id: str | None = None, limit: int = 100) -> list[Change]:
        """The newest first."""
        rows = self._world.query(_partition(dag_id, run_id), _PREFIX, _PREFIX + keys.LAST, limit, reverse=True)
        return [unpack(item["change"], Change) for _, item in rows]


def _partition(dag_id: str, run_id: str | None) -> str:
    return f"audit/{dag_id}" if run_id is None else keys.attempts(dag_id, run_id)
