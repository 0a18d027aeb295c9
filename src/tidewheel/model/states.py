"""The states of runs and tasks, under Airflow's names."""

from enum import StrEnum


class RunState(StrEnum):
    QUEUED = "queued"
    RUNNING = "running"
    SUCCESS = "success"
    FAILED = "failed"

    @property
    def ended(self) -> bool:
        return self in (RunState.SUCCESS, RunState.FAILED)


class RunType(StrEnum):
    SCHEDULED = "scheduled"
    MANUAL = "manual"
    BACKFILL = "backfill"
    EVENT = "event"
    ASSET = "asset_triggered"


class TaskState(StrEnum):
    NONE = "none"
    RUNNING = "running"
    UP_FOR_RETRY = "up_for_retry"
    UP_FOR_RESCHEDULE = "up_for_reschedule"
    DEFERRED = "deferred"
    SUCCESS = "success"
    FAILED = "failed"
    SKIPPED = "skipped"
    UPSTREAM_FAILED = "upstream_failed"


SUSPENDED = frozenset({TaskState.UP_FOR_RESCHEDULE, TaskState.DEFERRED})
"""Waiting in the middle of a try."""
WAITING = SUSPENDED | {TaskState.UP_FOR_RETRY}
FAILURES = frozenset({TaskState.FAILED, TaskState.UPSTREAM_FAILED})
SETTLED = FAILURES | {TaskState.SUCCESS, TaskState.SKIPPED}
