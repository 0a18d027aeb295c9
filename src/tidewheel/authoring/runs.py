"""`dag_run`: a run as user code sees it."""

from __future__ import annotations

from collections.abc import Collection
from datetime import datetime, timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any

from tidewheel.authoring.arguments import listed
from tidewheel.authoring.dates import aware, rich, utc_instant
from tidewheel.authoring.outside import Outside
from tidewheel.authoring.scheduling import scheduled_partition
from tidewheel.model.jobs import Host
from tidewheel.model.partitions import Partition
from tidewheel.model.states import RunState, RunType
from tidewheel.model.views import RunView

if TYPE_CHECKING:
    from tidewheel.authoring.dag import DAG
    from tidewheel.authoring.instances import TaskInstance

_RUNS_FOUND = 1000


class DagRun:
    note = None

    def __init__(self, view: RunView, dag: DAG, host: Host, conf: dict[str, Any] | None = None) -> None:
        self.view = view
        self.dag = dag
        self.host = host
        self.conf = conf or {}
        self.outside = Outside({name: value for name, value in self.conf.items() if not dag.params.offers(name, value)})
        self.dag_id, self.run_id, self.run_type, self.state = view.dag_id, view.run_id, view.run_type, view.state
        self.run_after, self.queued_at = view.run_after, view.queued_at
        self.start_date, self.end_date = view.started_at, view.ended_at
        self.id = self.run_id
        self.triggered_by = self.triggering_user_name = view.triggered_by
        self.external_trigger = view.run_type is RunType.MANUAL
        self.is_backfill = view.run_type is RunType.BACKFILL

    def __repr__(self) -> str:
        return f"<DagRun {self.dag_id} @ {self.view.logical_date}: {self.run_id}, state:{self.state}>"

    @property
    def logical_date(self) -> datetime | None:
        return rich(self.view.logical_date)

    execution_date = logical_date

    @property
    def data_interval_start(self) -> datetime | None:
        return rich(self.view.interval_start)

    @property
    def data_interval_end(self) -> datetime | None:
        return rich(self.view.interval_end)

    @cached_property
    def _partition(self) -> Partition | None:
        """The conf names it for a run that assets started, and may for one started by hand."""
        key, date = self.conf.get("partition_key"), self.conf.get("partition_date")
        if isinstance(key, str):
            return Partition(key, aware("partition_date", date))
        if self.run_type in (RunType.SCHEDULED, RunType.BACKFILL):
            return scheduled_partition(self.dag, self.run_after)
        return None

    @property
    def partition_key(self) -> str | None:
        return self._partition.key if self._partition else None

    @property
    def partition_date(self) -> datetime | None:
        return rich(self._partition.date) if self._partition else None

    @classmethod
    def find(
        cls,
        dag_id: str | list[str],
        run_id: str | None = None,
        execution_date: datetime | None = None,
        state: str | None = None,
        external_trigger: bool | None = None,
        *,
        run_type: str | None = None,
        execution_start_date: datetime | None = None,
        execution_end_date: datetime | None = None,
        session: object = None,
    ) -> list[DagRun]:
        """Within a task: the latest runs that match, the oldest first."""
        from tidewheel.authoring.context import get_current_context

        ours = get_current_context()["dag_run"]
        bounds = (execution_date or each for each in (execution_start_date, execution_end_date))
        earliest, latest = (each and utc_instant("The date", each) for each in bounds)
        views = []
        for name in listed(dag_id):
            if run_id is None:
                views += ours.host.runs(name, earliest, latest, state and RunState(state), _RUNS_FOUND)
            elif (view := ours.host.run(name, run_id)) and state in (None, view.state):
                views.append(view)
        found = (cls(view, ours.dag, ours.host) for view in sorted(views, key=lambda v: v.logical_date or v.run_after))
        return [
            run
            for run in found
            if external_trigger in (None, run.external_trigger) and run_type in (None, run.run_type)
        ]

    def get_state(self) -> RunState:
        return self.state

    def get_dag(self) -> DAG:
        return self.dag

    def get_task_instances(
        self, state: str | Collection[str | None] | None = None, session: object = None
    ) -> list[TaskInstance]:
        wanted = [state] if isinstance(state, str) else state
        return [ti for ti in self._instances(None) if not wanted or ti.state in wanted]

    task_instances = property(get_task_instances)

    def get_task_instance(self, task_id: str, session: object = None, *, map_index: int = -1) -> TaskInstance | None:
        return next((ti for ti in self._instances([task_id]) if ti.map_index == map_index), None)

    def _instances(self, task_ids: list[str] | None) -> list[TaskInstance]:
        from tidewheel.authoring.instances import TaskInstance

        return [TaskInstance.of(view, self) for view in self.host.tasks(self.dag_id, self.run_id, task_ids)]

    def earlier(self, state: str | None, limit: int) -> list[DagRun]:
        """The runs dated before this one, the newest first."""
        latest = (self.view.logical_date or self.run_after) - timedelta(microseconds=1)
        views = self.host.runs(self.dag_id, None, latest, RunState(state) if state else None, limit + 1)
        return [DagRun(view, self.dag, self.host) for view in views if view.run_id != self.run_id][:limit]

    def get_previous_dagrun(self, state: str | None = None) -> DagRun | None:
        return next(iter(self.earlier(state, 1)), None)

    @cached_property
    def last_success(self) -> RunView | None:
        run = self.get_previous_dagrun(RunState.SUCCESS)
        return run.view if run else None
