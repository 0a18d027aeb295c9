"""The small things that provider wheels import."""

import functools
import inspect
import sys
from collections.abc import Callable
from getpass import getuser
from importlib import import_module
from pkgutil import iter_modules, resolve_name
from types import ModuleType
from typing import Any

from tidewheel.authoring import scope
from tidewheel.authoring.arguments import ArgNotSet
from tidewheel.authoring.connections import Connection
from tidewheel.authoring.context import Context, get_current_context
from tidewheel.authoring.exceptions import AirflowFailException
from tidewheel.authoring.operator import BaseOperator
from tidewheel.model.jobs import RETURN_VALUE

__all__ = ["getuser"]

SET_DURING_EXECUTION: Any = ArgNotSet()
is_async_callable = inspect.iscoroutinefunction


class NoOpCollector:
    """Hooks report what they read and write to this. As on Airflow with no lineage reader, it keeps nothing."""

    _extra = collected_assets = None
    has_collected = False

    def add_extra(self, *args: Any, **kwargs: Any) -> None: ...

    add_input_asset = add_output_asset = add_input_dataset = add_output_dataset = create_asset = add_extra


class XCom:
    """Providers read through this to show links. It answers for the running task's own process."""

    @staticmethod
    def get_value(*, ti_key: Any, key: str = RETURN_VALUE) -> Any:
        ti = get_current_context()["ti"]
        return ti.xcom_pull(ti_key.task_id, ti_key.dag_id, key, map_indexes=ti_key.map_index, run_id=ti_key.run_id)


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


def provide_session(function: Callable[..., Any]) -> Callable[..., Any]:
    """Providers decorate code for Airflow 2 with this, so only a call is refused."""

    @functools.wraps(function)
    def refuse(*args: Any, **kwargs: Any) -> Any:
        raise AirflowFailException(
            f"{function.__qualname__} needs Airflow's metadata database, and Tidewheel has none. "
            "Use Variable, Connection and the task's context instead."
        )

    return refuse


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
