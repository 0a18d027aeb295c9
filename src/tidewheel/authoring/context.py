"""The context that templates and callables see. Each value is computed when it is first read."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from datetime import datetime, timedelta
from functools import cache, partial
from typing import TYPE_CHECKING, Any

from tidewheel.authoring import dates, macros, scheduling
from tidewheel.authoring.asset_events import InletEvents, OutletEvents, TriggeringEvents
from tidewheel.authoring.connections import ConnectionAccessor
from tidewheel.authoring.exceptions import AirflowException
from tidewheel.authoring.params import ParamsDict
from tidewheel.authoring.runs import DagRun
from tidewheel.authoring.settings import conf
from tidewheel.authoring.state import AssetStateStores, StateStore
from tidewheel.authoring.variables import VariableAccessor
from tidewheel.model.states import RunType
from tidewheel.schedule import slots

if TYPE_CHECKING:
    from tidewheel.authoring.instances import TaskInstance

Recipe = Callable[["Context"], Any]


class Context(MutableMapping[str, Any]):
    def __init__(self, values: Mapping[str, Any] | None = None, /, **more: Any) -> None:
        self._values = {**(values or {}), **more}
        self.recipes: dict[str, Recipe] = {}

    def __getitem__(self, key: str) -> Any:
        if key not in self._values:
            self._values[key] = self.recipes[key](self)
        return self._values[key]

    def __setitem__(self, key: str, value: Any) -> None:
        self._values[key] = value

    def __delitem__(self, key: str) -> None:
        if key not in self:
            raise KeyError(key)
        self._values.pop(key, None)
        self.recipes.pop(key, None)

    def __contains__(self, key: object) -> bool:
        return key in self._values or key in self.recipes

    def __iter__(self) -> Iterator[str]:
        return iter(self.recipes | self._values)

    def __len__(self) -> int:
        return len(self.recipes.keys() | self._values.keys())

    def __repr__(self) -> str:
        return repr(dict(self))

    def copy(self) -> Context:
        twin = Context(self._values)
        # A value such as `outlet_events` is written to, so both must have the same one.
        twin.recipes = {key: partial(_read, self, key) for key in self.recipes}
        return twin

    __copy__ = copy

    def forget(self, key: str) -> None:
        self._values.pop(key, None)

    def is_pending(self, key: str) -> bool:
        return key not in self._values


def _read(source: Context, key: str, _: Context) -> Any:
    return source[key]


current: list[Context] = []


def get_current_context() -> Context:
    if not current:
        raise AirflowException("There is a context only while a task runs. Call get_current_context() inside a task.")
    return current[-1]


def build_context(run: DagRun, ti: TaskInstance | None) -> Context:
    context = Context(dag=run.dag, dag_run=run, run_id=run.run_id, ti=ti, task_instance=ti, task=ti and ti.task)
    context.recipes = dict(_recipes(run.dag.airflow_version, run.view.logical_date is not None))
    return context


@cache
def _recipes(version: int, dated: bool) -> dict[str, Recipe]:
    own = _AIRFLOW_3 if version == 3 else _AIRFLOW_2 if dated else {}
    return {**ALWAYS, **HISTORY, **(_DATED if dated else {}), **own}


def _params(context: Context) -> dict[str, Any]:
    params = ParamsDict(context["dag"].params)
    if task := context["task"]:
        params.declare(task.params)
    if conf.getboolean("core", "dag_run_conf_overrides_params"):
        params.update(context["dag_run"].conf)
    return params.validate()


def _triggering_events(context: Context) -> TriggeringEvents:
    return TriggeringEvents(context["dag_run"], scheduling.awaited_assets(context["dag"]))


def _instance_count(context: Context) -> int | None:
    ti, run = context["ti"], context["dag_run"]
    if ti is None or ti.map_index < 0:
        return None
    return len(run.host.task_states(run.dag_id, run.run_id, [ti.task_id])[ti.task_id])


def _key(context: Context) -> str:
    ti = context["ti"]
    return f"{context['dag'].dag_id}__{ti and ti.task_id}__{context.get('ds_nodash') or context['run_id']}"


def _of_last_success(field: str) -> Recipe:
    def recipe(context: Context) -> Any:
        view = context["dag_run"].last_success
        return dates.rich(getattr(view, field)) if view else None

    return recipe


def _logical(context: Context) -> datetime:
    date: datetime = context["dag_run"].view.logical_date
    return date


def _neighbour(context: Context, side: int) -> datetime | None:
    """Airflow 2 gives a run that was triggered its own date for both the previous and the next."""
    if context["dag_run"].run_type not in (RunType.SCHEDULED, RunType.BACKFILL):
        return _logical(context)
    clock = context["dag"].clock
    return slots.neighbours(clock, _logical(context))[side] if clock.timetable else None


def _spellings(name: str, date: Callable[[Context], datetime | None], *forms: str) -> dict[str, Recipe]:
    def recipe(form: str) -> Recipe:
        return lambda context: macros.FILTERS[form](date(context))

    return {name + form: recipe(form) for form in forms}


ALWAYS: dict[str, Recipe] = {
    "conf": lambda _: conf,
    "conn": lambda _: ConnectionAccessor(),
    "inlet_events": lambda c: InletEvents(c["dag_run"], c["inlets"]),
    "inlets": lambda c: c["task"].inlets if c["task"] else [],
    "macros": lambda _: macros,
    "map_index_template": lambda c: c["task"] and c["task"].map_index_template,
    "outlet_events": lambda c: OutletEvents(c["outlets"]),
    "outlets": lambda c: c["task"].outlets if c["task"] else [],
    "params": _params,
    "task_instance_key_str": _key,
    "test_mode": lambda _: False,
    "triggering_asset_events": _triggering_events,
    "triggering_dataset_events": _triggering_events,
    "try_number": lambda c: c["ti"] and c["ti"].try_number,
    "var": lambda _: {"value": VariableAccessor(False), "json": VariableAccessor(True)},
}
HISTORY: dict[str, Recipe] = {
    "expanded_ti_count": _instance_count,
    "prev_data_interval_start_success": _of_last_success("interval_start"),
    "prev_data_interval_end_success": _of_last_success("interval_end"),
    "prev_start_date_success": _of_last_success("started_at"),
    "prev_end_date_success": _of_last_success("ended_at"),
    "prev_execution_date_success": _of_last_success("logical_date"),
    "run_dir": lambda c: c["ti"] and c["ti"].open_run_dir(),
}
"""The values that cost a read of the store."""
_DATED: dict[str, Recipe] = {
    "logical_date": lambda c: c["dag_run"].logical_date,
    "data_interval_start": lambda c: c["dag_run"].data_interval_start,
    "data_interval_end": lambda c: c["dag_run"].data_interval_end,
    **_spellings("", _logical, *macros.FILTERS),
}
_AIRFLOW_2: dict[str, Recipe] = {
    "execution_date": lambda c: c["logical_date"],
    "prev_execution_date": lambda c: dates.rich(_neighbour(c, 0)),
    "next_execution_date": lambda c: dates.rich(_neighbour(c, 1)),
    **_spellings("prev_", lambda c: _neighbour(c, 0), "ds", "ds_nodash"),
    **_spellings("next_", lambda c: _neighbour(c, 1), "ds", "ds_nodash"),
    **_spellings("yesterday_", lambda c: _logical(c) - timedelta(days=1), "ds", "ds_nodash"),
    **_spellings("tomorrow_", lambda c: _logical(c) + timedelta(days=1), "ds", "ds_nodash"),
}
_AIRFLOW_3: dict[str, Recipe] = {
    "asset_state_store": lambda c: AssetStateStores(c["dag_run"], [*c["inlets"], *c["outlets"]]),
    "partition_date": lambda c: c["dag_run"].partition_date,
    "partition_key": lambda c: c["dag_run"].partition_key,
    "task_state_store": lambda c: StateStore(c["dag_run"]),
}
KEYS = frozenset(
    {*_recipes(2, True), *_AIRFLOW_3, "dag", "dag_run", "run_id", "task", "task_instance", "templates_dict", "ti"}
)


def context_to_airflow_vars(context: Mapping[str, Any], in_env_var_format: bool = False) -> dict[str, str]:
    if not isinstance(context.get("dag_run"), DagRun):
        # A unit test that calls `execute({})`.
        return {}
    ti, task, run = context["ti"], context["task"], context["dag_run"]
    date = macros.FILTERS["ts"](run.view.logical_date)
    values = {
        "dag_id": run.dag_id,
        "task_id": ti.task_id,
        "dag_run_id": run.run_id,
        "execution_date": date,
        "logical_date": date,
        "try_number": ti.try_number,
        "dag_owner": task.owner,
        "dag_email": task.email,
    }
    return {
        f"AIRFLOW_CTX_{name.upper()}" if in_env_var_format else f"airflow.ctx.{name}": (
            ",".join(map(str, value)) if isinstance(value, list | tuple) else str(value)
        )
        for name, value in values.items()
        if value
    }


def context_merge(context: MutableMapping[str, Any], *args: Any, **kwargs: Any) -> None:
    context.update(*args, **kwargs)
