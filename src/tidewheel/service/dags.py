"""Listing, pausing and unpausing DAGs."""

from collections.abc import Sequence
from datetime import datetime
from functools import lru_cache

from tidewheel.engine import catalog, dags, keys
from tidewheel.engine.catalog import Entry
from tidewheel.engine.layout import Layout
from tidewheel.engine.ports import Item
from tidewheel.engine.timing import as_date
from tidewheel.engine.world import World
from tidewheel.model.events import AssetCondition
from tidewheel.model.graph import Graph, Problem, Profile
from tidewheel.schedule.slots import due_count, next_slot
from tidewheel.schedule.spec import Schedule, Slot
from tidewheel.schedule.words import describe
from tidewheel.service.audit import Actor, Audit
from tidewheel.service.views import DagView


class Dags:
    def __init__(self, world: World, actor: Actor) -> None:
        self._world = world
        self._audit = Audit(world, actor)

    def all(self, *, retired: bool = False) -> list[DagView]:
        return self.views(self.entries(retired=retired))

    def entries(self, *, retired: bool = False) -> list[Entry]:
        """What the files say of each DAG, by id. Choosing among these costs no read for each."""
        entries = catalog.live(self._world).entries
        return [entries[dag_id] for dag_id in sorted(entries) if retired or not entries[dag_id].retired]

    def paused(self, entries: Sequence[Entry]) -> list[bool]:
        items = self._world.get_many([keys.dag(entry.profile.dag_id) for entry in entries])
        return [dags.is_paused(entry, item) for entry, item in zip(entries, items, strict=True)]

    def views(self, entries: Sequence[Entry]) -> list[DagView]:
        items = self._world.get_many([keys.dag(entry.profile.dag_id) for entry in entries])
        now = self._world.now()
        return [self._view(entry, item, now) for entry, item in zip(entries, items, strict=True)]

    def get(self, dag_id: str) -> DagView:
        return self._view(self.entry(dag_id), self._world.get(keys.dag(dag_id)))

    def graph(self, dag_id: str) -> Graph:
        return self.layout(self.entry(dag_id)).graph

    def layout(self, entry: Entry) -> Layout:
        return catalog.layout_of(self._world, entry.profile.dag_id, entry.version)

    def loaded_at(self) -> datetime:
        """When the DAG folder was last read."""
        return as_date(catalog.live(self._world).published_at)

    def import_errors(self) -> list[Problem]:
        return list(catalog.live(self._world).errors)

    def warnings(self) -> list[Problem]:
        return list(catalog.live(self._world).warnings)

    def pause(self, dag_id: str) -> DagView:
        self.entry(dag_id)
        dags.pause(self._world, dag_id, self._audit.actor)
        self._audit.record("pause", dag_id)
        return self.get(dag_id)

    def unpause(
        self, dag_id: str, after: datetime | None = None, *, skip_missed: bool = False, dry_run: bool = False
    ) -> DagView:
        """Returns the DAG as unpausing found it, so `due_count` says how many runs that starts."""
        entry, world = self.entry(dag_id), self._world
        view = self._view(entry, dags.resumed(entry, world.get(keys.dag(dag_id)), world.now(), after, skip_missed))
        if not dry_run:
            dags.unpause(world, entry, self._audit.actor, after, skip_missed)
            self._audit.record("unpause", dag_id, detail="skipping missed runs" if skip_missed else "")
        return view

    def entry(self, dag_id: str) -> Entry:
        return catalog.live(self._world).entry(dag_id)

    def _view(self, entry: Entry, item: Item, now: int | None = None) -> DagView:
        profile, now = entry.profile, now or self._world.now()
        resumed = dags.resumed(entry, item, now, None, skip_missed=False)
        schedule, last = dags.schedule_of(entry, resumed), dags.last_slot(item)
        slot, due = (None, 0) if entry.retired else _outlook(schedule, last, as_date(now))
        paused = dags.is_paused(entry, item)
        return DagView(
            dag_id=profile.dag_id,
            file=profile.file,
            description=profile.description,
            tags=profile.tags,
            owners=profile.owners,
            tasks=entry.tasks,
            schedule=what_starts(profile),
            paused=paused,
            retired=entry.retired,
            outdated=entry.outdated,
            next_run=slot.run_after if slot else None,
            next_logical_date=slot.logical_date if slot else None,
            due_count=due,
            next_interval=(slot.interval_start, slot.interval_end) if slot else None,
            max_active_runs=profile.max_active_runs,
            paused_by=str(item["paused_by"]) if paused and "paused_by" in item else None,
        )


# Many DAGs share a schedule, and working these out is most of the time that a long list takes.
_describe = lru_cache(maxsize=1024)(describe)


@lru_cache(maxsize=1024)
def _outlook(schedule: Schedule, last: Slot | None, now: datetime) -> tuple[Slot | None, int]:
    """The next slot, and how many are due."""
    slot = next_slot(schedule, last, now)
    return slot, due_count(schedule, last, now) if slot and slot.run_after <= now else 0


def heard(profile: Profile) -> list[tuple[str, str]]:
    """The kinds and subjects of events that start a run by themselves, as an asset's update may not."""
    return [
        (each.kind, f"s3://{each.origin}/{each.pattern}" if each.origin else each.pattern)
        for each in profile.listeners
        if each.kind != "asset"
    ]


def what_starts(profile: Profile) -> str:
    causes = [f"on {kind} {subject}" for kind, subject in heard(profile)]
    if profile.assets:
        causes.append(f"on assets {_spell(profile.assets)}")
    if profile.schedule.timetable or not causes:
        causes.insert(0, _describe(profile.schedule))
    return "; ".join(causes)


def _spell(condition: AssetCondition) -> str:
    parts = (part if isinstance(part, str) else f"({_spell(part)})" for part in condition.of)
    return (" & " if condition.needs == "all" else " | ").join(parts)
