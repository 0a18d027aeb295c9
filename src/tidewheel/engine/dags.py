"""The state of a DAG that outlives its versions: whether it is paused, and how far its schedule has got."""

from datetime import datetime, timedelta

from msgspec.structs import replace

from tidewheel.engine import keys
from tidewheel.engine.catalog import Entry
from tidewheel.engine.ports import DUE, Item, Value
from tidewheel.engine.timing import as_date, as_time
from tidewheel.engine.world import REVISION, World, number, pack, unpack
from tidewheel.errors import BadInput
from tidewheel.schedule.slots import next_slot, slot_at_or_before
from tidewheel.schedule.spec import Schedule, Slot


def schedule_of(entry: Entry, item: Item) -> Schedule:
    """A start date that moves with the clock is pinned, or each upload could skip the run that was next."""
    schedule = entry.profile.schedule
    if schedule.start_moves and "anchor" in item:
        return replace(schedule, start=as_date(number(item, "anchor")))
    return schedule


def last_slot(item: Item) -> Slot | None:
    return unpack(item["last"], Slot) if "last" in item else None


def anchor(entry: Entry, now: int) -> int | None:
    """The start date that the file would give if it were loaded today."""
    schedule = entry.profile.schedule
    if not (schedule.start_moves and schedule.start):
        return None
    return as_time(schedule.start + timedelta(days=(as_date(now).date() - as_date(entry.loaded_at).date()).days))


def is_paused(entry: Entry, item: Item) -> bool:
    if "paused" in item:
        return bool(item["paused"])
    if entry.profile.paused_at_creation is not None:
        return entry.profile.paused_at_creation
    now = as_date(entry.loaded_at)
    first = next_slot(entry.profile.schedule, None, now)
    return first is not None and first.run_after <= now


def first_fields(entry: Entry, item: Item, now: int) -> dict[str, Value]:
    """What is decided once, when a DAG is first seen."""
    fields: dict[str, Value] = {} if "paused" in item else {"paused": int(is_paused(entry, item))}
    if "anchor" not in item and (start := anchor(entry, now)) is not None:
        fields["anchor"] = start
    return fields


def pause(world: World, dag_id: str, by: str | None) -> None:
    world.write(keys.dag(dag_id), {}, {"paused": 1, "paused_by": by, "paused_at": world.now()})


def resumed(entry: Entry, item: Item, now: int, after: datetime | None, skip_missed: bool) -> Item:
    """The item as unpausing would leave it."""
    fields = {**item, "paused": 0}
    if is_paused(entry, item) and (start := anchor(entry, now)) is not None:
        fields["anchor"] = start
    schedule, last = schedule_of(entry, fields), last_slot(item)
    if after is not None:
        if last and last.logical_date > after:
            raise BadInput(
                f"{entry.profile.dag_id} has already run for {last.logical_date.isoformat()}, which is later than "
                f"{after.isoformat()}. To run earlier dates, use `tidewheel backfill`."
            )
        last = last if last and last.logical_date == after else slot_at_or_before(schedule, after)
    if skip_missed:
        missed = next_slot(replace(schedule, catchup=False), last, as_date(now))
        if missed is None and schedule.end and schedule.end <= as_date(now):
            missed = slot_at_or_before(schedule, schedule.end)  # Without catchup, a schedule that has ended has none.
        last = missed if missed and missed.run_after <= as_date(now) else last
    return {**fields, "last": pack(last)} if last else fields


def unpause(world: World, entry: Entry, by: str | None, after: datetime | None, skip_missed: bool) -> None:
    key = keys.dag(entry.profile.dag_id)
    item, ok = world.get(key), False
    while not ok:
        now = world.now()
        fields = resumed(entry, item, now, after, skip_missed)
        change = {name: fields.get(name) for name in ("paused", "anchor", "last")}
        stamp = {"paused_by": by, "paused_at": now, DUE: now}
        ok, item = world.write(key, {REVISION: item.get(REVISION)}, {**change, **stamp})
    world.prompt(key)
    mailboxes = keys.mailbox(entry.profile.dag_id)
    for name, _ in world.query(mailboxes.partition):
        world.prompt(keys.mailbox(entry.profile.dag_id, name))
