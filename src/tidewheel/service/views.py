"""What the service answers with, beyond the views that user code shares."""

from datetime import datetime

from msgspec import Struct

from tidewheel.model.graph import Node
from tidewheel.model.views import TaskView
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
    next_interval: tuple[datetime, datetime] | None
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


class LogPage(Struct, frozen=True):
    text: str
    cursor: str
    """Pass this back to get what follows."""
    try_number: int
    """0 before the first try."""
    complete: bool
    """Nothing follows, and nothing will."""
    more: bool = False
    """More is there to be read now."""
    cut: bool = False
    """The start of the log is left out."""


class TaskDetail(Struct, frozen=True):
    task: TaskView
    node: Node
    rendered: dict[str, str]
    """Template fields as the latest try saw them, with secrets masked. Empty until it has ended or begun to wait."""
    waiting_for: str | None


class SourceView(Struct, frozen=True):
    dag_id: str
    file: str
    bundle: str
    text: str
    current: bool
    """Whether a new run would use the same bundle and requirements."""
