"""Waits on our own state end when it changes. The waiter leaves a note on the run it watches, and writers read it."""

from msgspec import Struct

from tidewheel.engine import keys
from tidewheel.engine.messages import Work
from tidewheel.engine.ports import Channel, Item, Key
from tidewheel.engine.run import WATCH, Run
from tidewheel.engine.world import World, pack, unpack
from tidewheel.model.jobs import Watch

_MOST = 40
"""Notes make every write to the watched item dearer. Further waiters find out at their next poll."""


class _Note(Struct, frozen=True, array_like=True):
    task_ids: tuple[str, ...]
    settled: int
    waiter: Work


def settled_count(run: Run, task_ids: tuple[str, ...]) -> int:
    if not task_ids:
        return int(run.state.ended)
    index = run.layout.index
    return sum(run.plan.settled(index[task_id]) for task_id in task_ids if task_id in index)


def register(world: World, watch: Watch, waiter: Work) -> None:
    """Call once the wait is committed. The write returns the item, so a change just before it is not missed."""
    if watch.run_id is not None:
        key = keys.run(watch.dag_id, watch.run_id)
    elif watch.logical_date is not None:
        key = keys.dated(watch.dag_id, watch.logical_date)
    else:
        return
    name = WATCH + keys.digest(waiter.dag_id, waiter.run_id, waiter.task, watch.task_ids)[:12]
    item = world.get(key)
    if (watch.run_id and not item) or (name not in item and len(notes(item)) >= _MOST):
        return
    note = pack(_Note(watch.task_ids, watch.settled, waiter))
    if item.get(name) != note:
        item = world.write(key, {"line": item.get("line")}, {name: note}).item
    if watch.run_id and item:
        notify(Run(world, watch.dag_id, watch.run_id, item))
    elif "run" in item and world.get(keys.run(watch.dag_id, str(item["run"]))):
        notify_all(world, key, item)


def notify(run: Run) -> None:
    due = {name: note for name, note in notes(run.item).items() if settled_count(run, note.task_ids) != note.settled}
    if item := _deliver(run.world, run.key, run.item, due):
        run.absorb(item)


def notify_all(world: World, key: Key, item: Item) -> None:
    _deliver(world, key, item, notes(item))


def notes(item: Item) -> dict[str, _Note]:
    return {name: unpack(value, _Note) for name, value in item.items() if name[0] == WATCH}


def _deliver(world: World, key: Key, item: Item, due: dict[str, _Note]) -> Item | None:
    if not due:
        return None
    # Removed first, and only if unchanged, so that the next note of a waiter who is quick to return stays.
    written = world.write(key, {name: item[name] for name in due}, dict.fromkeys(due))
    world.hint(*(note.waiter.envelope(Channel.POLLS) for note in due.values()))
    return written.item
