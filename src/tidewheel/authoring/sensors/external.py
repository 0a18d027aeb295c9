"""Waiting for a task, a task group or a run of another DAG."""

from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from tidewheel.authoring import dates, scope
from tidewheel.authoring.arguments import listed
from tidewheel.authoring.calling import determine_kwargs
from tidewheel.authoring.context import Context
from tidewheel.authoring.exceptions import AirflowException, AirflowSkipException
from tidewheel.authoring.operators.empty import EmptyOperator
from tidewheel.authoring.sensors.base import BaseSensorOperator
from tidewheel.model.graph import Link
from tidewheel.model.jobs import Host, Watch
from tidewheel.model.states import SETTLED, RunState, TaskState

_NEVER_SEEN = ("queued", "scheduled", "removed", "restarting")
"""States that Airflow's tasks pass through and ours do not."""


class ExternalTaskFailedError(AirflowException): ...


class _Sighting:
    """What one poke saw of the run for one date."""

    def __init__(self, host: Host, dag_id: str, task_ids: tuple[str, ...], date: datetime, within: timedelta) -> None:
        self.date, self.states = date, list[str]()
        self.run = run = next(iter(host.runs(dag_id, date - within, date, None, 1)), None)
        self.complete = run is not None
        if run is None:
            self.watch = Watch(dag_id, logical_date=date)
        elif task_ids:
            found = host.task_states(dag_id, run.run_id, task_ids)
            self.states = [state for instances in found.values() for state in instances.values()]
            self.complete = found.keys() >= set(task_ids)
            self.watch = Watch(dag_id, run.run_id, task_ids=task_ids, settled=sum(s in SETTLED for s in self.states))
        else:
            self.states = [run.state]
            self.watch = Watch(dag_id, run.run_id, settled=int(run.state.ended))


class ExternalTaskSensor(BaseSensorOperator):
    """Looks at the run with the same logical date, unless `execution_delta` or `execution_date_fn` names others.

    With `match_within`, it takes the latest run dated up to that long before.
    """

    template_fields: Sequence[str] = (
        "external_dag_id",
        "external_task_id",
        "external_task_ids",
        "external_task_group_id",
    )

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str | None = None,
        external_task_ids: Collection[str] | None = None,
        external_task_group_id: str | None = None,
        allowed_states: Iterable[str] | None = None,
        skipped_states: Iterable[str] | None = None,
        failed_states: Iterable[str] | None = None,
        execution_delta: timedelta | None = None,
        execution_date_fn: Callable[..., Any] | None = None,
        match_within: timedelta | None = None,
        check_existence: bool = False,
        poll_interval: float | None = None,
        deferrable: bool = False,
        **kwargs: Any,
    ) -> None:
        if poll_interval is not None:
            kwargs.setdefault("poke_interval", poll_interval)
        super().__init__(**kwargs)
        self.external_dag_id, self.external_task_group_id = external_dag_id, external_task_group_id
        self.external_task_id, self.external_task_ids = external_task_id, external_task_ids
        self.allowed_states = _states(allowed_states or ["success"])
        self.skipped_states, self.failed_states = _states(skipped_states), _states(failed_states)
        self.execution_delta, self.execution_date_fn = execution_delta, execution_date_fn
        self.match_within, self.check_existence, self.deferrable = match_within, check_existence, deferrable
        for fault in self._faults():
            scope.refuse(self.get_dag(), fault)

    def _faults(self) -> Iterator[str]:
        targets = [
            each for each in (self.external_task_id, self.external_task_ids, self.external_task_group_id) if each
        ]
        if len(targets) > 1:
            yield "Pass only one of external_task_id, external_task_ids and external_task_group_id."
        if self.execution_delta is not None and self.execution_date_fn is not None:
            yield "Pass execution_delta or execution_date_fn, and not both."
        states = [*self.allowed_states, *self.skipped_states, *self.failed_states]
        if len(set(states)) < len(states):
            yield "A state is in more than one of allowed_states, skipped_states and failed_states. Keep it in one."
        known = [*TaskState, *_NEVER_SEEN] if targets else [*RunState]
        for state in sorted(set(states) - set(known)):
            yield f"A {'task' if targets else 'run'} has no state {state!r}. Use {', '.join(known)}."

    def dag_links(self) -> tuple[Link, ...]:
        task_ids = listed(self.external_task_ids or self.external_task_id)
        names = [self.external_dag_id, *task_ids, self.external_task_group_id or ""]
        if not all(isinstance(name, str) and "{{" not in name for name in names):
            return ()
        delta = self.execution_delta or timedelta()
        computed = self.execution_date_fn or self.match_within or not isinstance(delta, timedelta)
        # A wait that ends when the other task has only begun cannot close a cycle.
        early = not set(self.allowed_states) <= SETTLED
        seconds = None if computed or early else delta.total_seconds()
        return (Link("senses", self.external_dag_id, tuple(task_ids), seconds, self.external_task_group_id),)

    def _dates(self, context: Context) -> list[datetime]:
        view = context["dag_run"].view
        date = dates.rich(view.logical_date or view.run_after)
        assert date
        if self.execution_date_fn is None:
            return [dates.plain_utc(date - (self.execution_delta or timedelta()))]
        offered = context.copy()
        offered["context"] = context
        found = self.execution_date_fn(date, **determine_kwargs(self.execution_date_fn, [date], offered))
        moments = [dates.aware("The result of execution_date_fn", each) for each in listed(found)]
        if found is None or None in moments:
            raise AirflowException("execution_date_fn returned None. Return a datetime, or a list of them.")
        return [dates.plain_utc(moment) for moment in moments if moment]

    def _task_ids(self, host: Host) -> tuple[str, ...] | None:
        """Empty for the run as a whole, and None while the group is not known."""
        task_ids, group = (
            tuple(dict.fromkeys(listed(self.external_task_ids or self.external_task_id))),
            self.external_task_group_id,
        )
        if not (group or self.check_existence):
            return task_ids
        dag = host.dag(self.external_dag_id)
        if self.check_existence:
            if dag is None:
                raise AirflowException(f"There is no DAG {self.external_dag_id!r}. Upload it, or correct the id.")
            for name, known in [(group, dag.groups)] if group else [(each, dag.task_ids) for each in task_ids]:
                if name not in known:
                    remedy = scope.suggestion(name, known, "Correct the id.")
                    raise AirflowException(f"DAG {dag.dag_id!r} has no {name!r}. {remedy}")
        return (dag and dag.groups.get(group)) or None if group else task_ids

    @cached_property
    def _seen(self) -> list[_Sighting]:
        """A cached property, so that it is not kept for the next poke."""
        return []

    def poke(self, context: Context) -> bool:
        host, within = context["ti"].host, self.match_within or timedelta()
        if (task_ids := self._task_ids(host)) is None:
            return False
        self._seen[:] = [_Sighting(host, self.external_dag_id, task_ids, d, within) for d in self._dates(context)]
        states = {str(state) for seen in self._seen for state in seen.states}
        if found := states.intersection(self.failed_states):
            ending = AirflowSkipException if self.soft_fail else ExternalTaskFailedError
            raise ending(f"The state of {self._target} is {min(found)}, which is in failed_states.")
        if found := states.intersection(self.skipped_states):
            raise AirflowSkipException(f"The state of {self._target} is {min(found)}, which is in skipped_states.")
        return not self._pending()

    def _pending(self) -> list[_Sighting]:
        return [seen for seen in self._seen if not (seen.complete and set(seen.states) <= set(self.allowed_states))]

    @property
    def _target(self) -> str:
        parts = listed(self.external_task_ids or self.external_task_id or self.external_task_group_id)
        return ", ".join(f"{self.external_dag_id}.{part}" for part in parts[:5]) or self.external_dag_id

    def wait_watches(self, context: Context) -> tuple[Watch, ...]:
        # With nothing to watch for, the first of many dates will do: all must pass.
        return tuple(seen.watch for seen in self._pending()[: 25 if self.failed_states or self.skipped_states else 1])

    def wait_reason(self, context: Context) -> str:
        if not (pending := self._pending()):
            return f"{self._target}, which does not exist"
        host, seen = context["ti"].host, pending[0]
        sought = f"{self._target} at {seen.date.isoformat()}"
        if seen.run:
            return f"{sought}, which is {'/'.join(sorted(set(seen.states))) if seen.complete else 'not in that run'}"
        before = host.runs(self.external_dag_id, None, seen.date, None, 1)
        after = host.runs(self.external_dag_id, seen.date, None, None, 25)[-1:]
        if nearest := [run.logical_date.isoformat() for run in before + after if run.logical_date]:
            return f"{sought}, which has no run; runs near it are at {' and '.join(nearest)}"
        return (
            f"{sought}, {'which has no dated runs' if host.dag(self.external_dag_id) else 'which is not a known DAG'}"
        )


def _states(given: Iterable[str | None] | None) -> list[str]:
    return [str(state or TaskState.NONE) for state in ([given] if isinstance(given, str) else given or ())]


class ExternalTaskMarker(EmptyOperator):
    """Notes that a task in another DAG depends on this one."""

    def __init__(
        self,
        *,
        external_dag_id: str,
        external_task_id: str,
        logical_date: object = None,
        execution_date: object = None,
        recursion_depth: int = 10,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.external_dag_id, self.external_task_id = external_dag_id, external_task_id

    def cautions(self) -> Iterator[str]:
        yield from super().cautions()
        yield f"Clearing this task does not clear {self.external_dag_id}.{self.external_task_id}. Clear that one too."
