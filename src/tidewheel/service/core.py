"""The service, by subject."""

from datetime import datetime

from tidewheel.engine import keys
from tidewheel.engine.ports import Ports
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World, number
from tidewheel.service.activity import Activity
from tidewheel.service.audit import Actor, Audit
from tidewheel.service.backfills import Backfills
from tidewheel.service.code import Code
from tidewheel.service.dags import Dags
from tidewheel.service.pools import Pools
from tidewheel.service.runs import Runs
from tidewheel.service.tasks import Tasks
from tidewheel.service.why import SILENT_AFTER


class Service:
    """Works on the ports directly, so it needs no server: whoever can reach the table can use it."""

    def __init__(self, ports: Ports, actor: Actor = None) -> None:
        self.world = World(ports)
        self.dags = Dags(self.world, actor)
        self.runs = Runs(self.world, actor)
        self.tasks = Tasks(self.world)
        self.code = Code(self.world)
        self.audit = Audit(self.world, actor)
        self.activity = Activity(self.world)
        self.backfills = Backfills(self.world, actor)
        self.pools = Pools(self.world)

    def is_silent(self, tick: datetime | None) -> bool:
        """Whether a scheduler that last ticked then has missed more than a late tick explains."""
        return tick is None or tick < as_date(self.world.now() - SILENT_AFTER)

    def last_tick(self) -> datetime | None:
        item = self.world.get(keys.HEARTBEAT)
        return as_date(number(item, "at")) if "at" in item else None
