"""Turns a DAG's due slots into runs: one each, oldest first, and no faster than there is room for them."""

from tidewheel.engine import catalog, dags, gates, keys, runs
from tidewheel.engine.catalog import Entry
from tidewheel.engine.ports import DUE, Item, Key
from tidewheel.engine.run import Head
from tidewheel.engine.timing import GRACE, as_date, as_time
from tidewheel.engine.world import REVISION, World, number, pack, unpack
from tidewheel.model.states import RunType
from tidewheel.schedule.slots import next_slot
from tidewheel.schedule.spec import Slot

_BATCH = 16
"""Runs made for one message, after which a DAG with more goes to the back of the queue."""


def advance(world: World, key: Key, item: Item) -> None:
    # Read after the item. A publisher changes the catalog and then the item, so if this is old our write will fail.
    entry = catalog.live(world).entries.get(keys.subject(key))
    if entry is None:
        world.postpone(key, item, None)
        return
    for _ in range(_BATCH):
        if "owed" in item:
            _create(world, entry, unpack(item["owed"], Slot))
        now = world.now()
        first = dags.first_fields(entry, item, now)
        state = {**item, **first}
        slot = None
        if not (entry.retired or state["paused"]):
            slot = next_slot(dags.schedule_of(entry, state), dags.last_slot(item), as_date(now))
        due = as_time(slot.run_after) if slot else None
        if slot is None or due is None or due > now:
            ok, item = world.postpone(key, item, due, {**first, "owed": None})
        elif not gates.has_room(world, runs.gate_of(entry), key):
            # No slot is chosen until it can run, so without catchup it is the latest one missed by then.
            waiting = number(item, DUE) > now
            ok, item = world.postpone(key, item, number(item, DUE) if waiting else now + GRACE, {**first, "owed": None})
        else:
            # The cursor moves first, since two clocks could choose two slots. The item stays due until the run exists.
            change = {**first, "last": pack(slot), "owed": pack(slot), DUE: min(number(item, DUE) or now, now + GRACE)}
            ok, item = world.write(key, {REVISION: item.get(REVISION)}, change)
            if ok:
                continue
        if ok:
            return
        entry = catalog.live(world).entry(entry.profile.dag_id)
    world.prompt(key)


def _create(world: World, entry: Entry, slot: Slot) -> None:
    head = Head(RunType.SCHEDULED, slot, entry.version, world.now())
    runs.create(world, entry, runs.run_id_for(RunType.SCHEDULED, slot.logical_date), head, owns_date=True)
