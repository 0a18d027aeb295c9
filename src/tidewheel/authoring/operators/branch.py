"""Tasks that choose which of the tasks after them run."""

from collections.abc import Iterable
from typing import Any

from tidewheel.authoring import dates, scope
from tidewheel.authoring.context import Context, get_current_context
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.logs import LoggingMixin
from tidewheel.authoring.operator import BaseOperator
from tidewheel.model.states import RunType
from tidewheel.schedule import slots


class SkipMixin(LoggingMixin):
    def skip(self, *args: Any, tasks: Iterable[BaseOperator] | None = None, **_: Any) -> None:
        """Skip these tasks. Airflow 2 passes `(dag_run, execution_date, tasks)`, and Airflow 3 `(ti, tasks)`."""
        if tasks is None:
            tasks = args[1] if len(args) == 2 else args[2]
        names = sorted(task.task_id for task in tasks)
        if names:
            self.log.info("Skipping %s", ", ".join(names))
            get_current_context()["ti"].skips.update(names)

    def skip_all_except(self, ti: Any, branch_task_ids: str | Iterable[str] | None) -> None:
        """Skip the tasks directly after this one, save those chosen and those that also follow a chosen one."""
        task: BaseOperator = ti.task
        followed = task.reachable_from(_chosen_tasks(task, branch_task_ids))
        self.skip(tasks=[other for other in task.downstream_list if other.task_id not in followed])


def _chosen_tasks(task: BaseOperator, choice: Any) -> set[str]:
    names = (
        [] if choice is None else [choice] if isinstance(choice, str) or not isinstance(choice, Iterable) else choice
    )
    dag, chosen = task.dag, set()
    for name in names:
        if not isinstance(name, str):
            raise AirflowException(f"A branch must return a task id, a list of them or None. It returned {name!r:.60}.")
        if name in dag.task_group_dict:
            chosen |= {root.task_id for root in dag.task_group_dict[name].roots}
        elif name in dag.task_dict:
            chosen.add(name)
        else:
            remedy = scope.suggestion(name, dag.task_dict, f"Return one of {sorted(task.downstream_task_ids)}.")
            raise AirflowException(f"The branch chose {name!r}, which is not a task of this DAG. {remedy}")
    return chosen


class BranchMixIn(SkipMixin):
    def do_branch(self, context: Context, branches_to_execute: Any) -> Any:
        if isinstance(branches_to_execute, Iterable) and not isinstance(branches_to_execute, str):
            branches_to_execute = list(branches_to_execute)
        self.log.info("Following %s", branches_to_execute)
        self.skip_all_except(context["ti"], branches_to_execute)
        return result_after_skipping(context, branches_to_execute)


def result_after_skipping(context: Context, result: Any) -> Any:
    """In Airflow 3, a task that skips others leaves no return value."""
    return None if context["ti"].skips and context["dag"].airflow_version == 3 else result


class BaseBranchOperator(BaseOperator, BranchMixIn):
    def choose_branch(self, context: Context) -> str | Iterable[str] | None:
        raise NotImplementedError(f"{self.task_type} must define choose_branch(self, context).")

    def execute(self, context: Context) -> Any:
        return self.do_branch(context, self.choose_branch(context))


class LatestOnlyOperator(BaseBranchOperator):
    """Skips the tasks after it in a scheduled run, once a later run is due."""

    def choose_branch(self, context: Context) -> list[str]:
        run, clock = context["dag_run"].view, self.dag.clock
        if run.run_type in (RunType.SCHEDULED, RunType.BACKFILL) and clock.timetable and run.interval_end:
            _, next_due = slots.neighbours(clock, run.interval_end)
            now = context["ti"].job.now or dates.utcnow()
            if next_due is not None and not run.interval_end <= now < next_due:
                self.log.info("This is not the latest run.")
                return []
        return sorted(self.downstream_task_ids)
