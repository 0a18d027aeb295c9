"""A backfill is an item with a cursor, so it carries on whether or not anyone is watching."""

from datetime import datetime, timedelta
from typing import Any, Literal

from msgspec import Struct
from msgspec.structs import replace

from tidewheel.engine import catalog, controls, dags, gates, keys, restraints, runs
from tidewheel.engine.catalog import Entry
from tidewheel.engine.ports import DUE, Item, Key
from tidewheel.engine.run import Head, Run
from tidewheel.engine.timing import GRACE, as_date
from tidewheel.engine.world import REVISION, World, number, pack, unpack
from tidewheel.errors import BadInput
from tidewheel.model.states import RunState, RunType
from tidewheel.schedule.slots import count_between, in_step_with_runs, latest_due, slots_between
from tidewheel.schedule.spec import Schedule, Slot

Reprocess = Literal["none", "failed", "completed"]
"""Which runs that exist already are run again."""
_BATCH = 32
_TICK = timedelta(microseconds=1)


class Backfill(Struct, frozen=True, omit_defaults=True):
    dag_id: str
    backfill_id: str
    schedule: Schedule
    """As it was at the start, so that an edit cannot shift the slots halfway."""
    first: datetime
    last: datetime
    total: int
    reprocess: Reprocess
    max_active_runs: int
    created_at: datetime
    created_by: str | None = None
    conf: bytes = b""
    state: Literal["running", "done", "cancelled"] = "running"
    cursor: datetime | None = None
    """The logical date of the latest slot taken."""
    active: tuple[Slot, ...] = ()
    succeeded: int = 0
    failed: int = 0
    kept: int = 0
    """Slots that had a run already, which was left alone."""
    ended_at: datetime | None = None


def prepare(
    world: World, entry: Entry, first: datetime, last: datetime, reprocess: Reprocess, max_active_runs: int
) -> Backfill:
    dag_id, schedule, now = entry.profile.dag_id, entry.profile.schedule, as_date(world.now())
    if schedule.timetable is None or entry.retired:
        raise BadInput(f"{dag_id} has no schedule, so no dates to backfill. Use `tidewheel dags trigger --date`.")
    if first > last:
        raise BadInput(f"The backfill would start at {first.isoformat()}, after its end at {last.isoformat()}.")
    if max_active_runs < 1:
        raise BadInput("A backfill needs at least 1 active run.")
    item = world.get(keys.dag(dag_id))
    schedule = in_step_with_runs(dags.schedule_of(entry, item), dags.last_slot(item), now)
    # A slot that is not due yet is the scheduler's: its data is not complete.
    last = min(last, latest_due(schedule, now) or first - _TICK)
    total = count_between(schedule, first, last) if first <= last else 0
    backfill_id = str(world.now() * 1000 + int(keys.digest(world.token()), 16) % 1000)
    return Backfill(dag_id, backfill_id, schedule, first, last, total, reprocess, min(max_active_runs, 256), now)


def begin(world: World, backfill: Backfill, conf: dict[str, Any], by: str | None) -> Backfill:
    backfill = replace(backfill, conf=runs.stash_conf(world, conf, backfill.dag_id), created_by=by)
    key = keys.backfill(backfill.dag_id, backfill.backfill_id)
    world.write(key, {"backfill": None}, {"backfill": pack(backfill), DUE: world.now() + GRACE})
    world.prompt(key)
    return backfill


def read(item: Item) -> Backfill:
    return unpack(item["backfill"], Backfill)


def cancel(world: World, dag_id: str, backfill_id: str) -> None:
    """Start no more runs. Those under way finish, and those still queued are cancelled."""
    key = keys.backfill(dag_id, backfill_id)
    item = world.get(key)
    while (backfill := read(item)).state == "running":
        stopped = replace(backfill, state="cancelled")
        item = world.write(key, {"backfill": item["backfill"]}, {"backfill": pack(stopped)}).item
    advance(world, key, item)


def owner(world: World, dag_id: str, slot: Slot) -> Run | None:
    """The run that has this slot's date."""
    line = world.get(keys.dated(dag_id, slot.logical_date))
    run = Run.find(world, dag_id, str(line["run"])) if "run" in line else None
    return run if run and run.logical_date == slot.logical_date else None


def would_run(backfill: Backfill, existing: Run | None) -> bool:
    if existing is None:
        return True
    return existing.state.ended and backfill.reprocess in ("completed", existing.state.value)


def advance(world: World, key: Key, item: Item) -> None:
    entry = catalog.live(world).entry(keys.subject(key))
    for _ in range(_BATCH):
        backfill = _tally(world, entry, read(item))
        after = backfill.cursor + _TICK if backfill.cursor else backfill.first
        slot = None
        if backfill.state == "running" and after <= backfill.last:
            slot = next(slots_between(backfill.schedule, after, backfill.last), None)
        if slot and len(backfill.active) < backfill.max_active_runs and _has_room(world, entry, key, slot):
            # The slot is recorded first, so that its run is made, and counted, whoever crashes.
            taken = replace(backfill, cursor=slot.logical_date, active=(*backfill.active, slot))
            item = world.write(key, {REVISION: item[REVISION]}, {"backfill": pack(taken)}).item
            continue
        due: int | None = number(item, DUE) if number(item, DUE) > world.now() else world.now() + GRACE
        if slot is None and not backfill.active:
            ended_at, due = backfill.ended_at or as_date(world.now()), None
            backfill = replace(
                backfill, state="done" if backfill.state == "running" else backfill.state, ended_at=ended_at
            )
        ok, item = world.postpone(key, item, due, {"backfill": pack(backfill)})
        if ok:
            return
    world.prompt(key)


def _has_room(world: World, entry: Entry, key: Key, slot: Slot) -> bool:
    """A later run that only waits for the past will make way, once this slot's run is in the queue."""
    dag_id = entry.profile.dag_id
    return gates.has_room(world, runs.gate_of(entry), key) or (
        catalog.layout_of(world, dag_id, entry.version).looks_back
        and restraints.latest_idler(world, dag_id, slot.logical_date) is not None
    )


def _tally(world: World, entry: Entry, backfill: Backfill) -> Backfill:
    active, counts = [], {"succeeded": backfill.succeeded, "failed": backfill.failed, "kept": backfill.kept}
    for slot in backfill.active:
        run = _run_for(world, entry, backfill, slot)
        ours = run is not None and run.head.backfill == backfill.backfill_id
        if run and ours and backfill.state == "cancelled" and run.state is RunState.QUEUED:
            controls.halt(run, RunState.FAILED, "Its backfill was cancelled.")
        if run and ours and not run.state.ended:
            active.append(slot)
        elif run:
            counts["kept" if not ours else "succeeded" if run.state is RunState.SUCCESS else "failed"] += 1
    return replace(backfill, active=tuple(active), **counts)


def _run_for(world: World, entry: Entry, backfill: Backfill, slot: Slot) -> Run | None:
    run, name = owner(world, backfill.dag_id, slot), backfill.backfill_id
    if backfill.state == "cancelled":
        return run
    if run is None:
        head = Head(RunType.BACKFILL, slot, entry.version, world.now(), backfill.conf, triggered_by=backfill.created_by)
        run_id = runs.run_id_for(RunType.BACKFILL, slot.logical_date)
        return runs.create(world, entry, run_id, replace(head, backfill=name), owns_date=True)

    def adopted(run: Run) -> Head | None:
        # A later backfill's run is not taken back, or two that overlap would rerun it for ever.
        if (run.head.backfill or "") >= name or not would_run(backfill, run) or run.debts():
            return None
        return replace(run.head, version=entry.version, conf=backfill.conf or run.head.conf, backfill=name)

    if adopted(run):
        controls.clear(run, controls.Selection(), adopted)
    return run
