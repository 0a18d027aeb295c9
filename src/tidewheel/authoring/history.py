"""What a DAG can tell of its runs, from within a task or a callback."""

from __future__ import annotations

from datetime import datetime
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from tidewheel.authoring.runs import DagRun


class History:
    dag_id: str

    def _runs(self, **conditions: Any) -> list[DagRun]:
        from tidewheel.authoring.runs import DagRun

        return DagRun.find(self.dag_id, **conditions)

    def get_dagrun(self, execution_date: datetime | None = None, run_id: str | None = None) -> DagRun | None:
        return next(reversed(self._runs(execution_date=execution_date, run_id=run_id)), None)

    def get_dagruns_between(self, start_date: datetime, end_date: datetime) -> list[DagRun]:
        return self._runs(execution_start_date=start_date, execution_end_date=end_date)

    def get_last_dagrun(self, session: object = None, include_externally_triggered: bool = False) -> DagRun | None:
        return next(reversed(self._runs(external_trigger=None if include_externally_triggered else False)), None)

    def get_latest_execution_date(self) -> datetime | None:
        run = self.get_dagrun()
        return run.logical_date if run else None

    def get_active_runs(self) -> list[datetime | None]:
        return [run.logical_date for run in self._runs(state="running")]

    def get_num_active_runs(self) -> int:
        return len(self.get_active_runs())

    def get_is_paused(self) -> bool:
        from tidewheel.authoring.context import get_current_context

        status = get_current_context()["dag_run"].host.dag(self.dag_id)
        return bool(status and status.paused)
