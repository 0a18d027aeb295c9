"""The installed providers, and the hooks and decorators that each declares."""

from collections.abc import Callable, Iterator
from functools import cache
from importlib import metadata
from pkgutil import resolve_name
from typing import Any, NamedTuple

from tidewheel.authoring.exceptions import AirflowException

_PACKAGES = {
    "mssql": "microsoft-mssql",
    "google_cloud_platform": "google",
    "slackwebhook": "slack",
    "wasb": "microsoft-azure",
}


class ProviderInfo(NamedTuple):
    version: str
    data: dict[str, Any]


class HookInfo(NamedTuple):
    hook_class_name: str
    package_name: str


class DialectInfo(NamedTuple):
    name: str
    dialect_class_name: str
    provider_name: str


@cache
def _installed() -> dict[str, ProviderInfo]:
    points = metadata.entry_points(group="apache_airflow_provider")
    return {point.dist.name: ProviderInfo(point.dist.version, point.load()()) for point in points if point.dist}


def _declared(section: str) -> Iterator[tuple[str, dict[str, str]]]:
    return ((package, row) for package, info in _installed().items() for row in info.data.get(section, ()))


class ProvidersManager:
    @property
    def providers(self) -> dict[str, ProviderInfo]:
        return _installed()

    @property
    def hooks(self) -> dict[str, HookInfo]:
        rows = _declared("connection-types")
        return {row["connection-type"]: HookInfo(row["hook-class-name"], package) for package, row in rows}

    @property
    def dialects(self) -> dict[str, DialectInfo]:
        return {
            row["dialect-type"]: DialectInfo(row["dialect-type"], row["dialect-class-name"], package)
            for package, row in _declared("dialects")
        }


def hook_for(conn_id: str | None, conn_type: str | None, hook_params: dict[str, Any] | None) -> Any:
    if not conn_type:
        raise AirflowException(f"The connection {conn_id!r} has no type. Give it one, such as postgres.")
    if (info := ProvidersManager().hooks.get(conn_type)) is None:
        package = _PACKAGES.get(conn_type, conn_type.replace("_", "-"))
        raise AirflowException(
            f"No installed provider knows {conn_type!r}, the type of the connection {conn_id!r}. "
            f"Correct the type, or add its provider, probably apache-airflow-providers-{package}, to requirements.txt."
        )
    hook = resolve_name(info.hook_class_name)
    return hook(**{**(hook_params or {}), hook.conn_name_attr: conn_id})


def task_decorator(name: str) -> Callable[..., Any] | None:
    """What a provider offers as `@task.<name>`, or None."""
    paths = (row["class-name"] for _, row in _declared("task-decorators") if row["name"] == name)
    return next(map(resolve_name, paths), None)
