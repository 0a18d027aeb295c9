"""Branching on the time of day, or the day of the week."""

from datetime import datetime, time, timedelta
from typing import Any

from tidewheel.authoring import dates, scope
from tidewheel.authoring.context import Context
from tidewheel.authoring.deferral.triggers import engine_now
from tidewheel.authoring.operators.branch import BaseBranchOperator
from tidewheel.authoring.sensors.times import week_days


class _CalendarBranch(BaseBranchOperator):
    def __init__(
        self,
        *,
        follow_task_ids_if_true: Any,
        follow_task_ids_if_false: Any,
        use_task_logical_date: bool = False,
        use_task_execution_date: bool = False,
        use_task_execution_day: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.follow_task_ids_if_true = follow_task_ids_if_true
        self.follow_task_ids_if_false = follow_task_ids_if_false
        self.use_task_logical_date = use_task_logical_date or use_task_execution_date or use_task_execution_day

    def holds(self, moment: datetime) -> bool:
        raise NotImplementedError

    def choose_branch(self, context: Context) -> Any:
        run = context["dag_run"].view
        moment = (run.logical_date or run.run_after) if self.use_task_logical_date else engine_now()
        return self.follow_task_ids_if_true if self.holds(moment) else self.follow_task_ids_if_false


class BranchDateTimeOperator(_CalendarBranch):
    """As on Airflow, a time of day is taken on the moment's date in UTC, and read in the DAG's zone."""

    def __init__(self, *, target_lower: datetime | time | None, target_upper: datetime | time | None, **kwargs: Any):
        super().__init__(**kwargs)
        if target_lower is None and target_upper is None:
            scope.refuse(self.get_dag(), "target_lower and target_upper are both None. Give at least one.")
        self.target_lower, self.target_upper = target_lower, target_upper

    def holds(self, moment: datetime) -> bool:
        lower, upper = (
            dates.aware("A target", datetime.combine(moment, each) if isinstance(each, time) else each, self.dag.zone)
            for each in (self.target_lower, self.target_upper)
        )
        if lower and upper and upper < lower and isinstance(self.target_upper, time):
            upper += timedelta(days=1)
        return (lower or moment) <= moment <= (upper or moment)


class BranchDayOfWeekOperator(_CalendarBranch):
    """As on Airflow, today is the day in the DAG's zone, and a logical date's day is that in UTC."""

    def __init__(self, *, week_day: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.week_day = week_day
        self._days = week_days(self, week_day)

    def holds(self, moment: datetime) -> bool:
        return moment.astimezone(dates.utc if self.use_task_logical_date else self.dag.zone).isoweekday() in self._days
