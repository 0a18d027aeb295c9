"""What the service answers with, beyond the views that user code shares."""

from datetime import datetime

from msgspec import Struct

from tidewheel.schedule.spec import Slot


class DagView(Struct, frozen=True):
    dag_id: str
    file: str
    description: str | None
    tags: tuple[str, ...]
    owners: tuple[str, ...]
    tasks: int
    schedule: str
    """In words, with what else starts it."""
    paused: bool
    retired: bool
    outdated: bool
    """Its file is broken, so it runs the last version that loaded."""
    next_run: datetime | None
    """When the next scheduled run is or was due. For a paused DAG: if it were unpaused now."""
    next_logical_date: datetime | None
    due_count: int
    """How many scheduled runs are due and not yet created."""
    max_active_runs: int
    paused_by: str | None = None


class PlannedRun(Struct, frozen=True):
    logical_date: datetime
    interval_start: datetime
    interval_end: datetime
    run_after: datetime

    @classmethod
    def of(cls, slot: Slot) -> "PlannedRun":
        return cls(slot.logical_date, slot.interval_start, slot.interval_end, slot.run_after)


class PoolView(Struct, frozen=True):
    name: str
    slots: int | None
    """None while nobody has set it; -1 for no limit."""
    used: int
    waiting: bool
    description: str | None = None


class LogPiece(Struct, frozen=True):
    text: str
    cursor: str
    """Pass this back to get what follows."""
