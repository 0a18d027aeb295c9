"""The service, by subject."""

from __future__ import annotations

from datetime import datetime
from functools import cached_property
from typing import TYPE_CHECKING

from tidewheel.engine import keys
from tidewheel.engine.ports import Ports
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World, number
from tidewheel.service.audit import Actor, Audit
from tidewheel.service.dags import Dags

if TYPE_CHECKING:
    from tidewheel.service.activity import Activity
    from tidewheel.service.backfills import Backfills
    from tidewheel.service.code import Code
    from tidewheel.service.pools import Pools
    from tidewheel.service.runs import Runs
    from tidewheel.service.tasks import Tasks


class Service:
    """Works on the ports directly, so it needs no server: whoever can reach the table can use it.

    A subject is imported when it is first used, since most commands need one and importing is most of their time.
    """

    def __init__(self, ports: Ports, actor: Actor = None) -> None:
        self.world = World(ports)
        self.dags = Dags(self.world, actor)
        self.audit = Audit(self.world, actor)
        self._actor = actor

    @cached_property
    def runs(self) -> Runs:
        from tidewheel.service.runs import Runs

        return Runs(self.world, self._actor)

    @cached_property
    def tasks(self) -> Tasks:
        from tidewheel.service.tasks import Tasks

        return Tasks(self.world)

    @cached_property
    def code(self) -> Code:
        from tidewheel.service.code import Code

        return Code(self.world)

    @cached_property
    def activity(self) -> Activity:
        from tidewheel.service.activity import Activity

        return Activity(self.world)

    @cached_property
    def backfills(self) -> Backfills:
        from tidewheel.service.backfills import Backfills

        return Backfills(self.world, self._actor)

    @cached_property
    def pools(self) -> Pools:
        from tidewheel.service.pools import Pools

        return Pools(self.world)

    def is_silent(self, tick: datetime | None) -> bool:
        """Whether a scheduler that last ticked then has missed more than a late tick explains."""
        from tidewheel.service.why import SILENT_AFTER

        return tick is None or tick < as_date(self.world.now() - SILENT_AFTER)

    def last_tick(self) -> datetime | None:
        item = self.world.get(keys.HEARTBEAT)
        return as_date(number(item, "at")) if "at" in item else None
