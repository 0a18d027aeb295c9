"""The small things that provider wheels import."""

import inspect
import sys
from collections.abc import Callable
from datetime import datetime
from functools import cache, cached_property
from getpass import getuser
from importlib import import_module
from json import JSONEncoder
from pkgutil import iter_modules, resolve_name
from types import ModuleType
from typing import Any, Literal, ParamSpec, Protocol, Self, TypedDict, TypeGuard, runtime_checkable

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import ArgNotSet
from tidewheel.authoring.connections import Connection
from tidewheel.authoring.context import Context, get_current_context
from tidewheel.authoring.operator import BaseOperator
from tidewheel.authoring.runs import DagRun
from tidewheel.model.jobs import RETURN_VALUE

__all__ = [
    "Literal",
    "ParamSpec",
    "Protocol",
    "Self",
    "TypeGuard",
    "TypedDict",
    "cache",
    "cached_property",
    "getuser",
    "runtime_checkable",
]

SET_DURING_EXECUTION: Any = ArgNotSet()
is_async_callable = inspect.iscoroutinefunction


class AirflowJsonEncoder(JSONEncoder):
    def default(self, o: Any) -> Any:
        return o.isoformat() if hasattr(o, "isoformat") else str(o)


class NoOpCollector:
    """Hooks report what they read and write to this. As on Airflow with no lineage reader, it keeps nothing."""

    _extra = collected_assets = None
    has_collected = False

    def add_extra(self, *args: Any, **kwargs: Any) -> None: ...

    add_input_asset = add_output_asset = add_input_dataset = add_output_dataset = create_asset = add_extra


class XCom:
    """Reads what any task has pushed, from within a task or a callback."""

    @staticmethod
    def get_one(
        execution_date: datetime | None = None,
        key: str = RETURN_VALUE,
        task_id: str | None = None,
        dag_id: str | None = None,
        include_prior_dates: bool = False,
        *,
        run_id: str | None = None,
        map_index: int = -1,
    ) -> Any:
        ti = get_current_context()["ti"]
        if execution_date:
            earliest = None if include_prior_dates else execution_date
            runs = DagRun.find(dag_id or ti.dag_id, execution_start_date=earliest, execution_end_date=execution_date)
            pulls = (ti.xcom_pull(task_id, dag_id, key, map_indexes=map_index, run_id=run.run_id) for run in runs[::-1])
            return next((value for value in pulls if value is not None), None)
        return ti.xcom_pull(task_id, dag_id, key, include_prior_dates, map_indexes=map_index, run_id=run_id)

    @staticmethod
    def get_value(*, ti_key: Any, key: str = RETURN_VALUE) -> Any:
        return XCom.get_one(
            key=key, **{name: getattr(ti_key, name) for name in ("task_id", "dag_id", "run_id", "map_index")}
        )


class BaseAsyncOperator(BaseOperator):
    async def aexecute(self, context: Context) -> Any:
        raise NotImplementedError(f"{self.task_type} must define aexecute(self, context).")

    def execute(self, context: Context) -> Any:
        return self.aexecute(context)


class BaseSecretsBackend:
    """Lets a provider's backends be imported and used directly. Tidewheel's own look-ups do not go through them."""

    @staticmethod
    def build_path(path_prefix: str, secret_id: str, sep: str = "/") -> str:
        return f"{path_prefix}{sep}{secret_id}"

    def get_connection(self, conn_id: str, **_: Any) -> Connection | None:
        if not (text := self.get_conn_value(conn_id)):  # type: ignore[attr-defined]
            return None
        return (Connection.from_json if text.lstrip().startswith("{") else Connection.from_uri)(text, conn_id)


def iter_namespace(ns: ModuleType) -> Any:
    return iter_modules(ns.__path__, f"{ns.__name__}.")


def get_unique_task_id(task_id: str, dag: Any = None, task_group: Any = None) -> str:
    dag = dag or scope.current_dag()
    if dag is None:
        return task_id
    return str(dag.used_ids.free((task_group or scope.current_group(dag) or dag.task_group).child_id(""), task_id))


def add_deprecated_classes(moves: dict[str, dict[str, str]], package: str, **_: Any) -> None:
    """Make the modules under which a provider still offers classes that have moved."""

    def finder(names: dict[str, str]) -> Callable[[str], Any]:
        def find(name: str) -> Any:
            if name in names or ("*" in names and not name.startswith("__")):
                return resolve_name(names.get(name) or f"{names['*']}.{name}")
            raise AttributeError(name)

        return find

    for module, names in moves.items():
        path = package if module == package else f"{package}.{module}"
        vars(sys.modules.setdefault(path, ModuleType(path)))["__getattr__"] = finder(names)


def __getattr__(name: str) -> Any:
    if name == "yaml":
        return import_module(name)
    raise AttributeError(name)
