"""What readers are told of runs and tasks: user code, the command line and the API alike."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from tidewheel.model.states import RunState, RunType, TaskState


class RunView(Struct, frozen=True):
    dag_id: str
    run_id: str
    run_type: RunType
    state: RunState
    logical_date: datetime | None
    """None, with the interval, for a run of an Airflow 3 DAG that no date was given for."""
    interval_start: datetime | None
    interval_end: datetime | None
    run_after: datetime
    queued_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None
    triggered_by: str | None = None
    reason: str | None = None
    """Why the run ended, where its tasks do not say: it timed out or was cancelled."""


class TaskView(Struct, frozen=True):
    task_id: str
    map_index: int
    state: TaskState
    tries: int
    max_tries: int
    """As in Airflow: the try number after which one more try is made."""
    started_at: datetime | None = None
    ended_at: datetime | None = None
    wakes_at: datetime | None = None
    error: str | None = None


class XComRow(Struct, frozen=True):
    task_id: str
    map_index: int
    key: str
    value: str
    """JSON."""
    written_at: datetime


class DagStatus(Struct, frozen=True):
    dag_id: str
    paused: bool
    task_ids: tuple[str, ...]
    groups: dict[str, tuple[str, ...]]
    """The tasks in each task group, nested ones included."""


class TriggerRequest(Struct, frozen=True):
    dag_id: str
    run_id: str | None = None
    logical_date: datetime | None = None
    conf: dict[str, Any] = {}
    reset: bool = False
    """Whether a run that exists already is cleared and given this conf, rather than being a conflict."""
