"""The engine's doors for whatever runs no user code: the tick, timers and events."""

from collections.abc import Callable
from datetime import timedelta

from tidewheel.engine import backfills, gates, inbox, keys, mailboxes, publishing, retention, scheduler
from tidewheel.engine.messages import Wake
from tidewheel.engine.ports import DUE, Channel, Item, Key, Ports
from tidewheel.engine.repair import repair
from tidewheel.engine.run import Run
from tidewheel.engine.timing import LOOKAHEAD
from tidewheel.engine.world import World
from tidewheel.model.events import Event

_HANDLERS: dict[str, Callable[[World, Key, Item], None]] = {
    "run": lambda world, key, item: repair(Run(world, *keys.run_ids(key), item)),
    "dag": scheduler.advance,
    "gate": gates.sweep,
    "event": inbox.deliver,
    "mailbox": mailboxes.collect,
    "backfill": backfills.advance,
    "retention": retention.sweep,
    "catalog": lambda world, _, item: publishing.check(world, item),
}
_NEVER = 2**62


class Engine:
    def __init__(self, ports: Ports) -> None:
        self.world = World(ports)

    def tick(self, keep: timedelta | None = None) -> int:
        """Arm a timer for each item that is due, or soon will be. It reads only the index, so idle DAGs are free.

        With `keep`, runs that ended longer ago are deleted.
        """
        world = self.world
        due = world.retry(lambda: list(world.ports.store.due(world.now() + LOOKAHEAD)))
        now = world.now()
        world.send(
            *(Wake(*key, at).envelope(Channel.CONTROL, at - now) for key, at in sorted(due, key=lambda row: row[1]))
        )
        heartbeat = world.write(keys.HEARTBEAT, {}, {"at": now}).item
        if keep is not None:
            retention.begin(world, heartbeat, keep)
        if "begun" not in heartbeat:
            # The folder may have been filled before anything was listening.
            publishing.request(world, settle=0)
            world.write(keys.HEARTBEAT, {}, {"begun": now})
        return len(due)

    def wake(self, message: Wake) -> None:
        world, key = self.world, Key(message.partition, message.sort)
        item = world.get(key)
        if not item or (message.due is not None and message.due != item.get(DUE)):
            return
        if message.due is not None and message.due > world.now():
            world.remind(key, message.due)  # The sender's clock is ahead of ours.
        else:
            _HANDLERS[keys.kind(key)](world, key, item)

    def accept(self, event: Event) -> list[str]:
        """Returns the DAGs that listen. Acknowledge the sender only after it has."""
        return inbox.accept(self.world, event)

    def request_publish(self) -> None:
        publishing.request(self.world)

    def recover(self) -> None:
        """For a runtime that knows all earlier workers to be dead: repair now, rather than when their leases end."""
        world, now = self.world, self.world.now()
        for key, _ in list(world.ports.store.due(_NEVER)):
            if keys.kind(key) == "run":
                repair(Run.load(world, *keys.run_ids(key)), dead_before=now)
            else:
                world.prompt(key)
